//! Plans a graph, binds the plan to kernels, and runs it.
//!
//! A plan is a list of steps, each of which stands for one or more nodes. A step's kernel is an
//! offer: where there is none, or it declines the tensors at hand, the nodes run one by one as in
//! the interpreter. So kernels serve the usual cases only, and `ops` alone words the errors.

mod admission;
mod buffers;
mod job;
pub mod outline;
mod pieces;
mod plan;
mod profile;
mod run;
mod sizes;
mod steps;
mod storage;
#[cfg(test)]
mod tests;
mod unfuse;
mod view;
mod walk;
mod workspace;

use std::sync::{Mutex, OnceLock};

use onnxsmith_graph::Graph;
use onnxsmith_kernels::Cpu;
use onnxsmith_kernels::interrupt::checkpoint;
pub use onnxsmith_ops::interpreter::RunError;
use onnxsmith_tensor::Datum;

use pieces::Separable;
use plan::{Plan, Step};
pub use profile::StepTime;
use run::Run;
use steps::Kernel;
pub use unfuse::unfuse;
use workspace::Workspace;

/// A graph that is ready to run, from any number of threads at once.
pub struct Runtime {
    graph: Graph,
    plan: Plan,
    /// One for each step of the plan.
    kernels: Vec<Option<Box<dyn Kernel>>>,
    cpu: Cpu,
    /// What finished runs have left for the next ones.
    idle_workspaces: Mutex<Vec<Workspace>>,
    /// It is worked out when the first batch comes.
    separable: OnceLock<Option<Separable>>,
}

impl Runtime {
    /// The graph must be sorted and checked, and its weights frozen.
    pub fn new(graph: &Graph, mut cpu: Cpu) -> Result<Runtime, RunError> {
        let plan = Plan::of(graph)?;
        let kernels =
            cpu.packing(|cpu| plan.steps.iter().map(|step| step.work.bind(cpu)).collect());
        Ok(Runtime {
            graph: graph.clone(),
            plan,
            kernels,
            cpu,
            idle_workspaces: Mutex::default(),
            separable: OnceLock::new(),
        })
    }

    /// Computes the graph's outputs from its inputs, both in the graph's order.
    pub fn run(&self, inputs: Vec<Datum>, seed: u64) -> Result<Vec<Datum>, RunError> {
        self.run_in_pieces(&inputs, seed).map_or_else(|| self.run_whole(inputs, seed), Ok)
    }

    fn run_whole(&self, inputs: Vec<Datum>, seed: u64) -> Result<Vec<Datum>, RunError> {
        self.run_by(inputs, seed, |run, step, kernel| run.step(step, kernel).map(drop))
    }

    /// An error is left to the whole run, which words it with the caller's shapes.
    fn run_in_pieces(&self, inputs: &[Datum], seed: u64) -> Option<Vec<Datum>> {
        inputs.first()?.as_tensor()?.shape().first().filter(|&&count| count > 1)?;
        let separable = self.separable.get_or_init(|| Separable::of(&self.graph, &self.plan));
        let pieces = separable.as_ref()?.cut(inputs, self.cpu.threads())?;
        let outputs = pieces.map(|piece| self.run_whole(piece, seed).ok());
        pieces::join(&outputs.collect::<Option<Vec<_>>>()?)
    }

    fn run_by(
        &self,
        inputs: Vec<Datum>,
        seed: u64,
        mut take: impl FnMut(&mut Run, &Step, Option<&dyn Kernel>) -> Result<(), RunError>,
    ) -> Result<Vec<Datum>, RunError> {
        // Nothing waits for the lock, which in a forked child may never be released.
        let idle = || self.idle_workspaces.try_lock().ok();
        let workspace = idle().and_then(|mut idle| idle.pop());
        let mut workspace = workspace
            .unwrap_or_else(|| Workspace::new(self.graph.value_capacity(), self.plan.steps.len()));
        let mut run = Run::new(&self.graph, &self.cpu, &mut workspace, inputs, seed);
        for (step, kernel) in self.plan.steps.iter().zip(&self.kernels) {
            checkpoint();
            take(&mut run, step, kernel.as_deref())?;
        }
        let outputs = run.finish(&self.plan.outputs);
        workspace.end_run();
        if let Some(mut idle) = idle() {
            idle.push(workspace);
        }
        outputs
    }

    pub fn cpu(&self) -> &Cpu {
        &self.cpu
    }
}
