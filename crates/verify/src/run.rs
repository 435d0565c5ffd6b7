//! One run of one side, within a budget.

use onnxsmith_graph::{Graph, NodeId};
use onnxsmith_kernels::Cpu;
use onnxsmith_ops::interpreter::{Tensors, look_up, node_context, run_with};
use onnxsmith_ops::{Call, Context, Fact, Result, ensure};
use onnxsmith_tensor::Tensor;

use crate::stand_in::StandIns;

// The budget counts work and not time, so that a verdict is the same on every machine.
const MOST_OPERATIONS: u64 = 3_000_000_000_000;
/// A plain element takes the interpreter about as long as this many operations of a product.
const OPERATIONS_PER_ELEMENT: u64 = 100;
const MOST_TENSOR_BYTES: usize = 1 << 31;
const MOST_KEPT_BYTES: usize = 1 << 33;

/// Why a run ended early, with the node and the cause.
pub(crate) enum Stop {
    /// A node does not take its operands.
    Refused(String),
    Unsupported(String),
    OverBudget(String),
}

pub(crate) struct Run<'a> {
    graph: &'a Graph,
    pub(crate) context: Context<'a>,
    pub(crate) operations: u64,
    bytes: usize,
    pub(crate) stand_ins: StandIns,
}

impl<'a> Run<'a> {
    pub(crate) fn new(graph: &'a Graph, inputs: &Tensors, cpu: &'a Cpu, seed: u64) -> Run<'a> {
        let context = Context { cpu, seed, most_tensor_bytes: MOST_TENSOR_BYTES };
        Run { graph, context, operations: 0, bytes: 0, stand_ins: StandIns::new(graph, inputs) }
    }

    /// A run of another graph with the same random streams and the same stand-ins.
    pub(crate) fn mirror(&self, graph: &'a Graph) -> Run<'a> {
        Run {
            graph,
            context: self.context,
            operations: 0,
            bytes: 0,
            stand_ins: self.stand_ins.clone(),
        }
    }

    pub(crate) fn outputs(&mut self, mut inputs: Tensors) -> Result<Vec<Tensor>, Stop> {
        let outcome =
            run_with(self.graph, &mut inputs, false, |node, tensors| self.eval(node, tensors));
        outcome.map_err(|error| match error.fault.is_invalid() {
            _ if self.operations > MOST_OPERATIONS => Stop::OverBudget(error.to_string()),
            true => Stop::Refused(error.to_string()),
            false => Stop::Unsupported(error.to_string()),
        })
    }

    /// Repeats this run and keeps every tensor, if they fit into memory.
    pub(crate) fn all_tensors(&self, mut inputs: Tensors) -> Option<Tensors> {
        let mut again = (self.bytes <= MOST_KEPT_BYTES).then(|| self.mirror(self.graph))?;
        run_with(self.graph, &mut inputs, true, |node, tensors| again.eval(node, tensors)).ok()?;
        Some(inputs)
    }

    pub(crate) fn eval(&mut self, id: NodeId, tensors: &Tensors) -> Result<Vec<Tensor>> {
        let graph = self.graph;
        let context = node_context(&self.context, graph, &graph[id]);
        let Ok(call) = Call::read(&graph[id]) else {
            return self.stand_ins.outputs(graph, id, tensors, context.seed);
        };
        let inputs = call.tensors(|value| look_up(graph, tensors, value))?;
        call.operator.run_if(&inputs, &context, |inputs, outputs| {
            // A lookup reads only what it returns, however large its table is.
            let data = inputs.get(0).copied().filter(|_| call.operator.moves().is_empty());
            let elements =
                outputs.iter().chain(data).filter_map(Fact::fixed_len).max().unwrap_or(0) as u64;
            let products = call
                .operator
                .count_multiply_adds(inputs, &outputs[0])?
                .size()
                .unwrap_or(usize::MAX) as u64;
            let work = products.saturating_mul(2).saturating_add(elements * OPERATIONS_PER_ELEMENT);
            self.operations = self.operations.saturating_add(work);
            self.bytes += outputs
                .iter()
                .filter_map(|fact| fact.dtype?.byte_len(fact.fixed_len()?))
                .sum::<usize>();
            ensure!(
                self.operations <= MOST_OPERATIONS,
                Unsupported,
                "it passes the budget of {MOST_OPERATIONS:e} operations"
            );
            Ok(())
        })
    }
}
