//! What a planner sees of a node.

use onnxsmith_graph::{Graph, NodeId, ValueId};
use onnxsmith_ops::{Call, Facts, Operand};
use onnxsmith_rewrite::recognise::Found;
use onnxsmith_tensor::{DType, Tensor};

use super::Work;

/// The node that is being planned.
#[derive(Clone, Copy)]
pub(crate) struct Site<'a> {
    pub(crate) graph: &'a Graph,
    pub(crate) facts: &'a Facts,
    pub(crate) node: NodeId,
    pub(crate) call: &'a Call,
}

impl<'a> Site<'a> {
    pub(super) fn operand(&self, index: usize) -> Option<Operand> {
        self.call.operands.get(index).cloned()
    }

    pub(super) fn operand_for(&self, value: ValueId) -> Operand {
        crate::plan::operand(self.facts, value)
    }

    /// An operand that is a constant of floats, and not empty.
    pub(super) fn weights(&self, index: usize) -> Option<&'a Tensor> {
        weights(self.call.operands.get(index)?)
    }

    /// A convolution's optional bias. The outer `None` says that it is no constant for each channel.
    pub(super) fn bias(&self, channels: usize) -> Option<Option<Vec<f32>>> {
        let Some(bias) = self.call.operands.get(2) else { return Some(None) };
        weights(bias).filter(|bias| bias.len() == channels)?.to_vec().ok().map(Some)
    }

    /// The node that gives a value which is used only once, so that a step may take it in.
    pub(super) fn sole_source(&self, value: ValueId) -> Option<(NodeId, Call)> {
        let node = self.graph.sole_consumer(value).and(self.graph.producer(value))?;
        Some((node, Call::read(&self.graph[node]).ok()?))
    }

    /// Work that stands for this node alone.
    pub(super) fn alone(&self, work: Work) -> Option<Found<Work>> {
        Some(Found { operator: work, nodes: vec![self.node] })
    }
}

pub(super) fn weights(operand: &Operand) -> Option<&Tensor> {
    match operand {
        Operand::Constant(tensor) if tensor.dtype() == DType::F32 && !tensor.is_empty() => {
            Some(tensor)
        }
        _ => None,
    }
}
