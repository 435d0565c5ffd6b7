//! Whether a node can run on any values, so that it may run where a condition kept it from that.

use onnxsmith_graph::Node;
use onnxsmith_ops::operators::{
    Arithmetic, Binary, Cast, Clip, Gather, GatherElements, Reduce, Shape, Size, Unary, Variadic,
    Where,
};
use onnxsmith_ops::{Builder, Call, Dim, Fact, Operands, Reading, Result, ensure, fault};
use onnxsmith_tensor::DType;

/// Says why the node might fail.
pub(super) fn check(node: &Node, reading: &Reading, b: &Builder) -> Result<()> {
    if let Some(fault) = &reading.fault {
        return Err(fault.clone());
    }
    let call = reading.call.as_ref().ok_or_else(|| fault!(Unsupported, "it is not known"))?;
    let results = || node.outputs.iter().zip(&reading.outputs).filter(|(kept, _)| kept.is_some());
    if results().all(|(_, fact)| fact.tensor().is_some()) {
        return Ok(());
    }
    for (_, fact) in results() {
        let is_settled = fact.dims().is_ok_and(|dims| dims.iter().all(Dim::is_named));
        ensure!(is_settled || fact.items().is_some(), Unsupported, "it gives {fact}");
    }
    call.with_facts(
        |value| b.fact(value),
        |inputs| check_sizes(call, inputs, &reading.outputs[0]).and(check_values(call, inputs)),
    )
}

/// An open size that the output has too is under no constraint.
fn check_sizes(call: &Call, inputs: &Operands<&Fact>, output: &Fact) -> Result<()> {
    if call.get::<Shape>().is_some() || call.get::<Size>().is_some() {
        return Ok(());
    }
    let reduces = call.get::<Reduce>().is_some();
    for input in inputs.iter().filter(|input| input.items().is_none() && !reduces) {
        let kept = output.dims().unwrap_or_default();
        let dims = input.dims()?;
        let count = |all: &[Dim], dim: &Dim| all.iter().filter(|&other| other == dim).count();
        let is_free = |dim: &Dim| dim.number().is_some() || count(dims, dim) <= count(kept, dim);
        ensure!(dims.iter().all(is_free), Unsupported, "it may not take every size of {input}");
    }
    Ok(())
}

fn check_values(call: &Call, inputs: &Operands<&Fact>) -> Result<()> {
    let has_text = inputs.iter().any(|input| input.dtype == Some(DType::String));
    ensure!(!has_text, Unsupported, "it may not take every string");
    let is_integer = |fact: &Fact| fact.dtype.is_none_or(DType::is_integer);
    if let Some(Binary { function, .. }) = call.get() {
        use Arithmetic::*;
        let divides = matches!(function, Div | Mod | Rem | Pow) && is_integer(inputs[0]);
        let is_positive = inputs[1].range().is_some_and(|range| range.min > 0.0);
        ensure!(!divides || is_positive, Unsupported, "an integer may be divided by zero");
        return Ok(());
    }
    let gathered = call.get::<Gather>().map(|gather| gather.axis);
    if let Some(axis) = gathered.or(call.get::<GatherElements>().map(|gather| gather.axis)) {
        let size = inputs[0].dims()?[inputs[0].axis(axis)?].number().unwrap_or(0) as f64;
        let is_inside = inputs[1].range().is_some_and(|at| -size <= at.min && at.max < size);
        ensure!(is_inside, Unsupported, "an index may be out of range");
        return Ok(());
    }
    let takes_any = call.get::<Unary>().is_some()
        || call.get::<Variadic>().is_some()
        || call.get::<Cast>().is_some()
        || call.get::<Clip>().is_some()
        || call.get::<Where>().is_some();
    // Further integer operands are positions, lengths and the like.
    let is_settled = |index: usize| {
        let Some(&operand) = inputs.get(index) else { return true };
        let is_of_sizes = operand.sizes().is_ok_and(|sizes| sizes.iter().all(Dim::is_named));
        !is_integer(operand)
            || operand.tensor().is_some()
            || is_of_sizes
            || call.operator.moves().contains(&index)
    };
    ensure!(
        takes_any || (1..inputs.0.len()).all(is_settled),
        Unsupported,
        "an integer operand may be out of range"
    );
    Ok(())
}
