//! Trilu and EyeLike, which both count diagonals upwards from the main one.

use crate::operators::prelude::*;

/// The operands are the matrices and, optionally, the last diagonal that is kept.
#[derive(Clone, Copy, Debug)]
pub struct Trilu {
    pub upper: bool,
}

/// The diagonal on which each element of a stack of matrices lies.
fn diagonals(shape: &[usize]) -> impl Iterator<Item = i64> {
    let (rows, columns) = (shape[shape.len() - 2], shape[shape.len() - 1]);
    (0..shape.iter().product())
        .map(move |at: usize| (at % columns) as i64 - (at / columns % rows) as i64)
}

impl Operator for Trilu {
    fn read(node: &mut Reader) -> Result<Self> {
        Ok(Trilu { upper: node.flag("upper").unwrap_or(true) })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        b.node("Trilu", inputs).set("upper", self.upper).finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        check_single(inputs, 1..2)?;
        if inputs[0].rank().is_ok_and(|rank| rank < 2) {
            return Err(
                fault!(Operands, "{} is no matrix, nor a stack of them", inputs[0]).at_input(0, "")
            );
        }
        Ok(vec![inputs[0].alike()])
    }

    fn eval(&self, inputs: &Operands<Tensor>, job: &Job) -> Result<Vec<Tensor>> {
        let (x, last) = (&inputs[0], job.inputs.get(1).map_or(Ok(vec![0]), |k| k.ints())?[0]);
        let cleared = diagonals(x.shape())
            .enumerate()
            .filter(|&(_, diagonal)| if self.upper { diagonal < last } else { diagonal > last });
        Ok(vec![walk::overwritten(
            x,
            &walk::zeros(&[], x.dtype())?,
            cleared.map(|(at, _)| (at, 0)),
        )?])
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct EyeLike {
    /// By default, that of the input.
    pub dtype: Option<DType>,
    pub diagonal: i64,
}

impl Operator for EyeLike {
    fn read(node: &mut Reader) -> Result<Self> {
        Ok(EyeLike { dtype: node.dtype("dtype")?, diagonal: node.int("k").unwrap_or(0) })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        b.node("EyeLike", inputs).set_some("dtype", self.dtype).set("k", self.diagonal).finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let shape = inputs[0].shape.clone().unwrap_or_else(|| unknown_shape(2));
        if shape.len() != 2 {
            return Err(fault!(Operands, "{} is no matrix", inputs[0]).at_input(0, ""));
        }
        Ok(vec![Fact::new(self.dtype.or(inputs[0].dtype), shape)])
    }

    fn eval(&self, inputs: &Operands<Tensor>, job: &Job) -> Result<Vec<Tensor>> {
        let shape = inputs[0].shape();
        let is_set = diagonals(shape).map(|diagonal| diagonal == self.diagonal).collect();
        Ok(vec![Tensor::new(shape, is_set)?.cast(job.outputs[0].known_dtype()?)?])
    }
}
