//! The plan, for a back end that prints it.

use onnxsmith_graph::{Graph, NodeId};
use onnxsmith_ops::{Call, Operand};

use crate::RunError;
use crate::plan::Plan;
pub use crate::steps::{
    Attention, Chain, Epilogue, Form, IntegerInput, Integers, LayerNorm, Link, Product, Softmax,
};

pub struct Outline {
    pub steps: Vec<Step>,
    pub outputs: Vec<Operand>,
}

pub struct Step {
    /// In order, with their constant operands filled in. Only the last one's outputs are read elsewhere.
    pub nodes: Vec<(NodeId, Call)>,
    /// An offer: the same as the nodes, unless an operand stretches a result by broadcasting.
    pub form: Option<Form>,
}

impl Outline {
    /// The graph must be sorted and checked, and its weights frozen.
    pub fn of(graph: &Graph) -> Result<Outline, RunError> {
        let Plan { steps, outputs } = Plan::of(graph)?;
        let steps = steps.into_iter().map(|step| Step {
            form: step.work.form(step.members[0].rank),
            nodes: step.members.into_iter().map(|member| (member.node, member.call)).collect(),
        });
        Ok(Outline { steps: steps.collect(), outputs })
    }
}
