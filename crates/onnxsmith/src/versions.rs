//! Sets the opset and the IR version of a result, and reports why they change.

use onnxsmith_graph::{BodyId, Model, Origin, quote_name};
use onnxsmith_ops::Facts;
use onnxsmith_rewrite::{Diagnostic, FixKind, Goal, Profile};

use crate::DType;

const NEWEST_IR_VERSION: i64 = 14;

/// From this IR version, a weight need not be an input, and one that is can be overridden.
pub(crate) const IR_WITH_CONSTANT_WEIGHTS: i64 = 4;

/// The IR version of the release of onnx that brought an opset.
fn ir_version_for(opset: i64) -> i64 {
    const FIRST_OPSETS: [i64; 10] = [10, 11, 12, 15, 19, 21, 23, 24, 25, 28];
    IR_WITH_CONSTANT_WEIGHTS + FIRST_OPSETS.iter().filter(|&&first| first <= opset).count() as i64
}

/// The IR version that brought an element type.
fn ir_version_of(dtype: DType) -> i64 {
    use DType::*;
    match dtype {
        F8E4M3Fn | F8E4M3Fnuz | F8E5M2 | F8E5M2Fnuz => 9,
        U4 | I4 => 10,
        F4E2M1 => 11,
        F8E8M0 => 12,
        U2 | I2 => 13,
        F6E2M3 | F6E3M2 => 14,
        _ => IR_WITH_CONSTANT_WEIGHTS,
    }
}

/// Who reads the model, and the newest IR version that they know.
fn ir_limit(profile: Option<&Profile>) -> (&str, i64) {
    let limit =
        profile.and_then(|profile| Some((profile.name.as_str(), profile.newest_ir_version?)));
    limit.unwrap_or(("ONNX", NEWEST_IR_VERSION))
}

/// What the target has against the model's opset.
pub(crate) fn check_opset(model: &Model, goal: &Goal) -> Option<Diagnostic> {
    let opset = model.opset()?;
    let profile = goal.profile.filter(|profile| !profile.opsets().contains(&opset))?;
    let (oldest, newest) = profile.opsets().into_inner();
    let message = format!(
        "{} takes opsets {oldest} to {newest}, and the model has opset {opset}",
        profile.name
    );
    let fix = format!("converted to opset {}", goal.opset);
    Some(Diagnostic::error("unsupported-opset", message).fixed(FixKind::Exact, fix))
}

/// What is wrong with the model's IR version, for ONNX or for the target.
pub(crate) fn check_ir_version(model: &Model, profile: Option<&Profile>) -> Option<Diagnostic> {
    let (graph, (reader, newest)) = (&model.graph, ir_limit(profile));
    let message = match model.ir_version {
        Some(version) if version > newest => {
            format!("{reader} has IR versions up to {newest}, and the model has {version}")
        }
        Some(IR_WITH_CONSTANT_WEIGHTS..) => return None,
        Some(3) => {
            let weight = graph
                .initializers(BodyId::MAIN)
                .find(|&weight| graph[weight].origin != Origin::Input)?;
            format!(
                "at IR version 3 every weight must be an input too, and {} is not",
                quote_name(&graph[weight].name)
            )
        }
        _ => "the model has no usable IR version".to_owned(),
    };
    Some(
        Diagnostic::error("unsupported-ir-version", message)
            .fixed(FixKind::Exact, "set the IR version that goes with the opset"),
    )
}

/// Stamps a model with the goal's opset. Its IR version stays if it can.
pub(crate) fn stamp(model: &mut Model, goal: &Goal, facts: &Facts) -> Option<Diagnostic> {
    let (reader, newest) = ir_limit(goal.profile);
    let is_converted = model.opset().is_some_and(|old| old != goal.opset);
    let kept = model.ir_version.filter(|version| !is_converted && (3..=newest).contains(version));
    let newest_type = model
        .graph
        .values()
        .filter_map(|value| facts[value].dtype)
        .max_by_key(|&dtype| ir_version_of(dtype));

    let oldest = newest_type.map_or(IR_WITH_CONSTANT_WEIGHTS, ir_version_of);
    model.ir_version = Some(kept.unwrap_or(ir_version_for(goal.opset)).max(oldest));
    if is_converted {
        model.set_opset(goal.opset);
    }
    let dtype = newest_type.filter(|_| oldest > newest)?;
    let message =
        format!("{reader} has IR versions up to {newest}, and {dtype} tensors need {oldest}");
    Some(Diagnostic::error("unsupported-ir-version", message))
}
