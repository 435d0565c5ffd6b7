use onnxsmith_graph::BodyId;
use onnxsmith_ops::Place;
use onnxsmith_ops::operators::If;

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
    if has_fault(site, other) {
        let finding = Finding::error("the branch of this If that never runs is faulty");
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

fn has_fault(site: &Site, body: BodyId) -> bool {
    let mut faults =
        site.graph.nodes(body).filter_map(|node| site.facts.read(&site.graph[node]).fault);
    faults.any(|fault| fault.is_invalid())
}
