//! Removes what no output depends on.

use onnxsmith_graph::{BodyId, Graph, NodeId, Origin, ValueId};

/// Gradient names what it differentiates in its attributes, so those values only seem unused.
pub(crate) fn hides_uses(graph: &Graph, nodes: &[NodeId]) -> bool {
    nodes.iter().any(|&node| graph[node].op_type == "Gradient")
}

/// Removes the nodes and weights that nothing uses. The nodes must be sorted.
pub fn prune(graph: &mut Graph) {
    let nodes = graph.nodes_within(BodyId::MAIN);
    if hides_uses(graph, &nodes) {
        return;
    }
    for node in nodes.into_iter().rev() {
        if graph[node].outputs.iter().flatten().all(|&output| graph[output].uses.is_empty()) {
            graph.remove_node(node);
        }
    }
    let is_idle = |&value: &ValueId| {
        graph[value].origin == Origin::Initializer && graph[value].uses.is_empty()
    };
    for weight in graph.values().filter(is_idle).collect::<Vec<_>>() {
        graph.remove_value(weight);
    }
}
