//! Pow for opsets before 12, where both operands are floats of one type.

use super::binary::ONE_RANK;
use crate::operators::prelude::*;
use crate::operators::{Binary, Split, Where, compose};

pub(super) const WAYS: &[Expansion<Binary>] = &[
    Expansion { name: "a power of operands of one type", build: with_exponent_cast },
    Expansion { name: "a power in double precision", build: in_double_precision },
    Expansion { name: "repeated squaring", build: by_squaring },
    ONE_RANK,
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
        base.is_float() || exponent.is_float(),
        Unsupported,
        "double precision would round large integers"
    );
    ensure!(base != exponent, Unsupported, "the operands are of one type already");
    let operands = [b.cast(inputs[0], DType::F64)?, b.cast(inputs[1], DType::F64)?];
    let power = b.add(*operator, operands)?;
    Ok(vec![b.cast(power, base)?])
}

/// One step for each bit that the exponent can have, from the highest. It wraps as Mul does.
fn by_squaring(_: &Binary, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
    let ([base, exponent_type], x) = (types(b, inputs)?, inputs[0]);
    let Some((mut lowest, mut highest)) =
        exponent_type.integer_range().filter(|_| base.is_integer())
    else {
        return Err(fault!(Unsupported, "the operands are not integers"));
    };
    if let Some(range) = b.fact(inputs[1]).range().filter(|range| range.fits(DType::I32)) {
        (lowest, highest) = (range.min as i128, range.max as i128);
    }
    let width = highest.max(1).ilog2() as usize + 1;
    let places = b.constant(Tensor::vector((0..width).rev().map(|place| 1u64 << place).collect()));
    // A negative exponent wraps, which keeps its parity.
    let exponent = b.cast(inputs[1], DType::U64)?;
    let [column, exponent] =
        [compose::unsqueeze(b, x, &[-1])?, compose::unsqueeze(b, exponent, &[-1])?];
    let shifted = b.add(Binary::DIV, [exponent, places])?;
    let bits = b.with_scalar(Binary::MOD, shifted, 2)?;
    let (is_set, one) = (b.cast(bits, DType::Bool)?, b.scalar(1, x)?);
    let factors = b.add(Where, [is_set, column, one])?;
    let factors = b.add_all(Split::new(-1, width), [factors])?;
    let mut power = factors[0];
    for &factor in &factors[1..] {
        let square = b.add(Binary::MUL, [power, power])?;
        power = b.add(Binary::MUL, [square, factor])?;
    }
    let power = compose::squeeze(b, power, -1)?;
    if lowest >= 0 {
        return Ok(vec![power]);
    }
    // A negative power of any number but 1 and -1 is a fraction.
    let (above, below) =
        (b.with_scalar(Binary::GREATER, x, 1)?, b.with_scalar(Binary::LESS, x, -1)?);
    let zero = b.scalar(0, x)?;
    let reasons = [b.with_scalar(Binary::LESS, inputs[1], 0)?, b.add(Binary::OR, [above, below])?];
    let is_fraction = b.add(Binary::AND, reasons)?;
    b.add_all(Where, [is_fraction, zero, power])
}
