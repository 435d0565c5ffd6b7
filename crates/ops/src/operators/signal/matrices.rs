//! The matrices of a Fourier transform.

use std::f64::consts::{FRAC_PI_2, TAU};

use crate::formula::Term;
use crate::operators::Unary;
use crate::operators::prelude::*;

/// The cosine and the sine of `2π * row * column / length`, in the element type of `like`.
pub(super) fn waves<'f>(
    rows: Term<'f>,
    columns: Term<'f>,
    length: Term<'f>,
    like: Term<'f>,
) -> [Term<'f>; 2] {
    // Whole turns are taken out in integers, so that a long transform loses no precision.
    let products = rows.count_up().append_axes(1) * columns.count_up();
    let steps = products - products / length * length;
    let angles = length.count_up().cast(DType::F64) * (TAU / length.cast(DType::F64));
    // More runtimes have a Sin in double precision than a Cos.
    [angles + FRAC_PI_2, angles]
        .map(|angles| angles.map(Unary::Sin).cast_like(like).gather(0, steps))
}

/// Whether the last axis holds complex numbers.
pub(super) fn is_complex(signal: Term) -> Result<bool> {
    let parts = signal.dims()?.last().and_then(Dim::size);
    Ok(parts.ok_or_else(|| fault!(Undecided, "it needs to know whether the signal is real"))? == 2)
}

/// Checks the last axis of a signal.
pub(super) fn check_parts(parts: &Dim) -> Result<()> {
    if parts.size().is_some_and(|parts| parts != 1 && parts != 2) {
        return Err(fault!(Operands, "the last axis must be 1 for real numbers, or 2 for complex")
            .at_input(0, format!("it is {parts}")));
    }
    Ok(())
}
