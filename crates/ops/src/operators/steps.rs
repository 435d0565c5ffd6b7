//! The steps from which the larger expansions are made.
//!
//! Unlike in `compose`, a size is an int64 list of one element. It is a constant wherever the axis
//! is fixed, and arithmetic on constants folds, so one spelling serves fixed and dynamic shapes.

pub(crate) use crate::operators::compose::{reduce, unsqueeze};
use crate::operators::prelude::*;
use crate::operators::{
    Binary, Concat, Expand, Gather, Pad, PadMode, Reshape, Shape, Slice, Transpose, compose,
};

/// The end of a slice that takes all the rest.
pub(crate) const END: i64 = i64::MAX;

/// `x + addend`, if there is one.
pub(crate) fn plus(b: &mut Builder, x: ValueId, addend: Option<&ValueId>) -> Result<ValueId> {
    addend.map_or(Ok(x), |&addend| b.add(Binary::ADD, [x, addend]))
}

pub(crate) fn scaled(b: &mut Builder, x: ValueId, factor: f64) -> Result<ValueId> {
    if factor == 1.0 { Ok(x) } else { b.with_scalar(Binary::MUL, x, factor) }
}

/// The value in single precision, if it has less.
pub(crate) fn widened(b: &mut Builder, x: ValueId) -> Result<ValueId> {
    if b.fact(x).known_dtype()?.bits() == Some(16) { b.cast(x, DType::F32) } else { Ok(x) }
}

/// The size of an axis, if it is a number.
pub(crate) fn fixed_size(b: &Builder, x: ValueId, axis: i64) -> Option<i64> {
    let fact = b.fact(x);
    fact.dims().ok()?[fact.axis(axis).ok()?].number()
}

pub(crate) fn size(b: &mut Builder, x: ValueId, axis: i64) -> Result<ValueId> {
    if let Some(size) = fixed_size(b, x, axis) {
        return Ok(b.ints(&[size]));
    }
    let axis = b.fact(x).axis(axis).map_or(axis, |axis| axis as i64);
    let (shape, index) = (Shape::of(b, x)?, b.ints(&[axis]));
    b.add(Gather { axis: 0 }, [shape, index])
}

/// The size of one of `parts` equal parts of an axis.
pub(crate) fn part_size(b: &mut Builder, x: ValueId, axis: i64, parts: i64) -> Result<ValueId> {
    let whole = size(b, x, axis)?;
    if parts == 1 { Ok(whole) } else { b.with_scalar(Binary::DIV, whole, parts as f64) }
}

/// The product of the sizes of some axes.
pub(crate) fn joint_size(b: &mut Builder, x: ValueId, axes: Positions<usize>) -> Result<ValueId> {
    let mut product = None;
    for axis in axes {
        let size = size(b, x, axis as i64)?;
        product = Some(product.map_or(Ok(size), |product| b.add(Binary::MUL, [product, size]))?);
    }
    Ok(product.unwrap_or_else(|| b.ints(&[1])))
}

/// The numbers from 0 up to a size.
pub(crate) fn indices(b: &mut Builder, size: ValueId) -> Result<ValueId> {
    let (start, limit) = (compose::int(b, 0), compose::single(b, size)?);
    compose::count(b, start, limit)
}

pub(crate) fn concat(b: &mut Builder, parts: &[ValueId], axis: i64) -> Result<ValueId> {
    match parts {
        [only] => Ok(*only),
        _ => b.add(Concat { axis }, parts.iter().copied().collect::<Operands<_>>()),
    }
}

/// Joins values along a new axis.
pub(crate) fn stack(b: &mut Builder, parts: &[ValueId], axis: i64) -> Result<ValueId> {
    let parts: Result<Vec<_>> = parts.iter().map(|&part| unsqueeze(b, part, &[axis])).collect();
    concat(b, &parts?, axis)
}

/// Reshapes to the given sizes, of which there is at least one.
pub(crate) fn reshape(b: &mut Builder, x: ValueId, sizes: &[ValueId]) -> Result<ValueId> {
    let target = concat(b, sizes, 0)?;
    let wanted = b.fact(target).sizes()?;
    match wanted.iter().map(Dim::size).collect::<Option<Vec<_>>>() {
        Some(shape) if b.fact(x).fixed_shape().as_ref() == Some(&shape) => Ok(x),
        Some(shape) if shape.contains(&0) => {
            let empty = Tensor::from_bytes(b.fact(x).known_dtype()?, &shape, Vec::new())?;
            Ok(b.constant(empty))
        }
        Some(_) => b.add(Reshape::default(), [x, target]),
        None => compose::reshape(b, x, target),
    }
}

/// Keeps the first axes, and reshapes the rest to the given sizes.
pub(crate) fn reshape_after(
    b: &mut Builder,
    x: ValueId,
    kept: usize,
    sizes: &[ValueId],
) -> Result<ValueId> {
    if b.fact(x).fixed_shape().is_some() {
        let front: Result<Vec<_>> = (0..kept).map(|axis| size(b, x, axis as i64)).collect();
        return reshape(b, x, &[&front?, sizes].concat());
    }
    let copies = b.ints(&vec![0; kept]);
    let target = concat(b, &[&[copies], sizes].concat(), 0)?;
    b.add(Reshape::default(), [x, target])
}

pub(crate) fn transpose(b: &mut Builder, x: ValueId, order: &[usize]) -> Result<ValueId> {
    if order.is_sorted() {
        return Ok(x);
    }
    b.add(Transpose { order: Some(order.iter().map(|&axis| axis as i64).collect()) }, [x])
}

/// Moves the last axis behind the first.
pub(crate) fn channels_first(b: &mut Builder, x: ValueId) -> Result<ValueId> {
    let rank = b.fact(x).rank()?;
    ensure!(rank >= 2, Operands, "a tensor of rank {rank} has no channels");
    transpose(b, x, &[0, rank - 1].into_iter().chain(1..rank - 1).collect::<Vec<_>>())
}

/// Undoes [`channels_first`].
pub(crate) fn channels_last(b: &mut Builder, x: ValueId) -> Result<ValueId> {
    let rank = b.fact(x).rank()?;
    transpose(b, x, &(0..1).chain(2..rank).chain([1]).collect::<Vec<_>>())
}

/// One position of an axis, without that axis.
pub(crate) fn pick(b: &mut Builder, x: ValueId, axis: i64, index: i64) -> Result<ValueId> {
    let index = compose::int(b, index);
    b.add(Gather { axis }, [x, index])
}

/// The part of an axis between two sizes.
pub(crate) fn slice(
    b: &mut Builder,
    x: ValueId,
    axis: i64,
    bounds: [ValueId; 2],
) -> Result<ValueId> {
    let axes = b.ints(&[axis]);
    b.add(Slice, [x, bounds[0], bounds[1], axes])
}

/// The first `N` consecutive parts of an axis that have the given size.
pub(crate) fn chunks<const N: usize>(
    b: &mut Builder,
    x: ValueId,
    axis: i64,
    size: ValueId,
) -> Result<[ValueId; N]> {
    parts(b, x, axis, [size; N])
}

/// Consecutive parts of an axis.
pub(crate) fn parts<const N: usize>(
    b: &mut Builder,
    x: ValueId,
    axis: i64,
    sizes: [ValueId; N],
) -> Result<[ValueId; N]> {
    let (mut parts, mut start) = (sizes, b.ints(&[0]));
    for (index, part) in parts.iter_mut().enumerate() {
        let end = if index == 0 { sizes[0] } else { b.add(Binary::ADD, [start, sizes[index]])? };
        *part = slice(b, x, axis, [start, end])?;
        start = end;
    }
    Ok(parts)
}

/// Adds so many copies of a number before and after an axis.
pub(crate) fn pad(
    b: &mut Builder,
    x: ValueId,
    axis: usize,
    amounts: [ValueId; 2],
    filler: f64,
) -> Result<ValueId> {
    if amounts.iter().all(|&amount| b.fact(amount).scalar() == Some(0.0)) {
        return Ok(x);
    }
    let (rank, zero) = (b.fact(x).rank()?, b.ints(&[0]));
    let mut all = vec![zero; 2 * rank];
    [all[axis], all[rank + axis]] = amounts;
    let (all, filler) = (concat(b, &all, 0)?, b.scalar(filler, x)?);
    b.add(Pad { mode: PadMode::Constant }, [x, all, filler])
}

/// Fills the last axis up to the length of an axis of another value.
pub(crate) fn pad_to_match(
    b: &mut Builder,
    x: ValueId,
    (other, axis): (ValueId, usize),
    filler: f64,
) -> Result<ValueId> {
    let dims = b.fact(x).dims()?;
    if dims.is_empty() || dims.last() == b.fact(other).dims()?.get(axis) {
        return Ok(x);
    }
    let last = dims.len() - 1;
    let (wanted, own) = (size(b, other, axis as i64)?, size(b, x, -1)?);
    let amounts = [b.ints(&[0]), b.add(Binary::SUB, [wanted, own])?];
    pad(b, x, last, amounts, filler)
}

/// Zeros of the given sizes, with the element type of `like`.
pub(crate) fn zeros(b: &mut Builder, sizes: &[ValueId], like: ValueId) -> Result<ValueId> {
    let zero = b.scalar(0, like)?;
    expand(b, zero, sizes)
}

pub(crate) fn expand(b: &mut Builder, x: ValueId, sizes: &[ValueId]) -> Result<ValueId> {
    let shape = concat(b, sizes, 0)?;
    b.add(Expand, [x, shape])
}
