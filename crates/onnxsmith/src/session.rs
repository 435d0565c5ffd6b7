//! Runs a model on the CPU.

use std::sync::atomic::{AtomicU64, Ordering};

use onnxsmith_ambient::limits::TENSOR_BYTES;
use onnxsmith_graph::{BodyId, Graph, NodeId, Origin, quote_name};
use onnxsmith_kernels::Cpu;
use onnxsmith_ops::interpreter::{self, Interpreter, Values, Watch};
use onnxsmith_ops::{Context, NEWEST_OPSET};
use onnxsmith_rewrite::{Diagnostic, Goal, Pass, settle};
use onnxsmith_runtime::{Runtime, StepTime};
use onnxsmith_verify::Generator;

use crate::input_shapes::apply_shapes;
use crate::{Datum, Error, InputShape, Model, Options, Tensor, check, functions, inputs};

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
    /// Inner tensors of the main graph, which a run returns after the model's outputs.
    pub keep: Vec<String>,
    /// Rounds the factors of linear layers and convolutions to bfloat16, if the processor has it.
    /// That is faster and less exact. Some models amplify the error greatly, so measure it.
    pub bfloat16: bool,
}

/// A node that has just run, as [`Session::trace`] shows it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Traced<'a> {
    /// Its name, which may be empty.
    pub name: &'a str,
    /// Its operator.
    pub op_type: &'a str,
    /// How many subgraphs lie around it.
    pub depth: usize,
    /// The names of its inputs.
    pub inputs: Vec<&'a str>,
    /// What it gave, by name.
    pub outputs: Vec<(&'a str, &'a Datum)>,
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

fn keep(graph: &mut Graph, name: &str) -> Result<(), Error> {
    let defined = || graph.values().filter(|&value| graph[value].origin != Origin::Undefined);
    let named: Vec<_> = defined().filter(|&value| graph[value].name == name).collect();
    let name = quote_name(name);
    match named.iter().find(|&&value| graph[value].body == BodyId::MAIN) {
        Some(&value) if graph.main().outputs.iter().any(|port| port.value == value) => {}
        Some(&value) => graph.add_output(value),
        None if named.is_empty() => {
            return Err(Error::usage(format!("the model has no tensor {name}")));
        }
        None => {
            return Err(Error::usage(format!(
                "the tensor {name} is in a subgraph, so it cannot be kept"
            )));
        }
    }
    Ok(())
}

impl Session {
    /// Checks and plans a model, and packs its weights.
    pub fn new(model: &Model, options: &SessionOptions) -> Result<Session, Error> {
        let mut sorted = model.0.clone();
        let is_sound = functions::inline(&mut sorted).is_none()
            && !onnxsmith_repair::check_structure(&mut sorted).iter().any(Diagnostic::blocks);
        options.keep.iter().try_for_each(|name| keep(&mut sorted.graph, name))?;
        let graph = sorted.graph.clone();
        sorted.graph.freeze_weights();
        let goal = Goal::bare(sorted.opset().unwrap_or(NEWEST_OPSET));
        if !is_sound
            || settle(&mut sorted, &[], &goal, Pass::All).remaining.iter().any(Diagnostic::blocks)
        {
            // The full check knows more about the faults, and which of them `fix` can mend.
            let report = check(model, &Options::default())?;
            if report.errors().next().is_some() {
                return Err(Error::refused(report));
            }
        }
        // For `check`, a weight beyond the limits is only a warning.
        for value in graph.values().filter(|&value| !graph[value].uses.is_empty()) {
            if let Some(Err(cause)) =
                graph[value].initializer.as_ref().filter(|it| it.is_sparse()).map(|it| it.tensor())
            {
                let name = quote_name(&graph[value].name);
                return Err(Error::run(format!("the weight {name} cannot be read: {cause}")));
            }
        }
        onnxsmith_runtime::unfuse(&mut sorted);
        let cpu = cpu(options.threads)?.allowing_bfloats(options.bfloat16);
        let runtime = Runtime::new(&sorted.graph, cpu).map_err(Error::run)?;
        Ok(Session { graph, runtime, runs: AtomicU64::new(0) })
    }

    /// Computes the outputs, in the model's order, from inputs given by name.
    ///
    /// Random operators give new numbers in each run, and the same ones in each session.
    pub fn run(&self, inputs: &[(String, Tensor)]) -> Result<Vec<(String, Tensor)>, Error> {
        let inputs: Vec<_> =
            inputs.iter().map(|(name, tensor)| (name.clone(), tensor.clone().into())).collect();
        let as_tensor = |(name, datum): (String, Datum)| match datum {
            Datum::Tensor(tensor) => Ok((name, tensor)),
            other => Err(Error::usage(format!(
                "the output {} is {}, which only `run_data` returns",
                quote_name(&name),
                other.kind()
            ))),
        };
        self.run_data(&inputs)?.into_iter().map(as_tensor).collect()
    }

    /// Like [`run`](Self::run), for a model that takes or gives sequences, maps or optionals.
    pub fn run_data(&self, inputs: &[(String, Datum)]) -> Result<Vec<(String, Datum)>, Error> {
        self.run_bound(inputs::bind(&self.graph, inputs)?, &self.next_context())
    }

    fn run_bound(&self, values: Values, context: &Context) -> Result<Vec<(String, Datum)>, Error> {
        let required: Vec<_> =
            self.graph.required_inputs().map(|port| values[&port.value].clone()).collect();
        let outputs = if required.len() == values.len() {
            self.runtime.run(required, context.seed)
        } else {
            // A weight is overridden, which the plan has packed already.
            interpreter::run(&self.graph, values, context)
        };
        Ok(self.named(outputs.map_err(Error::run)?))
    }

    /// Like [`run_data`](Self::run_data), but node by node and so slower. `visit` sees each node.
    pub fn trace(
        &self,
        inputs: &[(String, Datum)],
        visit: &mut dyn FnMut(Traced),
    ) -> Result<Vec<(String, Datum)>, Error> {
        let (graph, values) = (&self.graph, inputs::bind(&self.graph, inputs)?);
        let outputs =
            Interpreter::new(graph, values, self.next_context(), &mut Tracer { graph, visit })
                .run();
        Ok(self.named(outputs.map_err(Error::run)?))
    }

    /// Times each step of a run, for `bench --profile`.
    #[doc(hidden)]
    pub fn profile(&self, inputs: &[(String, Datum)]) -> Result<Vec<StepTime>, Error> {
        let values = inputs::bind(&self.graph, inputs)?;
        let required = self.graph.required_inputs().map(|port| values[&port.value].clone());
        self.runtime.profile(required.collect()).map_err(Error::run)
    }

    /// The floating-point operations per second that its threads can reach.
    #[doc(hidden)]
    pub fn peak_flops(&self) -> f64 {
        onnxsmith_kernels::peak_flops(self.runtime.cpu())
    }

    /// Seeded random inputs that suit their use. `shapes` gives sizes to dynamic axes; for the
    /// others, the first sizes on which the model runs are taken.
    pub fn generate_inputs(&self, shapes: &[InputShape]) -> Result<Vec<(String, Datum)>, Error> {
        let mut graph = self.graph.clone();
        apply_shapes(&mut graph, shapes)?;
        let is_open = |port: &_| {
            let shape = crate::Port::new(&graph, port).shape;
            shape
                .is_none_or(|shape| shape.iter().any(|size| !matches!(size, crate::Size::Fixed(_))))
        };
        let tried = if graph.required_inputs().any(is_open) { usize::MAX } else { 0 };
        let generator = Generator::new(&graph);
        let runs = |values: &Values| self.run_bound(values.clone(), &self.context(0)).is_ok();
        let fitting = generator.trials().take(tried).flatten().find(runs).map(Ok);
        let values = fitting.or_else(|| generator.trials().next()).expect("there are trials");
        let mut values = values.map_err(Error::usage)?;
        let named = |port: &onnxsmith_graph::Port| {
            Some((graph[port.value].name.clone(), values.remove(&port.value)?))
        };
        Ok(graph.required_inputs().filter_map(named).collect())
    }

    fn context(&self, seed: u64) -> Context<'_> {
        Context { cpu: self.runtime.cpu(), seed, most_tensor_bytes: TENSOR_BYTES.get() }
    }

    fn next_context(&self) -> Context<'_> {
        self.context(self.runs.fetch_add(1, Ordering::Relaxed))
    }

    fn named(&self, outputs: Vec<Datum>) -> Vec<(String, Datum)> {
        let names =
            self.graph.main().outputs.iter().map(|port| self.graph[port.value].name.clone());
        names.zip(outputs).collect()
    }

    /// The number of threads that a run uses.
    pub fn threads(&self) -> usize {
        self.runtime.cpu().threads()
    }

    /// Whether [`bfloat16`](SessionOptions::bfloat16) was asked for, and the processor has it.
    pub fn uses_bfloat16(&self) -> bool {
        self.runtime.cpu().rounds_factors()
    }

    /// The instruction set of the kernels: `avx512`, `avx2`, `neon` or `portable`.
    pub fn instruction_set(&self) -> &'static str {
        self.runtime.cpu().isa().name()
    }
}

struct Tracer<'a> {
    graph: &'a Graph,
    visit: &'a mut dyn FnMut(Traced),
}

impl Watch for Tracer<'_> {
    fn observe(&mut self, id: NodeId, outputs: &[Datum]) {
        let (graph, node) = (self.graph, &self.graph[id]);
        let owners = std::iter::successors(Some(id), |&inner| graph[graph.body_of(inner)].owner);
        let given = node.outputs.iter().zip(outputs);
        (self.visit)(Traced {
            name: &node.name,
            op_type: &node.op_type,
            depth: owners.count() - 1,
            inputs: node.inputs.iter().flatten().map(|&value| &*graph[value].name).collect(),
            outputs: given
                .filter_map(|(value, datum)| Some((&*graph[(*value)?].name, datum)))
                .collect(),
        });
    }
}
