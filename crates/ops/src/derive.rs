//! The shape rule and the evaluation of an operator that is defined by its expansions.

use onnxsmith_tensor::Tensor;

use crate::builder::Mode;
use crate::{AnyOperator, Builder, Context, Fact, Fault, Operands, Result, fault};

pub(crate) fn infer(operator: &dyn AnyOperator, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
    expand(operator, inputs, Mode::Infer)
}

pub(crate) fn eval(
    operator: &dyn AnyOperator,
    inputs: &Operands<&Fact>,
    context: &Context,
) -> Result<Vec<Tensor>> {
    let outputs = expand(operator, inputs, Mode::Eval(*context))?;
    let tensor = |fact: &Fact| fact.tensor().cloned().expect("every step was computed");
    Ok(outputs.iter().map(tensor).collect())
}

/// The outputs of the first expansion that applies.
fn expand(operator: &dyn AnyOperator, inputs: &Operands<&Fact>, mode: Mode) -> Result<Vec<Fact>> {
    let mut first_fault = None;
    for index in 0..operator.expansion_names().len() {
        let (mut b, values) = Builder::detached(mode, inputs);
        match operator.build(Some(index), &mut b, &values) {
            Ok(outputs) => return Ok(outputs.iter().map(|&value| b.fact(value).clone()).collect()),
            Err(fault) => first_fault = first_fault.or(Some(fault)),
        }
    }
    let undefined = || fault!(Unsupported, "it cannot be computed from tensors alone");
    Err(first_fault.map_or_else(undefined, Fault::unlabelled))
}
