use onnxsmith_graph::TensorType;
use onnxsmith_ops::{FaultKind, Place};
use onnxsmith_rewrite::{Finding, FixKind, Rule, Scope, Site};

use super::types::holds;
use crate::outputs::differ_in_width_only;

pub(super) static RULE: Rule = Rule {
    name: "loop-state-type",
    scope: Scope::Always,
    manual: "\
An operand of a Loop or a Scan has another element type than its subgraph declares, and the subgraph
does not work with it. If it does, the declaration is stale, which is a `wrong-annotation`.

The fix is assumed: the operand is cast to the declared type, if that differs only in width or holds the
constant.",
    elsewhere: &[],
    find,
};

fn find(site: &Site) -> Option<Finding> {
    let Site { graph, facts, node, .. } = site;
    let first = match node.op_type.as_str() {
        "Loop" => 2,
        "Scan" if node.opset >= Some(9) => 0,
        _ => return None,
    };
    let body = node.bodies().next()?;
    let (index, from, to) = (first..node.inputs.len()).find_map(|index| {
        let declared =
            graph[body].inputs.get(index)?.annotation.tensor_type().and_then(TensorType::dtype)?;
        let (given, from) = site.input(index).and_then(|given| Some((given, given.dtype?)))?;
        let is_castable = differ_in_width_only(from, declared)
            || given.tensor().is_some_and(|it| holds(it, declared));
        (from != declared && is_castable).then_some((index, from, declared))
    })?;
    let is_mistyped =
        |node| facts.read(&graph[node]).fault.is_some_and(|it| it.kind == FaultKind::Type);
    if site.invalidity().is_none() && !graph.nodes_within(body).into_iter().any(is_mistyped) {
        return None;
    }
    let edit = site.amend(|b, node| {
        node.inputs[index] = node.inputs[index].map(|operand| b.cast(operand, to)).transpose()?;
        Ok(())
    });
    let message = format!("the subgraph of this {} takes {to}, and is given {from}", node.op_type);
    let finding = Finding::error(message).label(Place::Input(index), "");
    Some(finding.patch(FixKind::Assumed, "the declaration holds, so the operand is cast", edit))
}
