//! BitwiseAnd, BitwiseOr and BitwiseXor by arithmetic, for opsets before 18.

use crate::operators::prelude::*;
use crate::operators::{Arithmetic, Binary, BitShift, MatMul, compose};

pub(super) const WAYS: &[Expansion<Binary>] = &[
    Expansion { name: "a Mod by a power of two", build: as_remainder },
    Expansion { name: "arithmetic on single bits", build: bit_by_bit },
];

fn as_remainder(
    operator: &Binary,
    b: &mut Builder,
    inputs: &Operands<ValueId>,
) -> Result<Vec<ValueId>> {
    let modulus = |mask: &Fact| {
        let mask = mask.tensor().filter(|mask| mask.len() == 1)?;
        let (modulus, (_, highest)) =
            (walk::wide_integers(mask).ok()?[0] + 1, mask.dtype().integer_range()?);
        let is_usable = modulus > 0 && modulus.count_ones() == 1 && modulus <= highest;
        walk::wrapped(mask.shape(), [modulus], mask.dtype()).ok().filter(|_| is_usable)
    };
    let found = [(0, 1), (1, 0)]
        .into_iter()
        .find_map(|(x, mask)| Some((inputs[x], modulus(b.fact(inputs[mask]))?)));
    let Some((x, modulus)) = found.filter(|_| operator.function == Arithmetic::BitwiseAnd) else {
        return Err(fault!(Unsupported, "it does not just keep the lowest bits"));
    };
    let modulus = b.constant(modulus);
    b.add_all(Binary::MOD, [x, modulus])
}

/// Spreads the bits of each element along a new last axis.
fn bit_by_bit(
    operator: &Binary,
    b: &mut Builder,
    inputs: &Operands<ValueId>,
) -> Result<Vec<ValueId>> {
    let dtype = b.fact(inputs[0]).known_dtype()?;
    let width = dtype.bits().ok_or_else(|| walk::unsupported(dtype))?;
    let wide = if width > 32 { DType::U64 } else { DType::U32 };
    let places = b.constant(Tensor::vector((0..width as u64).collect()).cast(wide)?);
    let mut shifted = |x: ValueId| {
        let x = b.cast(x, wide)?;
        let x = compose::unsqueeze(b, x, &[-1])?;
        b.add(BitShift::RIGHT, [x, places])
    };
    let operands = [shifted(inputs[0])?, shifted(inputs[1])?];
    // The lowest bit of a sum or a product depends on the lowest bits of its terms alone.
    let combined = match operator.function {
        Arithmetic::BitwiseAnd => b.add(Binary::MUL, operands)?,
        Arithmetic::BitwiseXor => b.add(Binary::ADD, operands)?,
        _ => {
            let terms = [b.add(Binary::MUL, operands)?, b.add(Binary::ADD, operands)?];
            b.add(Binary::ADD, terms)?
        }
    };
    let bits = b.with_scalar(Binary::MOD, combined, 2)?;
    let weights = (0..width).map(|place| 1 << place);
    let weights = b.constant(walk::wrapped(&[width, 1], weights, wide)?);
    let column = b.add(MatMul, [bits, weights])?;
    let result = compose::squeeze(b, column, -1)?;
    Ok(vec![b.cast(result, dtype)?])
}
