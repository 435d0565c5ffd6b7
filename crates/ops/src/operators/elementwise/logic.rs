//! Comparisons and logic, spelled with one another.

use super::binary::{ONE_RANK, ONE_SHAPE};
use crate::operators::Arithmetic::{self, *};
use crate::operators::prelude::*;
use crate::operators::{Binary, Unary};

const SWAPPED: Expansion<Binary> =
    Expansion { name: "the mirrored comparison of swapped operands", build: swapped };
const COUNTED: Expansion<Binary> =
    Expansion { name: "a count of the true operands, in float", build: counted };

pub(super) fn expansions(function: Arithmetic) -> &'static [Expansion<Binary>] {
    match function {
        And | Or => &[COUNTED],
        Xor => {
            &[Expansion { name: "(a or b) and not (a and b)", build: either_but_not_both }, COUNTED]
        }
        Equal => &[
            Expansion { name: "neither Less nor Greater", build: by_exclusion },
            Expansion { name: "both at most and at least", build: at_most_and_at_least },
            Expansion { name: "Not(Xor(a, b))", build: not_different },
            ONE_RANK,
        ],
        Less | Greater => &[SWAPPED, ONE_RANK, ONE_SHAPE],
        _ => &[
            Expansion { name: "a strict comparison or Equal", build: strict_or_equal },
            Expansion { name: "the opposite comparison, negated", build: by_exclusion },
            ONE_RANK,
            ONE_SHAPE,
        ],
    }
}

fn swapped(operator: &Binary, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
    let [first, second] = operator.aligned(b, inputs)?;
    let mirrored = if operator.function == Less { Binary::GREATER } else { Binary::LESS };
    b.add_all(mirrored, [second, first])
}

fn counted(operator: &Binary, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
    let [first, second] = operator.aligned(b, inputs)?;
    let terms = [b.cast(first, DType::F32)?, b.cast(second, DType::F32)?];
    let count = b.add(Binary::ADD, terms)?;
    let (comparison, number) = match operator.function {
        And => (Binary::GREATER, 1),
        Or => (Binary::GREATER, 0),
        _ => (Binary::EQUAL, 1),
    };
    Ok(vec![b.with_scalar(comparison, count, number)?])
}

fn at_most_and_at_least(
    operator: &Binary,
    b: &mut Builder,
    inputs: &Operands<ValueId>,
) -> Result<Vec<ValueId>> {
    let [first, second] = operator.aligned(b, inputs)?;
    let at_least = b.add(Binary::GREATER_OR_EQUAL, [first, second])?;
    if first == second {
        return Ok(vec![at_least]);
    }
    let at_most = b.add(Binary::GREATER_OR_EQUAL, [second, first])?;
    b.add_all(Binary::AND, [at_least, at_most])
}

fn not_different(
    operator: &Binary,
    b: &mut Builder,
    inputs: &Operands<ValueId>,
) -> Result<Vec<ValueId>> {
    ensure!(b.fact(inputs[0]).dtype == Some(DType::Bool), Unsupported, "they are no booleans");
    let different = b.add(Binary { function: Xor, ..*operator }, inputs)?;
    b.add_all(Unary::Not, [different])
}

fn strict_or_equal(
    operator: &Binary,
    b: &mut Builder,
    inputs: &Operands<ValueId>,
) -> Result<Vec<ValueId>> {
    let strict = if operator.function == LessOrEqual { Binary::LESS } else { Binary::GREATER };
    let (strict, equal) = (b.add(strict, inputs)?, b.add(Binary::EQUAL, inputs)?);
    b.add_all(Binary::OR, [strict, equal])
}

/// The comparison holds unless a strict one contradicts it, or an operand is NaN.
fn by_exclusion(
    operator: &Binary,
    b: &mut Builder,
    inputs: &Operands<ValueId>,
) -> Result<Vec<ValueId>> {
    let operands = operator.aligned(b, inputs)?;
    let mut fails = b.add(
        if operator.function == LessOrEqual { Binary::GREATER } else { Binary::LESS },
        operands,
    )?;
    let mut other_reasons = Vec::new();
    if operator.function == Equal {
        other_reasons.push(b.add(Binary::GREATER, operands)?);
    }
    for operand in operands {
        let fact = b.fact(operand);
        if fact.known_dtype()?.is_float() && fact.scalar().is_none_or(f64::is_nan) {
            other_reasons.push(b.add(Unary::IsNaN, [operand])?);
        }
    }
    for reason in other_reasons {
        fails = b.add(Binary::OR, [fails, reason])?;
    }
    b.add_all(Unary::Not, [fails])
}

fn either_but_not_both(
    operator: &Binary,
    b: &mut Builder,
    inputs: &Operands<ValueId>,
) -> Result<Vec<ValueId>> {
    let operands = operator.aligned(b, inputs)?;
    let (either, both) = (b.add(Binary::OR, operands)?, b.add(Binary::AND, operands)?);
    let not_both = b.add(Unary::Not, [both])?;
    b.add_all(Binary::AND, [either, not_both])
}
