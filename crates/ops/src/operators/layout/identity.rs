//! Identity.

use crate::operators::prelude::*;

#[derive(Clone, Copy, Debug)]
pub struct Identity;

impl Operator for Identity {
    const ON_DATA: bool = true;

    fn read(_: &mut Reader) -> Result<Self> {
        Ok(Identity)
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        b.node("Identity", inputs).finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        Ok(vec![inputs[0].clone()])
    }

    fn eval(&self, inputs: &Operands<Tensor>, _: &Job) -> Result<Vec<Tensor>> {
        Ok(vec![inputs[0].clone()])
    }

    fn eval_data(&self, inputs: &Operands<Datum>, _: &mut dyn Scope) -> Result<Vec<Datum>> {
        Ok(vec![inputs[0].clone()])
    }

    fn folds(&self) -> bool {
        true
    }

    fn moved_operands(&self) -> Positions<usize> {
        0..1
    }
}
