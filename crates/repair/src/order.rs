//! Puts nodes in an order in which each comes after those that it reads from.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};

use onnxsmith_graph::{BodyId, Graph, NodeId};

/// The body's nodes sorted, with as few moved as possible; or else a node that is on a cycle.
pub(crate) fn sorted(graph: &Graph, body: BodyId) -> Result<Vec<NodeId>, NodeId> {
    let nodes: Vec<_> = graph.nodes(body).collect();
    let positions: HashMap<_, _> = nodes.iter().copied().zip(0usize..).collect();
    let sources_of = |&node: &NodeId| {
        graph
            .reads(node)
            .into_iter()
            .filter_map(|value| positions.get(&graph.producer(value)?).copied())
            .collect()
    };
    let sources: Vec<Vec<usize>> = nodes.iter().map(sources_of).collect();
    let mut readers = vec![Vec::new(); nodes.len()];
    for (reader, sources) in sources.iter().enumerate() {
        sources.iter().for_each(|&source| readers[source].push(reader));
    }

    let mut waiting: Vec<usize> = sources.iter().map(Vec::len).collect();
    let mut ready: BinaryHeap<_> =
        (0..nodes.len()).filter(|&position| waiting[position] == 0).map(Reverse).collect();
    let mut order = Vec::new();
    while let Some(Reverse(position)) = ready.pop() {
        order.push(nodes[position]);
        for &reader in &readers[position] {
            waiting[reader] -= 1;
            if waiting[reader] == 0 {
                ready.push(Reverse(reader));
            }
        }
    }

    // A node that still waits may only be downstream of a cycle, so walk up until one repeats.
    let (mut stuck, mut seen) =
        ((0..nodes.len()).find(|&position| waiting[position] > 0), vec![false; nodes.len()]);
    while let Some(position) = stuck {
        if std::mem::replace(&mut seen[position], true) {
            return Err(nodes[position]);
        }
        stuck = sources[position].iter().copied().find(|&source| waiting[source] > 0);
    }
    Ok(order)
}
