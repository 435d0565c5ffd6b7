//! One pass through a plan.

use onnxsmith_graph::{Graph, Port, ValueId};
use onnxsmith_kernels::Cpu;
use onnxsmith_ops::interpreter::{Interpreter, RunError, Values};
use onnxsmith_ops::{Context, Operand, fault};
use onnxsmith_tensor::Datum;

use crate::MOST_TENSOR_BYTES;
use crate::buffers::Buffers;
use crate::job::Job;
use crate::plan::{Member, Step};
use crate::steps::Kernel;
use crate::view::View;

pub(crate) struct Run<'a> {
    graph: &'a Graph,
    context: Context<'a>,
    buffers: &'a Buffers,
    /// By the value's index.
    values: Vec<Option<View>>,
    /// The values that are no tensors.
    containers: Values,
}

impl<'a> Run<'a> {
    pub(crate) fn new(
        graph: &'a Graph,
        cpu: &'a Cpu,
        buffers: &'a Buffers,
        inputs: Vec<Datum>,
        seed: u64,
    ) -> Run<'a> {
        let values = vec![None; graph.value_capacity()];
        let context = Context { cpu, seed, most_tensor_bytes: MOST_TENSOR_BYTES };
        let mut run = Run { graph, context, buffers, values, containers: Values::new() };
        graph.main().inputs.iter().zip(inputs).for_each(|(port, datum)| run.set(port.value, datum));
        run
    }

    pub(crate) fn multiply_adds(&self, step: &Step) -> usize {
        let mut job = self.job();
        job.admit(&step.members);
        job.multiply_adds()
    }

    /// Returns whether the kernel has done the work.
    pub(crate) fn step(
        &mut self,
        step: &Step,
        kernel: Option<&dyn Kernel>,
    ) -> Result<bool, RunError> {
        let outputs = kernel.and_then(|kernel| self.offer(step, kernel));
        let is_accepted = outputs.is_some();
        match outputs {
            Some(outputs) => self.store(step.last(), outputs),
            None => step.members.iter().try_for_each(|member| self.evaluate(member))?,
        }
        for view in step.frees.iter().filter_map(|value| self.values[value.index()].take()) {
            self.buffers.recycle(view.storage);
        }
        if !self.containers.is_empty() {
            step.frees.iter().for_each(|value| _ = self.containers.remove(value));
        }
        Ok(is_accepted)
    }

    /// The step's outputs, unless its kernel declines.
    pub(crate) fn offer(&self, step: &Step, kernel: &dyn Kernel) -> Option<Vec<View>> {
        let mut job = self.job();
        job.admit(&step.members)?;
        kernel.run(&job)
    }

    fn evaluate(&mut self, member: &Member) -> Result<(), RunError> {
        let (node, job) = (&self.graph[member.node], self.job());
        let read = member
            .reads
            .iter()
            .filter_map(|(value, operand)| Some((*value, self.datum(&job, operand)?)));
        let outputs = Interpreter::new(self.graph, read.collect(), self.context, &mut ())
            .eval(node, &member.call)
            .map_err(|fault| RunError::new(self.graph, node, fault))?;
        drop(job);
        for (value, datum) in member.outputs.iter().zip(outputs) {
            if let Some(value) = value {
                self.set(*value, datum);
            }
        }
        Ok(())
    }

    pub(crate) fn finish(self, outputs: &[Operand]) -> Result<Vec<Datum>, RunError> {
        let job = self.job();
        let output = |(operand, port): (&Operand, &Port)| {
            self.datum(&job, operand).ok_or_else(|| RunError {
                node: format!("the output {:?}", self.graph[port.value].name),
                fault: fault!(Undecided, "it has no value"),
            })
        };
        outputs.iter().zip(&self.graph.main().outputs).map(output).collect()
    }

    fn job(&self) -> Job<'_> {
        Job::new(self.context.cpu, &self.values, self.buffers)
    }

    fn datum(&self, job: &Job, operand: &Operand) -> Option<Datum> {
        let value = match operand {
            Operand::Constant(tensor) => return Some(tensor.clone().into()),
            Operand::Value(value) => value,
        };
        let Some(view) = &self.values[value.index()] else {
            return self.containers.get(value).cloned();
        };
        view.as_tensor().or_else(|| job.copy(view).as_tensor()).map(Datum::from)
    }

    fn set(&mut self, value: ValueId, datum: Datum) {
        match datum {
            Datum::Tensor(tensor) => self.values[value.index()] = Some(tensor.into()),
            container => _ = self.containers.insert(value, container),
        }
    }

    fn store(&mut self, member: &Member, outputs: impl IntoIterator<Item = View>) {
        for (value, view) in member.outputs.iter().zip(outputs) {
            if let Some(value) = value {
                self.values[value.index()] = Some(view);
            }
        }
    }
}
