//! Steps on shapes and indices that many expansions take. Each gives a constant where it can.

use crate::operators::prelude::*;
use crate::operators::{
    Binary, Concat, Gather, Range, Reduce, Reduction, Reshape, Shape, Slice, Squeeze, Unsqueeze,
    Where,
};

/// A longer list of positions is computed rather than stored.
pub(crate) const LONGEST_STORED: u64 = 1 << 16;

pub(crate) fn int(b: &mut Builder, value: i64) -> ValueId {
    b.constant(Tensor::scalar(value))
}

/// `x[start..end]` on one axis.
pub(crate) fn slice(
    b: &mut Builder,
    x: ValueId,
    axis: i64,
    start: i64,
    end: i64,
) -> Result<ValueId> {
    let [start, end, axes] = [start, end, axis].map(|number| b.ints(&[number]));
    b.add(Slice, [x, start, end, axes])
}

/// The sizes of some axes, as a list.
pub(crate) fn sizes(
    b: &mut Builder,
    x: ValueId,
    axes: impl IntoIterator<Item = usize>,
) -> Result<ValueId> {
    let (axes, dims): (Vec<_>, _) = (axes.into_iter().collect(), b.fact(x).dims()?);
    if let Some(sizes) = axes.iter().map(|&axis| dims[axis].number()).collect::<Option<Vec<_>>>() {
        return Ok(b.ints(&sizes));
    }
    let is_whole = axes.iter().copied().eq(0..dims.len());
    let shape = Shape::of(b, x)?;
    if is_whole {
        return Ok(shape);
    }
    let axes = b.constant(Tensor::vector(axes.into_iter().map(|axis| axis as i64).collect()));
    b.add(Gather { axis: 0 }, [shape, axes])
}

/// The size of one axis, as a scalar.
pub(crate) fn size(b: &mut Builder, x: ValueId, axis: i64) -> Result<ValueId> {
    let (fact, from_front) = (b.fact(x), b.axis(axis, x)?);
    if let Some(size) = fact.dims().ok().and_then(|dims| dims[from_front as usize].number()) {
        return Ok(int(b, size));
    }
    let (shape, axis) = (Shape::of(b, x)?, int(b, from_front));
    b.add(Gather { axis: 0 }, [shape, axis])
}

/// Lists, one after the other.
pub(crate) fn join(b: &mut Builder, lists: impl IntoIterator<Item = ValueId>) -> Result<ValueId> {
    let lists: Vec<_> =
        lists.into_iter().filter(|&list| b.fact(list).fixed_len() != Some(0)).collect();
    match lists[..] {
        [] => Ok(b.ints(&[])),
        [only] => Ok(only),
        _ => b.add(Concat { axis: 0 }, Operands::from_iter(lists)),
    }
}

/// The integers from one scalar up to another.
pub(crate) fn count(b: &mut Builder, start: ValueId, limit: ValueId) -> Result<ValueId> {
    if let (Ok(start), Ok(limit)) = (b.fact(start).ints(), b.fact(limit).ints())
        && let (&[start], &[limit]) = (&start[..], &limit[..])
        && start.abs_diff(limit) <= LONGEST_STORED
    {
        return Ok(b.constant(Tensor::vector((start..limit).collect())));
    }
    let one = int(b, 1);
    b.add(Range::default(), [start, limit, one])
}

/// Every index into one axis.
pub(crate) fn positions(b: &mut Builder, x: ValueId, axis: i64) -> Result<ValueId> {
    let (zero, size) = (int(b, 0), size(b, x, axis)?);
    count(b, zero, size)
}

/// The elements in another shape, in which 0 is a size like any other.
pub(crate) fn reshape(b: &mut Builder, x: ValueId, shape: ValueId) -> Result<ValueId> {
    b.add(Reshape { literal_zero: true }, [x, shape])
}

pub(crate) fn reshape_to(b: &mut Builder, x: ValueId, shape: &[i64]) -> Result<ValueId> {
    let shape = b.ints(shape);
    b.add(Reshape::default(), [x, shape])
}

/// A tensor of one element, as a scalar.
pub(crate) fn single(b: &mut Builder, x: ValueId) -> Result<ValueId> {
    if b.fact(x).rank() == Ok(0) { Ok(x) } else { reshape_to(b, x, &[]) }
}

pub(crate) fn unsqueeze(b: &mut Builder, x: ValueId, axes: &[i64]) -> Result<ValueId> {
    if axes.is_empty() {
        return Ok(x);
    }
    let axes = b.ints(axes);
    b.add(Unsqueeze, [x, axes])
}

pub(crate) fn squeeze(b: &mut Builder, x: ValueId, axis: i64) -> Result<ValueId> {
    let axes = b.ints(&[axis]);
    b.add(Squeeze, [x, axes])
}

/// Where, by way of a type with the same values or bits if runtimes commonly lack it for their own.
pub(crate) fn choose(
    b: &mut Builder,
    condition: ValueId,
    then: ValueId,
    otherwise: ValueId,
) -> Result<ValueId> {
    let (own, usual) = match b.fact(then).dtype {
        Some(own @ (DType::Bool | DType::I16 | DType::U16)) => (own, DType::I32),
        Some(own @ DType::U64) => (own, DType::I64),
        _ => return b.add(Where, [condition, then, otherwise]),
    };
    let operands = [condition, b.cast(then, usual)?, b.cast(otherwise, usual)?];
    let chosen = b.add(Where, operands)?;
    b.cast(chosen, own)
}

/// Reduces over one axis, which then goes.
pub(crate) fn reduce(
    b: &mut Builder,
    reduction: Reduction,
    x: ValueId,
    axis: i64,
) -> Result<ValueId> {
    let axes = b.ints(&[axis]);
    b.add(Reduce::dropping(reduction), [x, axes])
}

/// Indices into an axis of the given size, as int64 and counted from the front.
pub(crate) fn from_front(b: &mut Builder, indices: ValueId, size: ValueId) -> Result<ValueId> {
    let indices = b.cast(indices, DType::I64)?;
    if b.fact(indices).range().is_some_and(|range| range.min >= 0.0) {
        return Ok(indices);
    }
    let is_negative = b.with_scalar(Binary::LESS, indices, 0)?;
    let wrapped = b.add(Binary::ADD, [indices, size])?;
    b.add(Where, [is_negative, wrapped, indices])
}

/// For a list of axes, a matrix with a row for each, which holds 1 in that axis's column.
pub(crate) fn axis_matrix(b: &mut Builder, axes: ValueId, rank: usize) -> Result<ValueId> {
    let (zero, rank) = (int(b, 0), int(b, rank as i64));
    let (axes, all) = (from_front(b, axes, rank)?, count(b, zero, rank)?);
    let column = reshape_to(b, axes, &[-1, 1])?;
    let is_named = b.add(Binary::EQUAL, [column, all])?;
    b.cast(is_named, DType::I64)
}

/// For each axis of a tensor, whether the list names it.
pub(crate) fn axis_mask(b: &mut Builder, axes: ValueId, rank: usize) -> Result<ValueId> {
    let matrix = axis_matrix(b, axes, rank)?;
    let mentions = reduce(b, Reduction::Sum, matrix, 0)?;
    b.with_scalar(Binary::GREATER, mentions, 0)
}

/// Builds something in single precision if the operands are of half precision, which would lose it.
pub(crate) fn in_single_precision(
    b: &mut Builder,
    inputs: &Operands<ValueId>,
    build: impl FnOnce(&mut Builder, &Operands<ValueId>) -> Result<ValueId>,
) -> Result<Vec<ValueId>> {
    let Some(dtype @ (DType::F16 | DType::BF16)) = b.fact(inputs[0]).dtype else {
        return Ok(vec![build(b, inputs)?]);
    };
    let wide = inputs.iter().map(|&input| b.cast(input, DType::F32)).collect::<Result<_>>()?;
    let result = build(b, &wide)?;
    Ok(vec![b.cast(result, dtype)?])
}
