//! Prints a graph as C or as PyTorch.
//!
//! Each back end is a target: it judges single nodes, and lowering expands those that it refuses.
//! What is printed is the lowered graph.

pub mod c;
mod names;
pub mod torch;

use onnxsmith_graph::{NodeId, Rope, ValueId};
use onnxsmith_ops::{Fact, Fault, Written};

/// A file of the result.
#[derive(Clone)]
pub struct File {
    pub name: String,
    pub contents: Rope,
}

impl File {
    pub fn new(name: &str, contents: impl Into<Rope>) -> File {
        File { name: name.to_owned(), contents: contents.into() }
    }
}

/// Why a node cannot be printed, or else the model as a whole.
pub struct Refusal {
    pub node: Option<NodeId>,
    pub fault: Fault,
}

fn fact_of<'a>(written: &Written<'a>, value: ValueId) -> &'a Fact {
    let place = written.node.inputs.iter().position(|input| *input == Some(value));
    written.inputs[place.expect("an operand is one of the node's inputs")]
}
