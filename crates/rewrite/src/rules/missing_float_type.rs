use onnxsmith_ops::Fact;
use onnxsmith_tensor::DType;

use crate::retype::{can_be_written, operands_of_type, retype};
use crate::{Finding, FixKind, Rule, Scope, Site};

pub(super) static RULE: Rule = Rule {
    name: "missing-float-type",
    scope: Scope::Always,
    manual: "\
The target does not compute in float16, bfloat16 or double, or not with this operator.

The node computes in float, and the model's inputs and outputs keep their types. For the two narrow types
that is exact, up to rounding. For double it assumes that 24 bits of precision are enough, and it is
refused if a constant is too large or too small for float.",
    elsewhere: &[],
    find,
};

/// A last bit of an operand can change their results by much.
const STEPS: &[&str] = &["Ceil", "Floor", "Mod", "Round", "Sign"];

fn find(site: &Site) -> Option<Finding> {
    let (call, refusal) = (site.valid_call()?, site.refusal()?);
    let (from, positions) = [DType::F16, DType::BF16, DType::F64]
        .map(|from| (from, operands_of_type(site, from, DType::F32)))
        .into_iter()
        .find(|(_, positions)| !positions.is_empty())?;
    let sample = Fact::new(from, None);
    let lacks_type = !site.goal.takes("Add", [&sample, &sample]);
    if !lacks_type && can_be_written(site) {
        return None;
    }
    let finding = Finding::of(&refusal);
    if from == DType::F64 {
        let is_lost =
            |&index: &usize| call.value(index).is_some_and(|x| leaves_float(&site.facts[x]));
        if positions.iter().any(is_lost) {
            return Some(finding.note("cannot be mended: a constant is beyond the range of float"));
        }
        let edit = retype(site, &positions, DType::F32, true).ok()?;
        return Some(finding.patch(
            FixKind::Assumed,
            "float is precise enough in place of double",
            Ok(edit),
        ));
    }
    let is_smooth = !STEPS.contains(&site.node.op_type.as_str())
        && site.reading.outputs.iter().all(|output| output.dtype == Some(from));
    let edit = retype(site, &positions, DType::F32, is_smooth).ok()?;
    Some(finding.patch(FixKind::Exact, "computed in float", Ok(edit)))
}

fn leaves_float(fact: &Fact) -> bool {
    let numbers = fact.tensor().and_then(|tensor| tensor.to_vec::<f64>().ok()).unwrap_or_default();
    // A tiny number among ordinary ones is lost to rounding anyway.
    let largest = numbers.into_iter().map(f64::abs).filter(|x| x.is_finite()).fold(0.0, f64::max);
    largest != 0.0 && !(largest as f32).is_normal()
}
