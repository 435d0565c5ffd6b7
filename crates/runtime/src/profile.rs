//! Where the time of a run goes.

use std::time::{Duration, Instant};

use onnxsmith_tensor::Datum;

use crate::{RunError, Runtime};

/// One step of one run.
#[derive(Clone, Debug)]
pub struct StepTime {
    /// The operators of its nodes, joined by `+`.
    pub operators: String,
    /// The first output of its last node.
    pub output: String,
    pub has_kernel: bool,
    /// As the nodes define them, however few the kernel needs.
    pub multiply_adds: usize,
    pub time: Duration,
}

impl Runtime {
    /// Runs the graph, and times each step.
    pub fn profile(&self, inputs: Vec<Datum>) -> Result<Vec<StepTime>, RunError> {
        let (graph, mut times) = (&self.graph, Vec::new());
        self.run_by(inputs, 0, |run, step, kernel| {
            let (multiply_adds, start) = (run.multiply_adds(step), Instant::now());
            let has_kernel = run.step(step, kernel)?;
            let time = start.elapsed();
            let operators: Vec<_> =
                step.members.iter().map(|it| &*graph[it.node].op_type).collect();
            let output = step.last().outputs.iter().flatten().next();
            let output = output.map(|&value| graph[value].name.clone()).unwrap_or_default();
            times.push(StepTime {
                operators: operators.join("+"),
                output,
                has_kernel,
                multiply_adds,
                time,
            });
            Ok(())
        })?;
        Ok(times)
    }
}
