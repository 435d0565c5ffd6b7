use onnxsmith_graph::{BodyId, quote_name};

use crate::{Finding, Rule, Scope, Site};

pub(super) static RULE: Rule = Rule {
    name: "unused-input",
    scope: Scope::Profile,
    manual: "\
No output depends on the values of an input, and the toolchain fails on such a model. The diagnostic
points at the last node.

There is no fix that keeps the model's interface. Export it without that input.",
    elsewhere: &[("Horizon", "does not match input type num")],
    find,
};

fn find(site: &Site) -> Option<Finding> {
    let graph = site.graph;
    (graph.body_of(site.id) == BodyId::MAIN && graph.next_node(site.id).is_none()).then_some(())?;
    let unused = graph.required_inputs().filter(|port| graph[port.value].uses.is_empty());
    let names: Vec<_> = unused.map(|port| quote_name(&graph[port.value].name)).collect();
    let (noun, pronoun) = match names.len() {
        0 => return None,
        1 => ("input", "it"),
        _ => ("inputs", "them"),
    };
    let (target, names) = (site.goal.name(), names.join(", "));
    let message = format!("{target} fails on the {noun} {names}, whose values are not used");
    Some(
        Finding::error(message)
            .unseen_elsewhere()
            .note(format!("export the model without {pronoun}")),
    )
}
