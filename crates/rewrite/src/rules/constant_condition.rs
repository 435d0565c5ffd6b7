use onnxsmith_graph::{BodyId, Node};
use onnxsmith_ops::operators::If;
use onnxsmith_ops::{Fault, FaultKind, Place};

use crate::{Edit, Finding, FixKind, Rule, Scope, Site};

pub(super) static RULE: Rule = Rule {
    name: "constant-condition",
    scope: Scope::Always,
    manual: "\
An If always takes the same branch, as when PyTorch guards a Squeeze by the size of an axis that is
fixed. Toolchains without control flow refuse it. If the other branch does not fit the shapes,
ONNX's checker and ONNX Runtime refuse it too.

The fix is exact: the branch that runs takes the place of the If. It is made for a target, for another
opset, and where the other branch is faulty.",
    elsewhere: &[],
    find,
};

fn find(site: &Site) -> Option<Finding> {
    let call = site.valid_call()?;
    let (taken, other) = call.get::<If>()?.decided(site.input(0)?)?;
    let edit = Edit::Hoist(taken);
    let faulty = faulty_nodes(site, other);
    if !faulty.is_empty() {
        let is_harmless = faulty.iter().all(|(node, fault)| shows_only_in_a_run(node, fault));
        let severity = if is_harmless { Finding::warning } else { Finding::error };
        let finding = severity("the branch of this If that never runs is faulty");
        let description = "kept only the branch that runs";
        return Some(finding.label(Place::Input(0), "is constant").patch(
            FixKind::Exact,
            description,
            Ok(edit),
        ));
    }
    let is_wanted = site.goal.profile.is_some() || site.node.opset != Some(site.goal.opset);
    is_wanted.then(|| Finding::tidy(edit))
}

fn faulty_nodes<'a>(site: &'a Site, body: BodyId) -> Vec<(&'a Node, Fault)> {
    let nodes = site.graph.nodes(body).map(|node| &site.graph[node]);
    let fault_of = |node| site.facts.read(node).fault.filter(Fault::is_invalid);
    nodes.filter_map(|node| Some((node, fault_of(node)?))).collect()
}

/// Checkers compare neither indices nor a number of parts with the size of an axis.
fn shows_only_in_a_run(node: &Node, fault: &Fault) -> bool {
    let has_indices = ["Gather", "Scatter"].iter().any(|name| node.op_type.starts_with(name));
    fault.kind == FaultKind::Operands && (has_indices || node.attribute("num_outputs").is_some())
}
