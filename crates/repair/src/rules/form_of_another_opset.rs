use onnxsmith_graph::{TensorType, Use, is_default_domain};
use onnxsmith_ops::{FaultKind, Reading, Signature, Standing};
use onnxsmith_rewrite::{Edit, Finding, FixKind, Rule, Scope, Site};

use super::types::groups;
use crate::meaning::{OLDEST_LIKELY_OPSET, is_same, read_at};

pub(super) static RULE: Rule = Rule {
    name: "form-of-another-opset",
    scope: Scope::Always,
    manual: "\
The node is invalid at the model's opset, and valid at another: it has an attribute that became an
input (`axes`, `pads`, `min`, `k`), an input, attribute or element type that came later, or is of an
operator that did. This happens when a tool changes the opset stamp and not the nodes, or when nodes
are added by hand.

The fix is assumed. Every version of the operator is tried, those before opset 7 only if no later one
fits. If all that fit mean the same, the node is read so, and written in the form of the model's
opset. Where that opset cannot hold it and no other is asked for, the model moves to one that can.
If the versions that fit differ in meaning, there is no fix.",
    elsewhere: &[],
    find,
};

fn find(site: &Site) -> Option<Finding> {
    let Site { graph, facts, node, .. } = site;
    let fault = site.invalidity().filter(|_| is_default_domain(&node.domain))?;
    let (stamp, own) = (node.opset?, Signature::of(node).ok().map(|signature| signature.since));
    // The other versions are tried without their subgraphs, so a fault of those says nothing.
    if node.bodies().next().is_some() && facts.read(node).fault.is_none() {
        return None;
    }
    let is_misshapen = matches!(fault.kind, FaultKind::Form | FaultKind::UnknownOperator);
    // A cast mends mixed operands without leaving the opset.
    if fault.kind == FaultKind::Type && groups(site).iter().any(|group| group.is_mixed()) {
        return None;
    }
    let fits = |(opset, reading): &(i64, Reading)| match (fault.kind, &reading.fault) {
        (FaultKind::Type, None) => *opset > stamp && is_same(graph, facts, node, stamp, *opset),
        (FaultKind::Operands, None) => {
            *opset >= OLDEST_LIKELY_OPSET && reading.outputs.iter().all(|y| y.shape.is_some())
        }
        (_, None) => true,
        (_, Some(other)) => is_misshapen && (other.kind == FaultKind::Type || !other.is_invalid()),
    };
    let mut versions: Vec<_> = Signature::history(&node.domain, &node.op_type)
        .iter()
        .filter(|version| version.standing != Standing::Unofficial && Some(version.since) != own)
        .map(|version| last_opset(site, version.since).min(stamp.max(version.since)))
        .map(|opset| (opset, read_at(facts, node, opset)))
        .filter(fits)
        .collect();
    prefer(&mut versions, |(opset, _)| *opset >= OLDEST_LIKELY_OPSET);
    prefer(&mut versions, |(_, reading)| reading.fault.is_none());
    prefer(&mut versions, |(_, reading)| has_declared_types(site, reading));

    let opsets = || versions.iter().map(|(opset, _)| *opset);
    let nearest = opsets().min_by_key(|opset| opset.abs_diff(stamp))?;
    let finding = Finding::of(fault);
    if may_not_mean_training(site, nearest) {
        let note =
            format!("at opset {nearest} this form means training, which may not be intended");
        return Some(finding.note(note).note("export the model in evaluation mode"));
    }
    Some(match opsets().find(|&other| !is_same(graph, facts, node, nearest, other)) {
        Some(other) => finding
            .note(format!("the node fits opsets {nearest} and {other}, which differ in meaning"))
            .note("if the whole model is of one of them, give it with --assume-opset"),
        None => finding.patch(
            FixKind::Assumed,
            format!("the node is read as at opset {nearest}, where it is valid"),
            Ok(Edit::Restate { opset: nearest, attributes: node.attributes.clone() }),
        ),
    })
}

/// Old exporters wrote `is_test = 0` and unused statistics whatever the mode.
fn may_not_mean_training(site: &Site, opset: i64) -> bool {
    let Site { graph, node, .. } = site;
    let statistics = || node.outputs.iter().skip(1).flatten();
    let has_idle_statistics =
        statistics().next().is_some() && statistics().all(|&it| graph[it].uses.is_empty());
    let asks_for_training = node.attribute("training_mode").is_some();
    node.attribute("is_test").is_some() && opset < OLDEST_LIKELY_OPSET
        || node.is("BatchNormalization") && has_idle_statistics && !asks_for_training
}

/// The last opset at which the version that came with `since` is in force.
fn last_opset(site: &Site, since: i64) -> i64 {
    let history = Signature::history(&site.node.domain, &site.node.op_type);
    history.iter().find(|next| next.since > since).map_or(i64::MAX, |next| next.since - 1)
}

/// Keeps only the items that pass, if any do.
fn prefer<T>(items: &mut Vec<T>, passes: impl Fn(&T) -> bool) {
    if items.iter().any(&passes) {
        items.retain(passes);
    }
}

fn has_declared_types(site: &Site, reading: &Reading) -> bool {
    site.node.outputs.iter().zip(&reading.outputs).all(|(output, fact)| {
        output.iter().flat_map(|&output| &site.graph[output].uses).all(|used| {
            let Use::Output(body, index) = *used else { return true };
            let declared = site.graph[body].outputs[index].annotation.tensor_type();
            declared.and_then(TensorType::dtype).zip(fact.dtype).is_none_or(|(a, b)| a == b)
        })
    })
}
