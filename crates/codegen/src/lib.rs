//! Prints a graph as C or as PyTorch.
//!
//! Each back end is a target: it judges single nodes, and lowering expands those that it refuses.
//! What is printed is the lowered graph.

pub mod c;
mod names;
pub mod torch;

use onnxsmith_graph::NodeId;
use onnxsmith_ops::Fault;

/// A file of the result.
#[derive(Clone)]
pub struct File {
    pub name: String,
    pub bytes: Vec<u8>,
}

/// Why a node cannot be printed, or else the model as a whole.
pub struct Refusal {
    pub node: Option<NodeId>,
    pub fault: Fault,
}
