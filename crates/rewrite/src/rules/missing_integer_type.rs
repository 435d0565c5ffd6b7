use onnxsmith_ops::{Contents, Fact, Interval, widen};
use onnxsmith_tensor::DType;

use crate::retype::{can_be_written, operands_of_type, retype};
use crate::{Finding, FixKind, Rule, Scope, Site};

pub(super) static RULE: Rule = Rule {
    name: "missing-integer-type",
    scope: Scope::Always,
    manual: "\
The target lacks this operator for its integer type, and takes no other spelling of it.

The node computes in another integer type, or else in float if it only moves, compares, adds or
multiplies. That is exact where the ranges of its operands and results are known to fit. Otherwise it
assumes that they do, and it is refused if a constant does not.",
    elsewhere: &[],
    find,
};

fn find(site: &Site) -> Option<Finding> {
    let (call, refusal) = (site.valid_call()?, site.refusal()?);
    let is_wide = |dtype: &DType| matches!(dtype, DType::I32 | DType::I64);
    // The data comes first, or after a condition.
    let data = usize::from(site.node.is("Where"));
    let from = site.input(data)?.dtype.filter(is_wide)?;
    if can_be_written(site) {
        return None;
    }
    let takes_floats = widen::is_exact_on_floats(&site.node.op_type);
    let moved = call.operator.moves();
    let serves = |&to: &DType| to != from && (to != DType::F32 || takes_floats);
    [DType::I32, DType::I64, DType::F32].into_iter().filter(serves).find_map(|to| {
        let mut positions = operands_of_type(site, from, to);
        // Indices and bounds keep their type.
        positions.retain(|index| moved.is_empty() || moved.contains(index));
        positions.contains(&data).then_some(())?;
        let operands = positions.iter().filter_map(|&index| Some(&site.facts[call.value(index)?]));
        let results = site.reading.outputs.iter().take(1).filter(|fact| fact.dtype == Some(from));
        let fits: Vec<_> = operands.chain(results).map(|fact| fits(fact, to)).collect();
        (!fits.contains(&Some(false))).then_some(())?;
        // A cast from float may have dropped a fraction.
        let edit = retype(site, &positions, to, to == DType::I32).ok()?;
        let finding = Finding::of(&refusal);
        Some(if fits.contains(&None) {
            let bits = if to == DType::F32 { 24 } else { 31 };
            let assumption = format!("its integers stay below 2^{bits}, so it computes in {to}");
            finding.patch(FixKind::Assumed, assumption, Ok(edit))
        } else {
            finding.patch(FixKind::Exact, format!("computed in {to}"), Ok(edit))
        })
    })
}

/// Whether a type holds the elements, if that is known.
pub(super) fn fits(fact: &Fact, dtype: DType) -> Option<bool> {
    match &fact.contents {
        Contents::Constant(tensor) => {
            Some(Interval::of(tensor).is_none_or(|range| widen::holds(dtype, range)))
        }
        _ if dtype == DType::I64 => Some(true),
        _ => fact.range().is_some_and(|range| widen::holds(dtype, range)).then_some(true),
    }
}
