//! Comparisons and logic, spelled with one another.

use crate::operators::Arithmetic::{self, *};
use crate::operators::prelude::*;
use crate::operators::{Binary, Unary};

pub(super) fn expansions(function: Arithmetic) -> &'static [Expansion<Binary>] {
    match function {
        Xor => &[Expansion { name: "(a or b) and not (a and b)", build: either_but_not_both }],
        Equal => &[Expansion { name: "neither Less nor Greater", build: by_exclusion }],
        _ => &[
            Expansion { name: "a strict comparison or Equal", build: strict_or_equal },
            Expansion { name: "the opposite comparison, negated", build: by_exclusion },
        ],
    }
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
