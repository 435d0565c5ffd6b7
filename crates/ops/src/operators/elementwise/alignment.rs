//! Broadcasting spelled out, for toolchains that get some kinds of it wrong.

use crate::AnyOperator;
use crate::operators::prelude::*;
use crate::operators::ranks::{raise, reshape_as, result_shape};
use crate::operators::{Expand, Shape};

/// The operands get the result's rank, which is 2 at least. Beside a matrix a scalar stays.
pub(super) fn of_one_rank(
    operator: &dyn AnyOperator,
    b: &mut Builder,
    inputs: &Operands<ValueId>,
) -> Result<Vec<ValueId>> {
    let (shape, mut raised) = (result_shape(b, operator, inputs)?, inputs.clone());
    for operand in raised.0.iter_mut().flatten() {
        if shape.len() < 2 || b.fact(*operand).rank()? > 0 {
            *operand = raise(b, *operand, shape.len().max(2))?;
        }
    }
    ensure!(raised.0 != inputs.0, Unsupported, "they have one rank already");
    let y = b.add_any(operator, &raised)?[0];
    Ok(vec![if shape.len() < 2 { reshape_as(b, y, &shape)? } else { y }])
}

/// The operands get the result's shape, unless they have a single element.
pub(super) fn of_one_shape(
    operator: &dyn AnyOperator,
    b: &mut Builder,
    inputs: &Operands<ValueId>,
) -> Result<Vec<ValueId>> {
    let (shape, mut expanded) = (result_shape(b, operator, inputs)?, inputs.clone());
    let fixed: Option<Vec<_>> = shape.iter().map(Dim::number).collect();
    let is_stretched = |fact: &Fact| fact.fixed_len() != Some(1) && fact.dims() != Ok(&shape);
    for operand in expanded.0.iter_mut().flatten() {
        let own = *operand;
        for &other in inputs.iter().filter(|&&other| other != own) {
            if is_stretched(b.fact(*operand)) {
                let sizes = match &fixed {
                    Some(sizes) => b.ints(sizes),
                    None => Shape::of(b, other)?,
                };
                *operand = b.add(Expand, [*operand, sizes])?;
            }
        }
    }
    ensure!(expanded.0 != inputs.0, Unsupported, "they have one shape already");
    b.add_any(operator, &expanded)
}
