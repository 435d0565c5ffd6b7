//! Which nodes of an exported graph matter.
//!
//! Export leaves checks of sizes in the graph, with all that they compute. ONNX has no place for
//! them, and an operator that only they need must not stand in the way of an import.

use std::collections::HashSet;

use super::schema::{Argument, Graph, Node};
use crate::aten::Signature;

/// In order. Every write is among them, since its result is read under another name.
pub(super) fn needed(graph: &Graph) -> Vec<&Node> {
    let mut read: HashSet<&str> =
        graph.outputs.iter().flat_map(Argument::names).flatten().collect();
    let mut nodes = Vec::new();
    for node in graph.nodes.iter().rev() {
        if may_write(node)
            || node.output_names().into_iter().flatten().any(|name| read.contains(name))
        {
            read.extend(node.inputs.iter().flat_map(|input| input.arg.names()).flatten());
            nodes.push(node);
        }
    }
    nodes.reverse();
    nodes
}

fn may_write(node: &Node) -> bool {
    let (name, overload) = node.operator();
    match Signature::find(&name, overload) {
        // The normalisations update their statistics, and not all of their signatures say so.
        Some(signature) => signature.writes() || signature.text.contains("running_mean"),
        None => !name.starts_with("python::"),
    }
}
