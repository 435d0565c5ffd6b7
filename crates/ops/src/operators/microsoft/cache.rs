//! A cache of keys or values that each sequence fills to its own length.

use crate::operators::attention::heads::after_past;
use crate::operators::prelude::*;
use crate::operators::steps::*;
use crate::operators::{Binary, Flatten, Gather, Where};

pub(super) fn larger(b: &mut Builder, sizes: [ValueId; 2]) -> Result<ValueId> {
    let first_wins = b.add(Binary::GREATER, sizes)?;
    b.add(Where, [first_wins, sizes[0], sizes[1]])
}

/// Where each row of the new cache comes from, among the past rows, the new ones and one of zeros.
pub(super) fn cache_rows(
    b: &mut Builder,
    past: Option<&ValueId>,
    new: ValueId,
    starts: ValueId,
    longest: ValueId,
) -> Result<ValueId> {
    let (added, one) = (size(b, new, 2)?, b.ints(&[1]));
    let held = past.map(|&past| size(b, past, 2)).transpose()?;
    let longest = b.cast(longest, DType::I64)?;
    let longest = reshape(b, longest, &[one])?;
    let length = held.map_or(Ok(longest), |held| larger(b, [held, longest]))?;
    let (rows, starts) = (indices(b, length)?, unsqueeze(b, starts, &[1, 2])?);
    let since_start = b.add(Binary::SUB, [rows, starts])?;
    let is_new = b.add(Binary::LESS, [since_start, added])?;
    let among_new = b.add(Where, [is_new, since_start, added])?;
    let operands = [b.add(Binary::LESS, [rows, starts])?, rows, plus(b, among_new, held.as_ref())?];
    let within_head = b.add(Where, operands)?;

    let (sizes, count) = ([size(b, new, 0)?, size(b, new, 1)?, one], joint_size(b, new, 0..2)?);
    let (heads, filled) = (indices(b, count)?, plus(b, added, held.as_ref())?);
    let factors = [reshape(b, heads, &sizes)?, b.add(Binary::ADD, [filled, one])?];
    let first_rows = b.add(Binary::MUL, factors)?;
    b.add(Binary::ADD, [first_rows, within_head])
}

pub(super) fn updated_cache(
    b: &mut Builder,
    past: Option<&ValueId>,
    new: ValueId,
    rows: ValueId,
) -> Result<ValueId> {
    let (joined, amounts) = (after_past(b, past, new)?, [b.ints(&[0]), b.ints(&[1])]);
    let padded = pad(b, joined, 2, amounts, 0.0)?;
    let table = b.add(Flatten { axis: 3 }, [padded])?;
    b.add(Gather { axis: 0 }, [table, rows])
}
