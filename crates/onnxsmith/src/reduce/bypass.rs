//! Takes nodes out of the middle of a graph or a subgraph, and joins what they stood between.

use onnxsmith_graph::{BodyId, Graph, NodeId, ValueId};
use onnxsmith_rewrite::prune;

use super::Search;
use crate::Error;
use crate::carve::{Types, is_complete};

/// Tries all such nodes but the `spared` at once, and then by halves.
pub(super) fn bypass(search: &mut Search, types: &Types, spared: &[NodeId]) -> Result<(), Error> {
    let graph = &search.best.graph;
    let mut nodes = graph.nodes_within(BodyId::MAIN);
    nodes.retain(|&id| !spared.contains(&id) && shortcut(graph, types, id).is_some());
    let mut pending = vec![&nodes[..]];
    while let Some(group) = pending.pop() {
        let (mut candidate, mut is_changed) = (search.best.clone(), false);
        for &id in group {
            if let Some((input, output)) = shortcut(&candidate.graph, types, id) {
                candidate.graph.replace_uses(output, input);
                candidate.graph.remove_node(id);
                is_changed = true;
            }
        }
        prune(&mut candidate.graph);
        if is_changed && !search.attempt(candidate)? && group.len() > 1 {
            let (front, back) = group.split_at(group.len() / 2);
            pending.extend([front, back]);
        }
    }
    Ok(())
}

/// The node's one output in use, and an input of the same type that can stand for it.
fn shortcut(graph: &Graph, types: &Types, id: NodeId) -> Option<(ValueId, ValueId)> {
    let mut used = graph[id].outputs.iter().flatten().filter(|&&it| !graph[it].uses.is_empty());
    let (false, Some(&output), None) = (graph.is_removed(id), used.next(), used.next()) else {
        return None;
    };
    let fits = |input: &ValueId| {
        let (given, wanted) = (&types.facts[*input], &types.facts[output]);
        // A body must compute each of its outputs itself.
        let can_be_returned = graph.producer(*input).is_some()
            && graph[*input].body == graph[output].body
            && !graph.is_output(*input);
        is_complete(wanted)
            && given.alike() == wanted.alike()
            && given.tensor().is_none()
            && *input != output
            && (can_be_returned || !graph.is_output(output))
    };
    Some((graph[id].inputs.iter().flatten().copied().find(fits)?, output))
}
