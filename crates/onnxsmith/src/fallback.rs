//! The nodes that a target runs on the CPU, and not on its accelerator.

use onnxsmith_graph::{BodyId, Graph, NodeId};
use onnxsmith_ops::Facts;
use onnxsmith_rewrite::{Profile, Verdict};
use serde::Serialize;

use crate::NodeName;

/// Nodes that leave the accelerator for one reason.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct CpuFallback {
    /// Why the accelerator does not take them.
    pub reason: String,
    /// As they stand in the model that `fix` writes.
    pub nodes: Vec<NodeName>,
}

/// The reasons that concern most nodes come first.
pub(crate) fn cpu_fallbacks(graph: &Graph, profile: &Profile) -> Vec<CpuFallback> {
    let (facts, mut groups) = (Facts::of(graph), Vec::<CpuFallback>::new());
    // A toolchain folds what is constant.
    let is_computed =
        |&id: &NodeId| graph[id].outputs.iter().flatten().any(|&it| facts[it].tensor().is_none());
    for id in graph.nodes_within(BodyId::MAIN).into_iter().filter(is_computed) {
        let Verdict::Fallback(cause) = profile.verdict_on(graph, &facts, id) else { continue };
        let node = NodeName::of(graph, id);
        match groups.iter_mut().find(|group| group.reason == cause.message) {
            Some(group) => group.nodes.push(node),
            None => groups.push(CpuFallback { reason: cause.message, nodes: vec![node] }),
        }
    }
    groups.sort_by_key(|group| std::cmp::Reverse(group.nodes.len()));
    groups
}
