//! Valid nodes on which runtimes disagree. Verification runs one reading only, so it cannot see this.

use onnxsmith_graph::{BodyId, Graph, NodeId};
use onnxsmith_ops::{Call, Facts};

use crate::Diagnostic;

pub(crate) fn dispute(call: &Call, facts: &Facts) -> Option<&'static str> {
    call.with_facts(|value| &facts[value], |inputs| call.operator.disputed(inputs))
}

/// A warning for each such node.
pub fn disputed_nodes(graph: &Graph, facts: &Facts) -> Vec<Diagnostic> {
    let warning = |id: NodeId| {
        let corner = dispute(&Call::read(&graph[id]).ok()?, facts)?;
        facts.read(&graph[id]).fault.is_none().then_some(())?;
        let warning =
            Diagnostic::warning("disputed-node", format!("runtimes disagree on {corner}"))
                .note("onnxsmith follows the standard, so compare the result in your own runtime");
        Some(warning.at(graph, facts, id, &[]))
    };
    graph.nodes_within(BodyId::MAIN).into_iter().filter_map(warning).collect()
}
