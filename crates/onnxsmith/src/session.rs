//! Runs a model on the CPU.

use std::collections::HashSet;
use std::sync::atomic::{AtomicU64, Ordering};

use onnxsmith_graph::{BodyId, Graph, Node};
use onnxsmith_kernels::Cpu;
use onnxsmith_ops::{Context, NEWEST_OPSET, interpreter};
use onnxsmith_rewrite::{Diagnostic, Goal, Pass, settle};
use onnxsmith_runtime::{MOST_TENSOR_BYTES, Runtime};

use crate::{Error, Model, Options, Tensor, check, inputs};

/// A model that is planned and ready to run. It may be shared between threads.
pub struct Session {
    graph: Graph,
    runtime: Runtime,
    runs: AtomicU64,
}

/// How a [`Session`] runs. Start from the default.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct SessionOptions {
    /// 0 means one for each core.
    pub threads: usize,
}

/// The processor with so many threads, or with one for each core if that is 0.
pub(crate) fn cpu(threads: usize) -> Result<Cpu, Error> {
    let threads = if threads > 0 {
        threads
    } else {
        std::thread::available_parallelism().map_or(1, usize::from)
    };
    Cpu::new(threads).map_err(Error::usage)
}

fn function_call(model: &onnxsmith_graph::Model) -> Option<&Node> {
    let functions: HashSet<_> =
        model.functions.iter().map(|function| (&function.domain, &function.name)).collect();
    let mut nodes = model.graph.nodes(BodyId::MAIN).map(|node| &model.graph[node]);
    nodes.find(|node| functions.contains(&(&node.domain, &node.op_type)))
}

impl Session {
    /// Checks and plans a model, and packs its weights.
    pub fn new(model: &Model, options: &SessionOptions) -> Result<Session, Error> {
        let mut sorted = model.0.clone();
        let is_sound =
            !onnxsmith_repair::check_structure(&mut sorted).iter().any(Diagnostic::blocks);
        let graph = sorted.graph.clone();
        sorted.graph.freeze_weights();
        let goal = Goal { opset: sorted.opset().unwrap_or(NEWEST_OPSET), profile: None };
        if !is_sound
            || settle(&mut sorted, &[], &goal, Pass::All).remaining.iter().any(Diagnostic::blocks)
        {
            // The full check knows more about the faults, and which of them `fix` can mend.
            let report = check(model, &Options::default())?;
            if report.errors().next().is_some() {
                return Err(Error::refused(report));
            }
        }
        if let Some(call) = function_call(&sorted) {
            let node = interpreter::describe_node(&graph, call);
            return Err(Error::run(format!(
                "{node} calls a function of the model, which onnxsmith cannot run"
            )));
        }
        let runtime = Runtime::new(&sorted.graph, cpu(options.threads)?).map_err(Error::run)?;
        Ok(Session { graph, runtime, runs: AtomicU64::new(0) })
    }

    /// Computes the outputs, in the model's order, from inputs given by name.
    ///
    /// Random operators give new numbers in each run, and the same ones in each session.
    pub fn run(&self, inputs: &[(String, Tensor)]) -> Result<Vec<(String, Tensor)>, Error> {
        let (graph, seed) = (&self.graph, self.runs.fetch_add(1, Ordering::Relaxed));
        let tensors = inputs::bind(graph, inputs)?;
        let required: Vec<_> =
            graph.required_inputs().map(|port| tensors[&port.value].clone()).collect();
        let outputs = if required.len() == tensors.len() {
            self.runtime.run(required, seed)
        } else {
            // A weight is overridden, which the plan has packed already.
            interpreter::run(
                graph,
                tensors,
                &Context { cpu: self.runtime.cpu(), seed, most_tensor_bytes: MOST_TENSOR_BYTES },
            )
        };
        let names = graph.main().outputs.iter().map(|port| graph[port.value].name.clone());
        Ok(names.zip(outputs.map_err(Error::run)?).collect())
    }

    /// The number of threads that a run uses.
    pub fn threads(&self) -> usize {
        self.runtime.cpu().threads()
    }

    /// The instruction set of the kernels: `avx512`, `avx2` or `portable`.
    pub fn instruction_set(&self) -> &'static str {
        self.runtime.cpu().isa().name()
    }
}
