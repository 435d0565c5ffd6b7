//! PRelu. Before opset 7, a list of slopes has one for each channel.

use super::broadcast::check_stretches;
use crate::operators::prelude::*;
use crate::operators::{Arithmetic, Binary, Where};

/// The operands are the data and the slopes.
#[derive(Clone, Copy, Debug, Default)]
pub struct PRelu {
    /// A list of slopes runs along axis 1, and not along the last.
    pub per_channel: bool,
}

impl PRelu {
    /// How many axes of size 1 the slopes need at their end for NumPy's rule to agree.
    fn missing_axes(&self, x: &Fact, slopes: &Fact) -> Result<usize> {
        if !self.per_channel || slopes.fixed_len() == Some(1) {
            return Ok(0);
        }
        let ([count], [_, channels, later @ .., last]) = (slopes.dims()?, x.dims()?) else {
            return Ok(0);
        };
        if count.differs(channels) {
            return Ok(0);
        }
        ensure!(count == channels || count != last, Undecided, "it needs the number of channels");
        Ok(later.len() + 1)
    }

    fn aligned_slopes(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<ValueId> {
        let missing = self.missing_axes(b.fact(inputs[0]), b.fact(inputs[1]))?;
        b.append_axes(inputs[1], missing)
    }

    fn as_choice(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let (x, slopes) = (inputs[0], self.aligned_slopes(b, inputs)?);
        let is_negative = b.with_scalar(Binary::LESS, x, 0)?;
        let scaled = b.add(Binary::MUL, [x, slopes])?;
        b.add_all(Where, [is_negative, scaled, x])
    }
}

impl Operator for PRelu {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[Expansion { name: "Where(x < 0, slope * x, x)", build: Self::as_choice }]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        Ok(PRelu { per_channel: node.opset < 7 })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let slopes = self.aligned_slopes(b, inputs)?;
        b.node("PRelu", [inputs[0], slopes]).finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let (x, slopes) = (inputs[0], inputs[1]);
        if let (Ok(missing), Ok(own), Ok(full)) =
            (self.missing_axes(x, slopes), slopes.dims(), x.dims())
        {
            check_stretches(1, &[own, &vec![Dim::ONE; missing]].concat(), full)?;
        }
        Ok(vec![x.alike()])
    }

    fn eval(&self, inputs: &Operands<Tensor>, job: &Job) -> Result<Vec<Tensor>> {
        let (x, missing) = (&inputs[0], self.missing_axes(job.inputs[0], job.inputs[1])?);
        let slopes = inputs[1].reshape(&[inputs[1].shape(), &vec![1; missing]].concat())?;
        let zero = Tensor::scalar(0).cast(x.dtype())?;
        let is_negative = Arithmetic::Less.apply(x, &zero, x.shape())?;
        let scaled = Arithmetic::Mul.apply(x, &slopes, x.shape())?;
        Where.eval(&[is_negative, scaled, x.clone()].into(), job)
    }
}
