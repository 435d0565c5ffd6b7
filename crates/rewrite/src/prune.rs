//! Removes what no output depends on.

use onnxsmith_graph::{BodyId, Graph, Origin, ValueId};

/// Removes the nodes and weights that nothing uses. The nodes must be sorted.
pub fn prune(graph: &mut Graph) {
    for node in graph.nodes_within(BodyId::MAIN).into_iter().rev() {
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
