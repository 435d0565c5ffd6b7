//! Shows that a compiled program computes what its graph does.

use onnxsmith_graph::{BodyId, Graph, quote_name};
use onnxsmith_kernels::Cpu;
use onnxsmith_ops::interpreter::{Values, describe_node};
use onnxsmith_tensor::Datum;

use crate::compare::{compare, has_a_number};
use crate::run::{Run, Stop};
use crate::trial::Trial;
use crate::{Generator, MOST_INPUT_SETS, Verdict, conclude, input_sets, is_enough};

/// Code outside this process. Inputs and outputs are in the graph's order.
pub trait Program {
    fn run(&mut self, inputs: &[Datum]) -> Result<Vec<Datum>, Failure>;

    /// The outputs of a run, and as many values of the main body as the program ever holds.
    fn trace(&mut self, inputs: &[Datum]) -> Result<Values, Failure>;
}

pub enum Failure {
    /// The program itself is at fault.
    Wrong(String),
    /// It could not be tried, so nothing is shown.
    Untried(String),
}

impl From<Failure> for Verdict {
    fn from(failure: Failure) -> Verdict {
        match failure {
            Failure::Wrong(detail) => Verdict::Differ { rule: None, detail },
            Failure::Untried(reason) => Verdict::NotVerified(reason),
        }
    }
}

/// Compares them on the given inputs, or else on generated ones.
pub fn verify_program(
    graph: &Graph,
    program: &mut dyn Program,
    given: Option<Values>,
    cpu: &Cpu,
) -> Verdict {
    let generator = Generator::new(graph);
    let (mut trials, mut obstacles, mut operations) = (Vec::new(), Vec::new(), 0u64);
    for (seed, inputs) in (0..).zip(input_sets(given, &generator, None)) {
        if is_enough((trials.len(), MOST_INPUT_SETS), seed, operations, false) {
            break;
        }
        let outcome = inputs.and_then(|inputs| {
            let mut run = Run::new(graph, &inputs, cpu, seed);
            let expected = run.outputs(inputs.clone());
            operations = operations.saturating_add(run.operations);
            let failed = |stop: Stop| format!("the model could not be run: {}", stop.cause());
            Ok((expected.map_err(failed)?, inputs, run))
        });
        match outcome {
            Ok((expected, inputs, run)) => match trial(graph, program, &run, inputs, &expected) {
                Ok(trial) => trials.push(trial),
                Err(verdict) => return verdict,
            },
            Err(obstacle) => obstacles.push(obstacle),
        }
    }
    match trials.is_empty() {
        true => Verdict::NotVerified(obstacles.swap_remove(0)),
        false => conclude(graph, &trials, obstacles.len()),
    }
}

fn trial<'a>(
    graph: &'a Graph,
    program: &mut dyn Program,
    run: &Run<'a>,
    inputs: Values,
    expected: &[Datum],
) -> Result<Trial, Verdict> {
    let ordered: Vec<_> = graph.required_inputs().map(|port| inputs[&port.value].clone()).collect();
    let actual = program.run(&ordered)?;
    if actual.len() != expected.len() {
        let detail = format!("there are {} outputs, not {}", actual.len(), expected.len());
        return Err(Failure::Wrong(detail).into());
    }
    let (mut largest_difference, mut amplified) = (0f64, None);
    for ((port, expected), actual) in graph.main().outputs.iter().zip(expected).zip(&actual) {
        let difference = compare(expected, actual, 0.0);
        let detail = format!("the output {} {difference}", quote_name(&graph[port.value].name));
        if !difference.may_be_rounding() {
            return Err(Failure::Wrong(detail).into());
        }
        largest_difference = largest_difference.max(difference.share());
        amplified = amplified.or((!difference.is_within_tolerance()).then_some(detail));
    }
    if let Some(detail) = &amplified {
        let unexplained = |_| Failure::Wrong(detail.clone());
        let held = program.trace(&ordered).map_err(unexplained)?;
        // The trace speaks for the program only if it ends as the program did.
        let is_alike = graph.main().outputs.iter().zip(&actual).all(|(port, actual)| {
            held.get(&port.value).is_some_and(|it| compare(actual, it, 0.0).is_within_tolerance())
        });
        first_wrong_step(graph, run, inputs, &held).map_err(Failure::Wrong)?;
        is_alike.then_some(()).ok_or(Failure::Wrong(detail.clone()))?;
    }
    let has_elements = |output: &Datum| output.tensors().iter().any(|tensor| !tensor.is_empty());
    Ok(Trial {
        largest_difference,
        amplified,
        stand_ins: 0,
        reached: Default::default(),
        lacks_numbers: expected.iter().map(|it| has_elements(it) && !has_a_number(it)).collect(),
    })
}

/// Computes each value that the program holds from the program's own earlier ones, so that no
/// rounding error is carried on.
fn first_wrong_step<'a>(
    graph: &'a Graph,
    run: &Run<'a>,
    inputs: Values,
    held: &Values,
) -> Result<(), String> {
    let mut run = run.mirror(graph);
    let mut interpreter = run.interpreter(inputs);
    for id in graph.nodes(BodyId::MAIN) {
        let node = describe_node(graph, &graph[id]);
        let outputs = interpreter.eval_node(id).map_err(|fault| format!("{node}: {fault}"))?;
        for (value, expected) in graph[id].outputs.iter().zip(outputs) {
            let Some(value) = *value else { continue };
            let datum = match held.get(&value).map(|it| (it, compare(&expected, it, 0.0))) {
                Some((actual, difference)) if difference.is_within_tolerance() => actual.clone(),
                Some((_, difference)) => return Err(format!("the result of {node} {difference}")),
                None => expected,
            };
            interpreter.values.insert(value, datum);
        }
    }
    Ok(())
}
