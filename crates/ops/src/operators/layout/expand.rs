//! Expand, which broadcasts the data and a shape against each other.

use crate::operators::elementwise::broadcast::merge;
use crate::operators::prelude::*;

#[derive(Clone, Copy, Debug)]
pub struct Expand;

impl Operator for Expand {
    fn read(_: &mut Reader) -> Result<Self> {
        Ok(Expand)
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        b.node("Expand", inputs).finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let wanted = as_shape(inputs[1].sizes()?, 1)?;
        let shape = merge(inputs[0].dims()?, &wanted).map_err(|(own, other)| {
            let fault =
                fault!(Operands, "{} does not expand to {}", inputs[0], show_shape(&wanted));
            fault.at_input(1, format!("size {other}")).at_input(0, format!("size {own}"))
        })?;
        Ok(vec![inputs[0].reshaped(shape)])
    }

    fn eval(&self, inputs: &Operands<Tensor>, job: &Job) -> Result<Vec<Tensor>> {
        Ok(vec![walk::broadcast_to(&inputs[0], &job.shape(0)?)?])
    }

    fn moved_operands(&self) -> Positions<usize> {
        0..1
    }
}
