//! One pass through a plan.

use onnxsmith_ambient::limits::TENSOR_BYTES;
use onnxsmith_graph::{Graph, Port, ValueId};
use onnxsmith_kernels::Cpu;
use onnxsmith_ops::interpreter::{Interpreter, RunError, Values};
use onnxsmith_ops::{Context, Operand, fault};
use onnxsmith_tensor::Datum;

use crate::admission::Admission;
use crate::job::Job;
use crate::plan::{Member, Step};
use crate::sizes::ComputedSizes;
use crate::steps::{Kernel, Outputs};
use crate::view::View;
use crate::workspace::Workspace;

pub(crate) struct Run<'a> {
    graph: &'a Graph,
    context: Context<'a>,
    workspace: &'a mut Workspace,
    /// The values that are no tensors.
    containers: Values,
}

impl<'a> Run<'a> {
    pub(crate) fn new(
        graph: &'a Graph,
        cpu: &'a Cpu,
        workspace: &'a mut Workspace,
        inputs: Vec<Datum>,
        seed: u64,
    ) -> Run<'a> {
        let context = Context { cpu, seed, most_tensor_bytes: TENSOR_BYTES.get() };
        let mut run = Run { graph, context, workspace, containers: Values::new() };
        graph.main().inputs.iter().zip(inputs).for_each(|(port, datum)| run.set(port.value, datum));
        run
    }

    pub(crate) fn multiply_adds(&self, step: &Step) -> usize {
        Admission::new(step, &self.workspace.values).multiply_adds(step)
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
            Some(outputs) => store(&mut self.workspace.values, step.last(), outputs),
            None => self.interpret(step)?,
        }
        step.frees.iter().for_each(|value| self.workspace.values[value.index()] = None);
        if !self.containers.is_empty() {
            step.frees.iter().for_each(|value| _ = self.containers.remove(value));
        }
        Ok(is_accepted)
    }

    /// The step's outputs, unless its kernel declines.
    pub(crate) fn offer(&mut self, step: &Step, kernel: &dyn Kernel) -> Option<Outputs> {
        let Workspace { buffers, values, admissions, .. } = self.workspace;
        let admission = &mut admissions[step.index];
        admission.take_if(|admission| !admission.holds_for(step, values));
        let admission = admission.get_or_insert_with(|| Admission::new(step, values));
        admission.is_granted(step).then_some(())?;
        kernel.run(&Job { cpu: self.context.cpu, step, admission, values, buffers })
    }

    fn interpret(&mut self, step: &Step) -> Result<(), RunError> {
        let Workspace { values, sizes, .. } = self.workspace;
        if let Some(sizes) = sizes[step.index].as_ref().filter(|it| it.holds_for(step, values)) {
            store(values, step.last(), sizes.outputs.iter().cloned());
            return Ok(());
        }
        step.members.iter().try_for_each(|member| self.evaluate(member))?;
        self.workspace.sizes[step.index] = ComputedSizes::of(step, &self.workspace.values);
        Ok(())
    }

    fn evaluate(&mut self, member: &Member) -> Result<(), RunError> {
        let node = &self.graph[member.node];
        let read =
            member.reads.iter().filter_map(|(value, operand)| Some((*value, self.datum(operand)?)));
        let outputs = Interpreter::new(self.graph, read.collect(), self.context, &mut ())
            .eval(node, &member.call)
            .map_err(|fault| RunError::new(self.graph, node, fault))?;
        for (value, datum) in member.outputs.iter().zip(outputs) {
            if let Some(value) = value {
                self.set(*value, datum);
            }
        }
        Ok(())
    }

    pub(crate) fn finish(self, outputs: &[Operand]) -> Result<Vec<Datum>, RunError> {
        let output = |(operand, port): (&Operand, &Port)| {
            self.datum(operand).ok_or_else(|| RunError {
                node: format!("the output {:?}", self.graph[port.value].name),
                fault: fault!(Undecided, "it has no value"),
            })
        };
        outputs.iter().zip(&self.graph.main().outputs).map(output).collect()
    }

    fn datum(&self, operand: &Operand) -> Option<Datum> {
        let value = match operand {
            Operand::Constant(tensor) => return Some(tensor.clone().into()),
            Operand::Value(value) => value,
        };
        let Some(view) = &self.workspace.values[value.index()] else {
            return self.containers.get(value).cloned();
        };
        let copy = || view.copied(self.context.cpu, &self.workspace.buffers).as_tensor();
        view.as_tensor().or_else(copy).map(Datum::from)
    }

    fn set(&mut self, value: ValueId, datum: Datum) {
        match datum {
            Datum::Tensor(tensor) => self.workspace.values[value.index()] = Some(tensor.into()),
            container => _ = self.containers.insert(value, container),
        }
    }
}

fn store(values: &mut [Option<View>], member: &Member, outputs: impl IntoIterator<Item = View>) {
    for (value, view) in member.outputs.iter().zip(outputs) {
        if let Some(value) = value {
            values[value.index()] = Some(view);
        }
    }
}
