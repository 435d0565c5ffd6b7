//! The plan: coarse steps in order, for inputs of any size. It names no instruction set.

mod fold;
mod fuse;

use onnxsmith_graph::{Graph, NodeId, ValueId};
use onnxsmith_ops::interpreter::RunError;
use onnxsmith_ops::{Call, Facts, Operand};

use crate::steps::Work;
use crate::view::View;

pub(crate) struct Plan {
    pub(crate) steps: Vec<Step>,
    pub(crate) outputs: Vec<Operand>,
}

pub(crate) struct Step {
    pub(crate) work: Work,
    /// The nodes that the work stands for, sorted. Only the last one's outputs are read elsewhere.
    pub(crate) members: Vec<Member>,
    /// The values that no later step reads.
    pub(crate) frees: Vec<ValueId>,
    /// Its place in the plan.
    pub(crate) index: usize,
    /// The values that its nodes take from outside it, sorted.
    pub(crate) inputs: Vec<ValueId>,
    /// The constant operands of its nodes.
    pub(crate) constants: Vec<View>,
}

/// A node that runs, with its constant operands filled in.
pub(crate) struct Member {
    pub(crate) node: NodeId,
    pub(crate) call: Call,
    /// Its inputs, and what its subgraphs capture.
    pub(crate) reads: Vec<(ValueId, Operand)>,
    pub(crate) outputs: Vec<Option<ValueId>>,
    /// The rank of the first operand, if planning knew it and so may have relied on it.
    pub(crate) rank: Option<usize>,
}

impl Step {
    /// Its place and what it reads are noted once the plan is complete.
    fn new(work: Work, members: Vec<Member>) -> Step {
        Step {
            work,
            members,
            frees: Vec::new(),
            index: 0,
            inputs: Vec::new(),
            constants: Vec::new(),
        }
    }

    fn note_operands(&mut self) {
        let is_own =
            |value: ValueId| self.members.iter().any(|it| it.outputs.contains(&Some(value)));
        for operand in self.members.iter().flat_map(|member| member.call.operands.iter()) {
            match operand {
                Operand::Constant(tensor) => self.constants.push(tensor.clone().into()),
                Operand::Value(value) if !is_own(*value) => self.inputs.push(*value),
                Operand::Value(_) => {}
            }
        }
        self.inputs.sort_unstable_by_key(|value| value.index());
        self.inputs.dedup();
    }

    pub(crate) fn last(&self) -> &Member {
        self.members.last().expect("a step stands for at least one node")
    }
}

impl Plan {
    pub(crate) fn of(graph: &Graph) -> Result<Plan, RunError> {
        let (facts, members) = fold::fold_constants(graph)?;
        let outputs = graph.main().outputs.iter().map(|port| operand(&facts, port.value)).collect();
        let mut plan = Plan { steps: fuse::steps(graph, &facts, members), outputs };
        plan.sweep(graph);
        for (index, step) in plan.steps.iter_mut().enumerate() {
            step.index = index;
            step.note_operands();
        }
        Ok(plan)
    }

    /// Drops the steps that no output depends on, and finds the last use of each value.
    fn sweep(&mut self, graph: &Graph) {
        let mut is_live = vec![false; graph.value_capacity()];
        graph.main().outputs.iter().for_each(|port| is_live[port.value.index()] = true);
        self.steps.reverse();
        self.steps.retain_mut(|step| {
            if !step.last().outputs.iter().flatten().any(|value| is_live[value.index()]) {
                return false;
            }
            for Member { node, outputs, .. } in &step.members {
                for value in outputs.iter().flatten().copied().chain(graph.reads(*node)) {
                    if !std::mem::replace(&mut is_live[value.index()], true) {
                        step.frees.push(value);
                    }
                }
            }
            true
        });
        self.steps.reverse();
    }
}

/// A value as a step reads it.
pub(crate) fn operand(facts: &Facts, value: ValueId) -> Operand {
    facts[value].tensor().map_or(Operand::Value(value), |tensor| Operand::Constant(tensor.clone()))
}
