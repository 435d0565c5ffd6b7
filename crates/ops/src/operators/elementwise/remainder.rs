//! Mod for opsets that lack it, or lack the divisor's sign for floats.

use super::binary::{ONE_RANK, ONE_SHAPE};
use crate::operators::prelude::*;
use crate::operators::{Arithmetic, Binary, Unary, Where};

pub(super) const WAYS: &[Expansion<Binary>] = &[
    Expansion { name: "a - a / b * b", build: by_division },
    Expansion { name: "a truncated remainder with its sign corrected", build: with_sign_corrected },
    ONE_RANK,
    ONE_SHAPE,
];

fn by_division(
    operator: &Binary,
    b: &mut Builder,
    inputs: &Operands<ValueId>,
) -> Result<Vec<ValueId>> {
    let dtype = b.fact(inputs[0]).known_dtype()?;
    ensure!(dtype.is_integer(), Unsupported, "a quotient of floats is rounded");
    let is_never_negative = |&operand: &ValueId| {
        let fact = b.fact(operand);
        dtype.integer_range().is_some_and(|(lowest, _)| lowest == 0)
            || fact.range().is_some_and(|range| range.min >= 0.0)
            || fact.sizes().is_ok_and(|sizes| sizes.iter().all(Dim::is_non_negative))
    };
    ensure!(
        operator.function == Arithmetic::Rem || inputs.iter().all(is_never_negative),
        Unsupported,
        "Div rounds negative quotients up"
    );
    let quotient = b.add(Binary::DIV, inputs)?;
    let multiple = b.add(Binary::MUL, [quotient, inputs[1]])?;
    b.add_all(Binary::SUB, [inputs[0], multiple])
}

fn with_sign_corrected(
    operator: &Binary,
    b: &mut Builder,
    inputs: &Operands<ValueId>,
) -> Result<Vec<ValueId>> {
    ensure!(operator.function == Arithmetic::Mod, Unsupported, "it is a truncated remainder");
    let (rest, divisor) = (b.add(Binary::REM, inputs)?, inputs[1]);
    let sign = b.add(Unary::Sign, [divisor])?;
    let agreement = b.add(Binary::MUL, [rest, sign])?;
    let is_opposite = b.with_scalar(Binary::LESS, agreement, 0)?;
    let moved = b.add(Binary::ADD, [rest, divisor])?;
    let corrected = b.add(Where, [is_opposite, moved, rest])?;
    if b.fact(rest).known_dtype()?.is_integer() {
        return Ok(vec![corrected]);
    }
    // Even a zero has the divisor's sign.
    let magnitude = b.add(Unary::Abs, [corrected])?;
    b.add_all(Binary::MUL, [magnitude, sign])
}
