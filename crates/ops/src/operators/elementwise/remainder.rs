//! Mod for opsets that lack it, or lack the divisor's sign for floats, and integer division.

use super::binary::ONE_RANK;
use crate::operators::prelude::*;
use crate::operators::{Arithmetic, Binary, Unary, Variadic, Where};

pub(super) const WAYS: &[Expansion<Binary>] = &[
    Expansion { name: "a - a / b * b", build: by_division },
    Expansion { name: "a truncated remainder with its sign corrected", build: with_sign_corrected },
    ONE_RANK,
    BY_SIGN,
];

pub(super) const BY_SIGN: Expansion<Binary> =
    Expansion { name: "the sum of one for each sign of the divisor", build: for_each_sign };

/// No divisor can be 0, which matters to a compiler that tries the model out on zeros.
fn for_each_sign(
    operator: &Binary,
    b: &mut Builder,
    inputs: &Operands<ValueId>,
) -> Result<Vec<ValueId>> {
    let [x, divisor] = operator.aligned(b, inputs)?;
    let is_signed = matches!(b.fact(x).known_dtype()?, DType::I32 | DType::I64);
    ensure!(
        is_signed && b.fact(divisor).tensor().is_none(),
        Unsupported,
        "the divisor is no computed integer"
    );
    let mut part = |has_sign: Binary, nearest: Variadic, unit: i32| {
        let (applies, unit) = (b.with_scalar(has_sign, divisor, 0)?, b.scalar(unit, x)?);
        let weight = b.cast(applies, b.fact(x).known_dtype()?)?;
        let operands = [b.add(Binary::MUL, [x, weight])?, b.add(nearest, [divisor, unit])?];
        b.add(Binary::new(operator.function), operands)
    };
    let parts = [part(Binary::GREATER, Variadic::MAX, 1)?, part(Binary::LESS, Variadic::MIN, -1)?];
    b.add_all(Binary::ADD, parts)
}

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
