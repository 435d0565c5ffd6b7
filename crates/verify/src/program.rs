//! Shows that a compiled program computes what its graph does.

use onnxsmith_graph::{Graph, quote_name};
use onnxsmith_kernels::Cpu;
use onnxsmith_ops::Facts;
use onnxsmith_ops::interpreter::{Values, look_up};
use onnxsmith_tensor::{Datum, Tensor};

use crate::compare::{compare, lacks_numbers};
use crate::run::{Run, Stop};
use crate::steps::first_wrong_step;
use crate::trial::Trial;
use crate::{Generator, MOST_INPUT_SETS, Verdict, conclude, input_sets, is_enough, show_progress};

/// Code outside this process.
pub trait Program {
    /// The outputs, in the graph's order.
    fn run(&mut self, feed: &Feed) -> Result<Vec<Datum>, Failure>;

    /// The outputs of a run, and as many values of the main body as the program ever holds.
    fn trace(&mut self, feed: &Feed) -> Result<Values, Failure>;
}

/// What one run takes.
pub struct Feed {
    /// In the graph's order.
    pub inputs: Vec<Datum>,
    /// What its generator is to give, call by call: standard normal numbers, uniform ones from 0 to 1, or classes.
    pub draws: Vec<Tensor>,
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
    // Outputs that come out empty say nothing of the code, unless they always do or were asked for.
    let facts = Facts::of(graph);
    let is_fixed = graph.main().outputs.iter().all(|port| facts[port.value].fixed_len().is_some());
    let mut shows_enough = is_fixed || given.is_some();
    let (mut trials, mut obstacles, mut operations) = (Vec::new(), Vec::new(), 0u64);
    for (seed, inputs) in (0..).zip(input_sets(given, &generator, None)) {
        if is_enough((trials.len(), MOST_INPUT_SETS), seed, operations, false) {
            break;
        }
        show_progress("verifying the code", trials.len(), operations);
        let outcome = inputs.and_then(|inputs| {
            let mut run = Run::new(graph, &inputs, cpu, seed);
            run.draws = Some(Vec::new());
            let expected = run.outputs(inputs.clone());
            operations = operations.saturating_add(run.operations);
            let failed = |stop: Stop| format!("the model could not be run: {}", stop.cause());
            Ok((expected.map_err(failed)?, inputs, run))
        });
        match outcome {
            Ok((expected, inputs, run)) => match trial(graph, program, &run, inputs, &expected) {
                Ok(trial) => {
                    shows_enough |=
                        expected.iter().flat_map(Datum::tensors).any(|it| !it.is_empty());
                    trials.push(trial)
                }
                Err(verdict) => return verdict,
            },
            Err(obstacle) => obstacles.push(obstacle),
        }
    }
    match trials.is_empty() {
        true => Verdict::NotVerified(obstacles.swap_remove(0)),
        false if !shows_enough => Verdict::NotVerified("every output is empty".to_owned()),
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
    let ordered = graph.required_inputs().map(|port| inputs[&port.value].clone()).collect();
    let feed = Feed { inputs: ordered, draws: run.draws.clone().unwrap_or_default() };
    let actual = program.run(&feed)?;
    if actual.len() != expected.len() {
        let detail = format!("there are {} outputs, not {}", actual.len(), expected.len());
        return Err(Failure::Wrong(detail).into());
    }
    let (mut largest_difference, mut amplified) = (0f64, None);
    for ((port, expected), actual) in graph.main().outputs.iter().zip(expected).zip(&actual) {
        // Even a shape may come of rounding, if it depends on data.
        let difference = compare(expected, actual, 0.0);
        let detail = format!("the output {} {difference}", quote_name(&graph[port.value].name));
        largest_difference = largest_difference.max(difference.share());
        amplified = amplified.or((!difference.is_within_tolerance()).then_some(detail));
    }
    if let Some(detail) = &amplified {
        let unexplained = |_| Failure::Wrong(detail.clone());
        let held = program.trace(&feed).map_err(unexplained)?;
        // The trace speaks for the program only if it ends as the program did.
        let is_alike = graph.main().outputs.iter().zip(&actual).all(|(port, actual)| {
            let is_computed = graph.producer(port.value).is_some();
            held.get(&port.value).is_some_and(|it| compare(actual, it, 0.0).is_within_tolerance())
                && (is_computed || look_up(graph, &inputs, port.value).as_ref() == Some(actual))
        });
        first_wrong_step(graph, run, inputs, &held)?;
        is_alike.then_some(()).ok_or(Failure::Wrong(detail.clone()))?;
    }
    Ok(Trial {
        largest_difference,
        amplified,
        lacks_numbers: expected.iter().map(lacks_numbers).collect(),
        ..Trial::default()
    })
}
