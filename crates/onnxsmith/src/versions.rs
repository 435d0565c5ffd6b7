//! Sets the opset and the IR version of a result, and reports why they change.

use std::collections::HashSet;

use onnxsmith_graph::{BodyId, Graph, Model, Origin, is_default_domain, quote_name};
use onnxsmith_ops::{Facts, OLDEST_WRITTEN_OPSET, Signature};
use onnxsmith_repair::annotations::declared_types;
use onnxsmith_rewrite::{Diagnostic, FixKind, Goal, Profile};

use crate::DType;

pub(crate) const UNRUNNABLE_OPSET: &str = "unrunnable-opset";

const NEWEST_IR_VERSION: i64 = 14;

/// From this IR version, a weight need not be an input, and one that is can be overridden.
pub(crate) const IR_WITH_CONSTANT_WEIGHTS: i64 = 4;

/// The IR version of the release of onnx that brought an opset.
fn ir_version_for(opset: i64) -> i64 {
    const FIRST_OPSETS: [i64; 10] = [10, 11, 12, 15, 19, 21, 23, 24, 25, 28];
    IR_WITH_CONSTANT_WEIGHTS + FIRST_OPSETS.iter().filter(|&&first| first <= opset).count() as i64
}

/// The opset to prefer for a model that does not say: the first one that came with its IR version.
pub(crate) fn usual_opset(model: &Model) -> i64 {
    const WIDELY_TAKEN: i64 = 17;
    match model.ir_version {
        Some(1 | 2) => 1,
        Some(version @ 3..=NEWEST_IR_VERSION) => (OLDEST_WRITTEN_OPSET..)
            .find(|&opset| ir_version_for(opset) >= version)
            .unwrap_or(WIDELY_TAKEN),
        _ => WIDELY_TAKEN,
    }
}

/// The opset nearest to the stamp that the current release of ONNX Runtime runs.
pub(crate) fn runnable_opset(stamp: i64) -> i64 {
    const NEWEST_RUNNABLE_OPSET: i64 = 28;
    stamp.clamp(OLDEST_WRITTEN_OPSET, NEWEST_RUNNABLE_OPSET)
}

/// The warning for a valid model whose opset is too new for ONNX Runtime, or whose nodes are too old.
pub(crate) fn check_age(graph: &Graph, stamp: i64) -> Option<Diagnostic> {
    if stamp >= OLDEST_WRITTEN_OPSET {
        let message = format!("ONNX Runtime does not load opset {stamp} yet");
        return (runnable_opset(stamp) < stamp)
            .then(|| Diagnostic::warning(UNRUNNABLE_OPSET, message));
    }
    let mut nodes = graph.nodes_within(BodyId::MAIN).into_iter().map(|node| &graph[node]);
    let node = nodes.find(|node| {
        let mut versions = Signature::history(&node.domain, &node.op_type).iter();
        is_default_domain(&node.domain)
            && versions.any(|version| (stamp + 1..=OLDEST_WRITTEN_OPSET).contains(&version.since))
    })?;
    let message = format!("current runtimes lack the {} of opset {stamp}", node.op_type);
    Some(Diagnostic::warning(UNRUNNABLE_OPSET, message))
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

/// The element types that the file declares or stores.
fn stated_types(graph: &Graph) -> Vec<DType> {
    let weights = graph.values().filter_map(|value| graph[value].initializer.as_ref());
    let attributes =
        graph.nodes_within(BodyId::MAIN).into_iter().flat_map(|node| &graph[node].attributes);
    let tensors = weights.chain(attributes.flat_map(|attribute| attribute.value.tensors()));
    let stored = tensors.filter_map(|stored| Some(stored.tensor().ok()?.dtype()));
    stored.chain(declared_types(graph)).collect()
}

/// What is wrong with the model's IR version, for ONNX or for the target.
pub(crate) fn check_ir_version(model: &Model, profile: Option<&Profile>) -> Option<Diagnostic> {
    let (graph, (reader, newest)) = (&model.graph, ir_limit(profile));
    let too_new = |version: i64| {
        let mut types = stated_types(graph).into_iter();
        types.find(|&dtype| {
            ir_version_of(dtype) > version.max(IR_WITH_CONSTANT_WEIGHTS)
                || dtype == DType::BF16 && version < IR_WITH_CONSTANT_WEIGHTS
        })
    };
    let message = match model.ir_version {
        Some(version) if version > newest => {
            format!("{reader} has IR versions up to {newest}, and the model has {version}")
        }
        Some(version @ 3..) if too_new(version).is_some() => {
            let dtype = too_new(version)?;
            format!(
                "{dtype} needs IR version {}, and the model has {version}",
                ir_version_of(dtype)
            )
        }
        Some(IR_WITH_CONSTANT_WEIGHTS..) => return None,
        Some(3) => {
            let mut weights =
                graph.all_bodies().into_iter().flat_map(|body| graph.initializers(body));
            let weight = weights.find(|&weight| graph[weight].origin != Origin::Input)?;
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
        .chain(stated_types(&model.graph))
        .max_by_key(|&dtype| ir_version_of(dtype));

    let oldest = newest_type.map_or(IR_WITH_CONSTANT_WEIGHTS, ir_version_of);
    model.ir_version = Some(kept.unwrap_or(ir_version_for(goal.opset)).max(oldest));
    let graph = &model.graph;
    // A repair may have put the first standard node into a model of other domains.
    let lacks_import = model.opset().is_none()
        && graph.nodes(BodyId::MAIN).any(|node| is_default_domain(&graph[node].domain));
    if is_converted || lacks_import {
        model.set_opset(goal.opset);
    }
    if goal.standard_only || goal.profile.is_some() {
        drop_idle_imports(model);
    }
    let dtype = newest_type.filter(|_| oldest > newest)?;
    let message =
        format!("{reader} has IR versions up to {newest}, and {dtype} tensors need {oldest}");
    Some(Diagnostic::error("unsupported-ir-version", message))
}

/// Some toolchains refuse a model for importing a domain, even if no node is of it.
fn drop_idle_imports(model: &mut Model) {
    let Model { graph, opsets, .. } = model;
    let nodes = graph.nodes_within(BodyId::MAIN);
    let used: HashSet<_> = nodes.into_iter().map(|node| &graph[node].domain).collect();
    if opsets.iter().any(|import| is_default_domain(&import.domain)) {
        opsets.retain(|import| is_default_domain(&import.domain) || used.contains(&import.domain));
    }
}
