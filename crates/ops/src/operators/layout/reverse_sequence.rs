//! ReverseSequence, which reverses the first so many steps of each sequence in a batch.

use crate::operators::prelude::*;
use crate::operators::{Binary, Expand, GatherElements, Shape, Where, compose};

/// The operands are the data and the length of each sequence.
#[derive(Clone, Copy, Debug)]
pub struct ReverseSequence {
    /// 0 or 1. The other one is the batch.
    pub time_axis: usize,
}

impl ReverseSequence {
    fn as_gather(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let (x, rank, axis) = (inputs[0], b.fact(inputs[0]).rank()?, self.time_axis as i64);
        ensure!(rank >= 2, Operands, "it takes a batch of sequences");
        let steps = compose::positions(b, x, axis)?;
        let steps = b.append_axes(steps, rank - 1 - self.time_axis)?;
        let last = b.with_scalar(Binary::SUB, inputs[1], 1)?;
        let last = b.append_axes(last, rank - 2 + self.time_axis)?;
        let (mirrored, stays) =
            (b.add(Binary::SUB, [last, steps])?, b.add(Binary::GREATER, [steps, last])?);
        let (sources, shape) = (b.add(Where, [stays, steps, mirrored])?, Shape::of(b, x)?);
        let sources = b.add(Expand, [sources, shape])?;
        b.add_all(GatherElements { axis }, [x, sources])
    }
}

impl Operator for ReverseSequence {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[Expansion { name: "a GatherElements of mirrored steps", build: Self::as_gather }]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        match (node.int("time_axis").unwrap_or(0), node.int("batch_axis").unwrap_or(1)) {
            (0, 1) => Ok(ReverseSequence { time_axis: 0 }),
            (1, 0) => Ok(ReverseSequence { time_axis: 1 }),
            _ => Err(fault!(
                Operands,
                "of `time_axis` and `batch_axis`, one must be 0 and the other 1"
            )),
        }
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let time_axis = self.time_axis as i64;
        b.node("ReverseSequence", inputs)
            .set("batch_axis", 1 - time_axis)
            .set("time_axis", time_axis)
            .finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let x = inputs[0];
        if x.rank()? < 2 {
            return Err(fault!(Operands, "{x} is no batch of sequences").at_input(0, ""));
        }
        check_one_per_sample(inputs, 1, &x.dims()?[1 - self.time_axis])?;
        Ok(vec![x.alike()])
    }

    fn eval(&self, inputs: &Operands<Tensor>, job: &Job) -> Result<Vec<Tensor>> {
        let (shape, lengths) = (inputs[0].shape(), job.inputs[1].ints()?);
        let checked = |length| sequence_length(length, shape[self.time_axis], 1);
        let lengths = lengths.into_iter().map(checked).collect::<Result<Vec<_>>>()?;
        let (_, columns, block) = walk::around(shape, 1);
        let source = |at: usize| {
            let mut place = [at / columns, at % columns];
            let (length, step) = (lengths[place[1 - self.time_axis]], place[self.time_axis]);
            place[self.time_axis] = length.checked_sub(step + 1).unwrap_or(step);
            (place[0] * columns + place[1]) * block
        };
        let starts: Vec<_> = (0..shape[0] * columns).map(source).collect();
        Ok(vec![walk::take_blocks(&inputs[0], shape, &starts, block)?])
    }

    fn moved_operands(&self) -> Positions<usize> {
        0..1
    }
}
