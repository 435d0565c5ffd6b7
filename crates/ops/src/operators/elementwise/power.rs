//! Pow for opsets before 12, where both operands are floats of one type.

use crate::operators::prelude::*;
use crate::operators::{Binary, Unary, Where};

pub(super) const WAYS: &[Expansion<Binary>] = &[
    Expansion { name: "a power of operands of one type", build: with_exponent_cast },
    Expansion { name: "a power in double precision", build: in_double_precision },
    Expansion { name: "repeated squaring", build: by_squaring },
];

fn types(b: &Builder, inputs: &Operands<ValueId>) -> Result<[DType; 2]> {
    Ok([b.fact(inputs[0]).known_dtype()?, b.fact(inputs[1]).known_dtype()?])
}

fn with_exponent_cast(
    operator: &Binary,
    b: &mut Builder,
    inputs: &Operands<ValueId>,
) -> Result<Vec<ValueId>> {
    let [base, _] = types(b, inputs)?;
    let survives = |tensor: &Tensor| {
        tensor
            .cast(base)
            .and_then(|cast| cast.cast(tensor.dtype()))
            .is_ok_and(|back| back == *tensor)
    };
    ensure!(
        b.fact(inputs[1]).tensor().is_some_and(survives),
        Unsupported,
        "the exponent is not a constant that {base} holds exactly"
    );
    let exponent = b.cast(inputs[1], base)?;
    b.add_all(*operator, [inputs[0], exponent])
}

fn in_double_precision(
    operator: &Binary,
    b: &mut Builder,
    inputs: &Operands<ValueId>,
) -> Result<Vec<ValueId>> {
    let [base, exponent] = types(b, inputs)?;
    ensure!(
        base != exponent || base.is_integer(),
        Unsupported,
        "the operands are floats of one type already"
    );
    ensure!(
        base.is_float() || exponent.is_float() || base.bits() < Some(64),
        Unsupported,
        "double precision would round large integers"
    );
    let operands = [b.cast(inputs[0], DType::F64)?, b.cast(inputs[1], DType::F64)?];
    let power = b.add(*operator, operands)?;
    Ok(vec![b.cast(power, base)?])
}

fn by_squaring(_: &Binary, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
    /// Only -1, 0 and 1 have higher powers that do not overflow, and for them the parity decides.
    const HIGHEST: i32 = 63;
    let [base, exponent] = types(b, inputs)?;
    ensure!(
        base == DType::I64 && exponent.is_integer(),
        Unsupported,
        "it is meant for powers of int64"
    );
    let (x, exponent) = (inputs[0], b.cast(inputs[1], DType::I64)?);
    let (mut power, mut rest, mut highest) = (b.scalar(1, x)?, exponent, HIGHEST);
    match b.fact(exponent).range().filter(|range| range.min >= 0.0 && range.max <= HIGHEST.into()) {
        Some(range) => highest = range.max as i32,
        None => {
            let is_negative = b.with_scalar(Binary::LESS, exponent, 0)?;
            let is_high = b.with_scalar(Binary::GREATER, exponent, HIGHEST)?;
            let is_outside = b.add(Binary::OR, [is_negative, is_high])?;
            let parity = b.with_scalar(Binary::MOD, exponent, 2)?;
            let stand_in = b.with_scalar(Binary::ADD, parity, 2)?;
            rest = b.add(Where, [is_outside, stand_in, exponent])?;
            // A negative power of any other number is a fraction.
            let magnitude = b.add(Unary::Abs, [x])?;
            let is_unit = b.with_scalar(Binary::EQUAL, magnitude, 1)?;
            let is_unit = b.cast(is_unit, base)?;
            power = b.add(Where, [is_negative, is_unit, power])?;
        }
    }
    let mut square = x;
    loop {
        let bit = b.with_scalar(Binary::MOD, rest, 2)?;
        let (is_set, product) = (b.cast(bit, DType::Bool)?, b.add(Binary::MUL, [power, square])?);
        power = b.add(Where, [is_set, product, power])?;
        highest /= 2;
        if highest == 0 {
            return Ok(vec![power]);
        }
        (rest, square) =
            (b.with_scalar(Binary::DIV, rest, 2)?, b.add(Binary::MUL, [square, square])?);
    }
}
