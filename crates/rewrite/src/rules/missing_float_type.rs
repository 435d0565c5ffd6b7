use onnxsmith_graph::Origin;
use onnxsmith_ops::operators::Cast;
use onnxsmith_ops::{Fact, Fault};
use onnxsmith_tensor::DType;

use crate::retype::{can_be_written, operands_of_type, retype, source_of_cast};
use crate::{Finding, FixKind, Rule, Scope, Site};

pub(super) static RULE: Rule = Rule {
    name: "missing-float-type",
    scope: Scope::Always,
    manual: "\
The target does not compute in float16, bfloat16 or double, or not with this operator.

The node computes in float, and the model's inputs and outputs keep their types. For the two narrow types
that is exact, up to rounding. For double it assumes that 24 bits of precision are enough, and it is
refused if a constant is too large or too small for float. If the target cannot even cast to half
precision, a Cast there and back goes, on the assumption that its rounding is not wanted.",
    elsewhere: &[],
    find,
};

/// A last bit of an operand can change their results by much.
const STEPS: &[&str] = &["Ceil", "Floor", "Mod", "Round", "Sign"];

fn find(site: &Site) -> Option<Finding> {
    let (call, refusal) = (site.valid_call()?, site.refusal()?);
    if let Some(finding) = skip_rounding(site, &refusal) {
        return Some(finding);
    }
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

    let rounded = retype(site, &positions, DType::F32, is_smooth);
    let is_port =
        |&index: &usize| call.value(index).is_some_and(|x| site.graph[x].origin == Origin::Input);
    match rounded {
        Ok(edit) => Some(finding.patch(FixKind::Exact, "computed in float", Ok(edit))),
        Err(_) if positions.iter().any(is_port) && !site.goal.takes("Cast", [&sample]) => Some(
            finding.note("to make the model's inputs and outputs float, run `fix --dtype fp32 --convert-io` first"),
        ),
        Err(_) => None,
    }
}

/// A Cast from half precision reads the float from which that was made.
fn skip_rounding(site: &Site, refusal: &Fault) -> Option<Finding> {
    let call = site.valid_call()?;
    let (cast, half) = (call.get::<Cast>()?, call.value(0)?);
    matches!(site.facts[half].dtype?, DType::F16 | DType::BF16).then_some(())?;
    let source = source_of_cast(site, half, DType::F32).filter(|_| cast.to.is_float())?;
    let edit = site.replace(|b| Ok(vec![b.cast(source, cast.to)?]));
    let assumption = "the value need not be rounded to half precision";
    Some(Finding::of(refusal).patch(FixKind::Assumed, assumption, edit))
}

fn leaves_float(fact: &Fact) -> bool {
    let numbers = fact.tensor().and_then(|tensor| tensor.to_vec::<f64>().ok()).unwrap_or_default();
    // A tiny number among ordinary ones is lost to rounding anyway.
    let largest = numbers.into_iter().map(f64::abs).filter(|x| x.is_finite()).fold(0.0, f64::max);
    largest != 0.0 && !(largest as f32).is_normal()
}
