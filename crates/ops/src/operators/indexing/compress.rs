//! Compress, which keeps the slices along an axis, or the elements, for which a condition holds.

use super::entries::{axis_or_flat, take_along, tensor_or_flat};
use crate::operators::prelude::*;

/// The operands are the data and a list of conditions, which may end early.
#[derive(Clone, Copy, Debug)]
pub struct Compress {
    pub axis: Option<i64>,
}

fn chosen(conditions: &Tensor) -> Result<Vec<usize>> {
    Ok(conditions
        .as_slice::<bool>()?
        .iter()
        .enumerate()
        .filter_map(|(at, &holds)| holds.then_some(at))
        .collect())
}

impl Operator for Compress {
    fn read(node: &mut Reader) -> Result<Self> {
        Ok(Compress { axis: node.int("axis") })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let axis = self.axis.map(|axis| b.axis(axis, inputs[0])).transpose()?;
        b.node("Compress", inputs).set_some("axis", axis).finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        if inputs[1].rank().is_ok_and(|rank| rank != 1) {
            return Err(fault!(Operands, "the conditions must be a list").at_input(1, ""));
        }
        let (mut shape, axis) = axis_or_flat(inputs[0], self.axis)?;
        let chosen = inputs[1].tensor().map(chosen).transpose()?;
        if let Some((&last, size)) =
            chosen.as_ref().and_then(|chosen| chosen.last()).zip(shape[axis].size())
        {
            position(last as i64, size)?;
        }
        shape[axis] = chosen.map_or_else(Dim::unknown, |chosen| chosen.len().into());
        Ok(vec![inputs[0].reshaped(shape)])
    }

    fn eval(&self, inputs: &Operands<Tensor>, job: &Job) -> Result<Vec<Tensor>> {
        let (x, axis) = tensor_or_flat(&inputs[0], job.inputs[0], self.axis)?;
        Ok(vec![take_along(&x, axis, &chosen(&inputs[1])?)?])
    }

    fn moved_operands(&self) -> Positions<usize> {
        0..1
    }
}
