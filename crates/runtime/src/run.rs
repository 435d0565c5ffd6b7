//! One pass through a plan.

use onnxsmith_graph::{Graph, ValueId};
use onnxsmith_kernels::Cpu;
use onnxsmith_ops::interpreter::{RunError, node_context};
use onnxsmith_ops::{Context, Operand, fault};
use onnxsmith_tensor::Tensor;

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
}

impl<'a> Run<'a> {
    pub(crate) fn new(
        graph: &'a Graph,
        cpu: &'a Cpu,
        buffers: &'a Buffers,
        inputs: Vec<Tensor>,
        seed: u64,
    ) -> Run<'a> {
        let mut values = vec![None; graph.value_capacity()];
        for (port, tensor) in graph.main().inputs.iter().zip(inputs) {
            values[port.value.index()] = Some(tensor.into());
        }
        let context = Context { cpu, seed, most_tensor_bytes: MOST_TENSOR_BYTES };
        Run { graph, context, buffers, values }
    }

    pub(crate) fn step(
        &mut self,
        step: &Step,
        kernel: Option<&dyn Kernel>,
    ) -> Result<(), RunError> {
        match kernel.and_then(|kernel| self.offer(step, kernel)) {
            Some(outputs) => self.store(step.last(), outputs),
            None => step.members.iter().try_for_each(|member| self.evaluate(member))?,
        }
        for view in step.frees.iter().filter_map(|value| self.values[value.index()].take()) {
            self.buffers.recycle(view.storage);
        }
        Ok(())
    }

    /// The step's outputs, unless its kernel declines.
    pub(crate) fn offer(&self, step: &Step, kernel: &dyn Kernel) -> Option<Vec<View>> {
        let mut job = self.job();
        job.admit(&step.members)?;
        kernel.run(&job)
    }

    fn evaluate(&mut self, member: &Member) -> Result<(), RunError> {
        let (node, job) = (&self.graph[member.node], self.job());
        let context = node_context(&self.context, self.graph, node);
        let outputs = (member.call.tensors(|value| self.tensor(&job, value)))
            .and_then(|inputs| member.call.operator.run(&inputs, &context))
            .map_err(|fault| RunError::new(self.graph, node, fault))?;
        drop(job);
        self.store(member, outputs.into_iter().map(View::from));
        Ok(())
    }

    pub(crate) fn finish(self, outputs: &[Operand]) -> Result<Vec<Tensor>, RunError> {
        let job = self.job();
        let output = |operand: &Operand| match *operand {
            Operand::Constant(ref tensor) => Ok(tensor.clone()),
            Operand::Value(value) => self.tensor(&job, value).ok_or_else(|| RunError {
                node: format!("the output {:?}", self.graph[value].name),
                fault: fault!(Undecided, "it has no value"),
            }),
        };
        outputs.iter().map(output).collect()
    }

    fn job(&self) -> Job<'_> {
        Job::new(self.context.cpu, &self.values, self.buffers)
    }

    fn tensor(&self, job: &Job, value: ValueId) -> Option<Tensor> {
        let view = self.values[value.index()].as_ref()?;
        view.as_tensor().or_else(|| job.copy(view).as_tensor())
    }

    fn store(&mut self, member: &Member, outputs: impl IntoIterator<Item = View>) {
        for (value, view) in member.outputs.iter().zip(outputs) {
            if let Some(value) = value {
                self.values[value.index()] = Some(view);
            }
        }
    }
}
