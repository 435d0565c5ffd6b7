//! Steps that change a tensor's rank, for toolchains that mistake scalars and vectors.

use super::compose;
use crate::AnyOperator;
use crate::operators::prelude::*;

/// The elements in a shape of which at most one size is unknown.
pub(crate) fn reshape_as(b: &mut Builder, x: ValueId, shape: &[Dim]) -> Result<ValueId> {
    if b.fact(x).dims() == Ok(shape) {
        return Ok(x);
    }
    let sizes: Vec<_> = shape.iter().map(|size| size.number().unwrap_or(-1)).collect();
    let unknown = sizes.iter().filter(|&&size| size == -1).count();
    ensure!(unknown < 2 && !sizes.contains(&0), Undecided, "it needs fixed sizes that are not 0");
    compose::reshape_to(b, x, &sizes)
}

/// The shape that an operator gives its first output.
pub(crate) fn result_shape(
    b: &Builder,
    operator: &dyn AnyOperator,
    inputs: &Operands<ValueId>,
) -> Result<Vec<Dim>> {
    Ok(operator.output_facts(&b.facts(inputs))?[0].dims()?.to_vec())
}

/// The value with axes of size 1 in front, until it has the rank.
pub(crate) fn raise(b: &mut Builder, x: ValueId, rank: usize) -> Result<ValueId> {
    let dims = b.fact(x).dims()?.to_vec();
    let missing = rank.saturating_sub(dims.len());
    if dims.len() > 1 {
        return compose::unsqueeze(b, x, &(0..missing as i64).collect::<Vec<_>>());
    }
    reshape_as(b, x, &[vec![Dim::ONE; missing], dims].concat())
}

/// Computes an operator on vectors with one on matrices of a single row. `build` gets the operands
/// with the moved ones, or else the first, raised.
pub(crate) fn on_one_row(
    b: &mut Builder,
    operator: &dyn AnyOperator,
    inputs: &Operands<ValueId>,
    build: impl FnOnce(&mut Builder, Operands<ValueId>) -> Result<ValueId>,
) -> Result<Vec<ValueId>> {
    ensure!(b.fact(inputs[0]).rank()? == 1, Unsupported, "the data is no vector");
    let (shape, mut raised) = (result_shape(b, operator, inputs)?, inputs.clone());
    for data in raised.0.iter_mut().take(operator.moves().end.max(1)).flatten() {
        *data = raise(b, *data, 2)?;
    }
    let row = build(b, raised)?;
    Ok(vec![reshape_as(b, row, &shape)?])
}

/// Any operator that keeps the elements in their order.
pub(crate) fn as_reshape(
    operator: &impl Operator,
    b: &mut Builder,
    inputs: &Operands<ValueId>,
) -> Result<Vec<ValueId>> {
    let shape = result_shape(b, operator, inputs)?;
    Ok(vec![reshape_as(b, inputs[0], &shape)?])
}
