//! Shows that a compiled program computes what its graph does.

use onnxsmith_graph::{BodyId, Graph, Node, NodeId, quote_name};
use onnxsmith_kernels::Cpu;
use onnxsmith_ops::interpreter::{Values, describe_node, look_up};
use onnxsmith_ops::{Call, operators as op};
use onnxsmith_tensor::Datum;

use crate::compare::{Difference, compare, has_a_number};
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
    let mut draws = graph.nodes_within(BodyId::MAIN).into_iter().filter(|&id| is_draw(&graph[id]));
    if let Some(id) = draws.find(|&id| graph.body_of(id) != BodyId::MAIN) {
        let node = describe_node(graph, &graph[id]);
        return Verdict::NotVerified(format!("{node} draws other random numbers in the code"));
    }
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
            Ok((expected, inputs, run)) => match trial(graph, program, &run, inputs, expected) {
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
    mut expected: Vec<Datum>,
) -> Result<Trial, Verdict> {
    let ordered: Vec<_> = graph.required_inputs().map(|port| inputs[&port.value].clone()).collect();
    let actual = program.run(&ordered)?;
    if graph.nodes(BodyId::MAIN).any(|id| is_draw(&graph[id])) {
        // The program has a random stream of its own, so the graph must take its draws.
        let held = program.trace(&ordered)?;
        let draws = |id: NodeId| is_draw(&graph[id]);
        expected = follow(graph, run, inputs.clone(), &held, draws).map_err(Failure::Wrong)?;
    }
    if actual.len() != expected.len() {
        let detail = format!("there are {} outputs, not {}", actual.len(), expected.len());
        return Err(Failure::Wrong(detail).into());
    }
    let (mut largest_difference, mut amplified) = (0f64, None);
    for ((port, expected), actual) in graph.main().outputs.iter().zip(&expected).zip(&actual) {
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
        follow(graph, run, inputs, &held, |_| true).map_err(Failure::Wrong)?;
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

fn is_draw(node: &Node) -> bool {
    Call::read(node)
        .is_ok_and(|it| it.get::<op::Random>().is_some() || it.get::<op::Multinomial>().is_some())
}

/// Runs the graph and gives its outputs. After each of the chosen nodes it checks the program's own
/// results and goes on with those, so that no rounding error is carried on.
fn follow<'a>(
    graph: &'a Graph,
    run: &Run<'a>,
    inputs: Values,
    held: &Values,
    is_chosen: impl Fn(NodeId) -> bool,
) -> Result<Vec<Datum>, String> {
    let mut run = run.mirror(graph);
    let mut interpreter = run.interpreter(inputs);
    for id in graph.nodes(BodyId::MAIN) {
        let node = describe_node(graph, &graph[id]);
        let outputs = interpreter.eval_node(id).map_err(|fault| format!("{node}: {fault}"))?;
        let fits = |it: &Difference| {
            if is_draw(&graph[id]) { it.may_be_rounding() } else { it.is_within_tolerance() }
        };
        for (value, expected) in graph[id].outputs.iter().zip(outputs) {
            let Some(value) = *value else { continue };
            let own = held.get(&value).filter(|_| is_chosen(id));
            let datum = match own.map(|it| (it, compare(&expected, it, 0.0))) {
                Some((actual, difference)) if fits(&difference) => actual.clone(),
                Some((_, difference)) => return Err(format!("the result of {node} {difference}")),
                None => expected,
            };
            interpreter.values.insert(value, datum);
        }
    }
    let outputs = graph.main().outputs.iter();
    Ok(outputs.filter_map(|port| look_up(graph, &interpreter.values, port.value)).collect())
}
