//! For operators that select slices along an axis or, without one, single elements.

use crate::operators::prelude::*;

/// The shape in which the entries are selected, and the axis that counts them.
pub(super) fn axis_or_flat(x: &Fact, axis: Option<i64>) -> Result<(Vec<Dim>, usize)> {
    match axis {
        Some(axis) => Ok((x.dims()?.to_vec(), x.axis(axis)?)),
        None => Ok((vec![x.dims().map_or_else(|_| Dim::unknown(), Dim::product)], 0)),
    }
}

pub(super) fn tensor_or_flat(
    x: &Tensor,
    fact: &Fact,
    axis: Option<i64>,
) -> Result<(Tensor, usize)> {
    match axis {
        Some(axis) => Ok((x.clone(), fact.axis(axis)?)),
        None => Ok((x.reshape(&[x.len()])?, 0)),
    }
}

pub(super) fn take_along(x: &Tensor, axis: usize, places: &[usize]) -> Result<Tensor> {
    let ((outer, len, inner), mut shape) = (walk::around(x.shape(), axis), x.shape().to_vec());
    shape[axis] = places.len();
    if shape.contains(&0) {
        return walk::zeros(&shape, x.dtype());
    }
    let starts: Vec<_> = (0..outer)
        .flat_map(|block| places.iter().map(move |at| (block * len + at) * inner))
        .collect();
    walk::take_blocks(x, &shape, &starts, inner)
}
