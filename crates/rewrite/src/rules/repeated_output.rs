use onnxsmith_graph::{BodyId, NodeId, Use, ValueId};
use onnxsmith_ops::operators::{Binary, Variadic};
use onnxsmith_tensor::DType;

use crate::{Finding, FixKind, Rule, Scope, Site};

pub(super) static RULE: Rule = Rule {
    name: "repeated-output",
    scope: Scope::Profile,
    manual: "\
The model gives one tensor under two names. The toolchain removes the Identity between them, and then
fails or loses an output.

The fix is exact: the copy becomes `Max(x, x)`, or `And(x, x)` for booleans.",
    elsewhere: &[("Horizon", "already exists in graph outputs")],
    find,
};

/// They only copy a tensor if it keeps its type and shape.
const COPIERS: &[&str] = &["Cast", "Expand", "Flatten", "Identity", "Reshape"];

fn find(site: &Site) -> Option<Finding> {
    let (call, node) = (site.valid_call()?, site.node);
    let x = call.value(0)?;
    let may_copy = node.is_any(COPIERS) || node.is("Concat") && node.inputs.len() == 1;
    (may_copy && site.reading.outputs[0].alike() == site.facts[x].alike()).then_some(())?;
    let is_given = |value: ValueId| {
        site.graph[value].uses.iter().any(|used| matches!(used, Use::Output(BodyId::MAIN, _)))
    };
    let is_another_copy = |reader: NodeId| {
        let node = &site.graph[reader];
        reader != site.id && node.is("Identity") && node.output(0).is_some_and(is_given)
    };
    let is_repeated = is_given(x) || site.graph.consumers(x).any(is_another_copy);
    let dtype = site.facts[x].dtype.filter(|_| site.facts[x].tensor().is_none())?;
    (is_repeated && is_given(site.node.output(0)?)).then_some(())?;
    let edit = site.replace(|b| match dtype {
        DType::Bool => b.add_all(Binary::AND, [x, x]),
        _ => b.add_all(Variadic::MAX, [x, x]),
    });
    let message = format!("{} does not give one tensor as two outputs", site.goal.name());
    Some(Finding::error(message).patch(FixKind::Exact, "the copy is computed", edit))
}
