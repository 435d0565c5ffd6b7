//! Checks for operators whose operands each have one prescribed layout.

use crate::fact::shapes_differ;
use crate::operators::prelude::*;

/// The sizes of an operand that must have `N` axes.
pub(crate) fn axes_of<const N: usize>(inputs: &Operands<&Fact>, index: usize) -> Result<[Dim; N]> {
    let dims = inputs.get(index).and_then(|fact| fact.shape.clone());
    dims.unwrap_or_else(|| unknown_shape(N)).try_into().map_err(|dims: Vec<Dim>| {
        fault!(Operands, "this operand must have rank {N}")
            .at_input(index, format!("has rank {}", dims.len()))
    })
}

/// Checks the shape of an operand, if it is present.
pub(crate) fn expect_shape(inputs: &Operands<&Fact>, index: usize, wanted: &[&Dim]) -> Result<()> {
    let wanted: Vec<Dim> = wanted.iter().copied().cloned().collect();
    match inputs.get(index).and_then(|fact| fact.dims().ok()) {
        Some(dims) if shapes_differ(dims, &wanted) => {
            Err(fault!(Operands, "this operand must have the shape {}", show_shape(&wanted))
                .at_input(index, format!("has {}", show_shape(dims))))
        }
        _ => Ok(()),
    }
}

/// The size of each of `parts` equal parts of an axis of the operand at `index`.
pub(crate) fn equal_part(size: &Dim, parts: i64, index: usize) -> Result<Dim> {
    if size.number().is_some_and(|size| size % parts != 0) {
        return Err(fault!(Operands, "an axis of size {size} does not split into {parts} parts")
            .at_input(index, ""));
    }
    Ok(size.floor_div(&parts.into()))
}

/// An attribute that counts something, bounded so that no product of two overflows.
pub(crate) fn count(node: &Reader, name: &str, least: i64) -> Result<Option<i64>> {
    match node.int(name) {
        Some(value) if !(least..1 << 30).contains(&value) => {
            Err(fault!(Operands, "`{name}` cannot be {value}").at_attribute(name, ""))
        }
        value => Ok(value),
    }
}

/// A positive attribute that the signature requires.
pub(crate) fn required_count(node: &Reader, name: &str) -> Result<i64> {
    count(node, name, 1)?.ok_or_else(|| fault!(Form, "{} needs `{name}`", node.op_type()))
}
