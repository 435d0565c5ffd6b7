//! The runtime against the interpreter. These are unit tests because they also look at the plan,
//! and at whether kernels accept their steps: a kernel that always declined would agree too.

mod chains;
mod fused;
mod images;
mod pieces;
mod planning;
mod products;
mod quantized;
mod random_graphs;
mod spelled_out;

use fastrand::Rng;
use onnxsmith_ambient::limits::TENSOR_BYTES;
use onnxsmith_graph::{Graph, Model, StoredTensor};
use onnxsmith_kernels::{Cpu, Isa};
use onnxsmith_ops::{Context, Fact, interpreter};
use onnxsmith_tensor::{Datum, Tensor};

use crate::Runtime;
use crate::run::Run;
use crate::steps::Work;
use crate::workspace::Workspace;

const SEED: u64 = 7;
/// As a share of the output's largest finite magnitude, or of 1 if that is smaller.
const TOLERANCE: f32 = 2e-5;

/// A shape for each input.
type Shapes<'a> = &'a [&'a [usize]];

/// A model, planned for each instruction set on one thread and on three.
struct Case {
    text: String,
    graph: Graph,
    runtimes: Vec<Runtime>,
}

/// Inputs whose names begin with `w` become seeded weights, and those with `var` positive ones.
fn parse(opset: i64, text: &str) -> Graph {
    parse_model(opset, text).graph
}

fn parse_model(opset: i64, text: &str) -> Model {
    let text =
        format!("<ir_version: 10, opset_import: [\"\" : {opset}, \"com.microsoft\" : 1]> g {text}");
    let mut model = Model::parse(&text).unwrap_or_else(|error| panic!("{error} in {text}"));
    let graph = &mut model.graph;
    let mut rng = Rng::with_seed(SEED);
    for port in graph.main().inputs.clone() {
        let values = match &graph[port.value].name {
            name if name.starts_with('w') => -0.5..0.5,
            name if name.starts_with("var") => 0.5..1.5,
            _ => continue,
        };
        let shape = Fact::declared(port.annotation.tensor_type().unwrap()).fixed_shape().unwrap();
        let tensor = filled(&shape, || values.start + rng.f32() * (values.end - values.start));
        graph.set_initializer(port.value, StoredTensor::new(tensor));
    }
    graph.freeze_weights();
    model
}

fn filled(shape: &[usize], element: impl FnMut() -> f32) -> Tensor {
    Tensor::new(shape, std::iter::repeat_with(element).take(shape.iter().product()).collect())
        .unwrap()
}

/// About `odd` elements of each input are NaN or infinite.
fn random_inputs(shapes: Shapes, odd: usize) -> Vec<Tensor> {
    let mut rng = Rng::with_seed(SEED + odd as u64 + 1);
    let input = |shape: &&[usize]| {
        filled(shape, || match rng.usize(..shape.iter().product::<usize>()) < odd {
            true => [f32::NAN, f32::INFINITY, f32::NEG_INFINITY][rng.usize(..3)],
            false => rng.f32() * 4.0 - 2.0,
        })
    };
    shapes.iter().map(input).collect()
}

fn interpret(graph: &Graph, inputs: &[Tensor]) -> Result<Vec<Tensor>, crate::RunError> {
    let cpu = &Cpu::with_isa(*Isa::available().last().unwrap(), 1).unwrap();
    let inputs = graph.main().inputs.iter().map(|port| port.value).zip(data(inputs)).collect();
    let context = Context { cpu, seed: SEED, most_tensor_bytes: TENSOR_BYTES.get() };
    interpreter::run(graph, inputs, &context).map(tensors)
}

fn data(tensors: &[Tensor]) -> Vec<Datum> {
    tensors.iter().cloned().map(Datum::from).collect()
}

fn tensors(data: Vec<Datum>) -> Vec<Tensor> {
    data.iter().map(|datum| datum.as_tensor().unwrap().clone()).collect()
}

impl Runtime {
    fn run_tensors(&self, inputs: Vec<Tensor>, seed: u64) -> Result<Vec<Tensor>, crate::RunError> {
        self.run(data(&inputs), seed).map(tensors)
    }
}

impl Case {
    fn new(text: &str) -> Case {
        Case::at_opset(20, text)
    }

    fn at_opset(opset: i64, text: &str) -> Case {
        let mut model = parse_model(opset, text);
        let graph = model.graph.clone();
        crate::unfuse(&mut model);
        let cpus = Isa::available()
            .into_iter()
            .flat_map(|isa| [1, 3].map(|threads| Cpu::with_isa(isa, threads)));
        let runtimes = cpus.map(|cpu| Runtime::new(&model.graph, cpu.unwrap()).unwrap()).collect();
        Case { text: text.to_owned(), graph, runtimes }
    }

    /// Each step as its nodes joined by `+`, or by `>` in a chain, and in brackets if it has no kernel.
    fn plan(&self) -> String {
        let Runtime { graph, plan, kernels, .. } = &self.runtimes[0];
        let steps = plan.steps.iter().zip(kernels).map(|(step, kernel)| {
            let nodes: Vec<_> =
                step.members.iter().map(|member| &*graph[member.node].op_type).collect();
            let nodes = nodes.join(if matches!(step.work, Work::Chain(_)) { ">" } else { "+" });
            if kernel.is_some() { nodes } else { format!("({nodes})") }
        });
        steps.collect::<Vec<_>>().join(" ")
    }

    #[track_caller]
    fn plans(&self, expected: &str) -> &Case {
        assert_eq!(self.plan(), expected, "{}", self.text);
        self
    }

    /// Every kernel accepts inputs of these shapes, and the results are the interpreter's.
    #[track_caller]
    fn is_tuned_for(&self, shapes: Shapes) -> &Case {
        let Runtime { graph, plan, kernels, cpu, .. } = &self.runtimes[0];
        let mut workspace = Workspace::new(graph.value_capacity(), plan.steps.len());
        let mut run = Run::new(graph, cpu, &mut workspace, data(&random_inputs(shapes, 0)), SEED);
        for (step, kernel) in plan.steps.iter().zip(kernels) {
            let declines =
                kernel.as_deref().is_some_and(|kernel| run.offer(step, kernel).is_none());
            assert!(
                !declines,
                "{} declines {shapes:?} in {}",
                graph[step.last().node].op_type,
                self.text
            );
            run.step(step, kernel.as_deref()).unwrap();
        }
        self.agrees_on(shapes)
    }

    #[track_caller]
    fn agrees_on(&self, shapes: Shapes) -> &Case {
        for odd in [0, 1, 4] {
            self.agrees_for(&random_inputs(shapes, odd));
        }
        self
    }

    #[track_caller]
    fn agrees_for(&self, inputs: &[Tensor]) {
        let expected = interpret(&self.graph, inputs).unwrap();
        for runtime in &self.runtimes {
            let actual = runtime.run_tensors(inputs.to_vec(), SEED).unwrap();
            assert_eq!(actual.len(), expected.len());
            for (index, (actual, expected)) in actual.iter().zip(&expected).enumerate() {
                if let Some(difference) = difference(actual, expected) {
                    panic!(
                        "output {index}: {difference}\n{inputs:?}\n{:?}\n{}\n{}",
                        runtime.cpu(),
                        self.plan(),
                        self.text
                    );
                }
            }
        }
    }

    /// The interpreter refuses inputs of these shapes, and the runtime says the same.
    #[track_caller]
    fn fails_on(&self, shapes: Shapes) -> &Case {
        let inputs = random_inputs(shapes, 0);
        let expected = interpret(&self.graph, &inputs).unwrap_err().to_string();
        for runtime in &self.runtimes {
            assert_eq!(
                runtime.run_tensors(inputs.clone(), SEED).unwrap_err().to_string(),
                expected
            );
        }
        self
    }
}

fn difference(actual: &Tensor, expected: &Tensor) -> Option<String> {
    if (actual.dtype(), actual.shape()) != (expected.dtype(), expected.shape()) {
        return Some(format!("{actual:?} is not {expected:?}"));
    }
    let [actual, expected] = [actual, expected].map(|tensor| tensor.to_vec::<f32>().unwrap());
    let largest =
        expected.iter().filter(|x| x.is_finite()).fold(1f32, |largest, x| largest.max(x.abs()));
    let agree =
        |a: f32, b: f32| a == b || a.is_nan() && b.is_nan() || (a - b).abs() <= TOLERANCE * largest;
    let at = actual.iter().zip(&expected).position(|(&a, &b)| !agree(a, b))?;
    Some(format!("element {at} is {}, not {}", actual[at], expected[at]))
}
