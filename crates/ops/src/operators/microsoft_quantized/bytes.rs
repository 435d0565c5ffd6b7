//! Narrow elements that are packed into the bytes of a last axis, lowest bits first.

use crate::operators::conversion::as_floats;
use crate::operators::prelude::*;
use crate::operators::steps::slice;
use crate::operators::{Gather, Reshape};

/// The type of the unsigned codes that a `bits` attribute stands for.
pub(super) fn read_code_type(node: &Reader) -> Result<DType> {
    match node.int("bits").unwrap_or(4) {
        2 => Ok(DType::U2),
        4 => Ok(DType::U4),
        8 => Ok(DType::U8),
        _ => Err(fault!(Unsupported, "`bits` must be 2, 4 or 8").at_attribute("bits", "")),
    }
}

pub(super) fn per_byte(dtype: DType) -> usize {
    8 / dtype.bits().unwrap_or(8)
}

/// The zero point that is meant if none is given for unsigned codes.
pub(super) fn middle_code(dtype: DType) -> u8 {
    128 >> (8 - 8 / per_byte(dtype))
}

/// The first so many elements of an axis.
pub(super) fn first(b: &mut Builder, x: ValueId, axis: usize, count: usize) -> Result<ValueId> {
    if b.fact(x).dims()?[axis].size() == Some(count) {
        return Ok(x);
    }
    let bounds = [0, count].map(|bound| b.ints(&[bound as i64]));
    slice(b, x, axis as i64, bounds)
}

/// The elements in the bytes, as floats.
pub(super) fn decoded(b: &mut Builder, bytes: ValueId, dtype: DType) -> Result<ValueId> {
    if dtype == DType::U8 {
        return as_floats(b, bytes);
    }
    let dims = b.fact(bytes).dims()?;
    let length = dims.last().and_then(Dim::size).and_then(|size| size.checked_mul(per_byte(dtype)));
    let length =
        length.ok_or_else(|| fault!(Undecided, "it needs packed rows of a fixed length"))?;
    // A 0 copies the size.
    let shape = [vec![0; dims.len() - 1], vec![length as i64]].concat();
    let table = Tensor::from_bytes(dtype, &[256, per_byte(dtype)], (0..=255).collect::<Vec<u8>>())?;
    // A weight that is cast at once would be stored in four times the space.
    let indices = if b.fact(bytes).tensor().is_some() { as_floats(b, bytes)? } else { bytes };
    let indices = b.cast(indices, DType::I32)?;
    let table = b.constant(table.cast(DType::F32)?);
    let (elements, shape) = (b.add(Gather { axis: 0 }, [table, indices])?, b.ints(&shape));
    b.add(Reshape::default(), [elements, shape])
}
