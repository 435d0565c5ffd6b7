//! Checks a program's inner tensors one by one, so that no rounding error is carried on.

use onnxsmith_graph::{BodyId, Graph, NodeId};
use onnxsmith_ops::Call;
use onnxsmith_ops::interpreter::{Interpreter, Values, describe_node, look_up};
use onnxsmith_tensor::{DType, Datum, Tensor};

use crate::compare::{compare, tolerance};
use crate::program::Failure;
use crate::run::Run;

/// Computes each value that the program holds from the program's own earlier ones.
pub(crate) fn first_wrong_step<'a>(
    graph: &'a Graph,
    run: &Run<'a>,
    inputs: Values,
    held: &Values,
) -> Result<(), Failure> {
    let mut run = run.mirror(graph);
    let mut interpreter = run.interpreter(inputs);
    for id in graph.nodes(BodyId::MAIN) {
        let node = describe_node(graph, &graph[id]);
        let outputs = interpreter
            .eval_node(id)
            .map_err(|fault| Failure::Wrong(format!("{node}: {fault}")))?;
        for (value, expected) in graph[id].outputs.iter().zip(outputs.clone()) {
            let Some(value) = *value else { continue };
            let is_a_tie = |actual| {
                is_rounded_otherwise(graph, id, &interpreter.values, held, actual) == Some(true)
            };
            let datum = match held.get(&value).map(|it| (it, compare(&expected, it, 0.0))) {
                Some((actual, difference)) if difference.is_within_tolerance() => actual.clone(),
                Some((actual, difference)) if difference.may_be_rounding() && is_a_tie(actual) => {
                    actual.clone()
                }
                Some((_, difference)) => {
                    let detail = format!("the result of {node} {difference}");
                    let has_bodies = graph[id].bodies().next().is_some();
                    return Err(
                        match has_bodies && amplifies(graph, id, &mut interpreter, &outputs) {
                            true => Failure::Untried(format!(
                                "{detail}, but the last bit of its operands changes it too"
                            )),
                            false => Failure::Wrong(detail),
                        },
                    );
                }
                None => expected,
            };
            interpreter.values.insert(value, datum);
        }
    }
    Ok(())
}

/// Whether the node's results leave the tolerance when its floats change in their last bits. A program
/// holds nothing from inside a subgraph, so its steps there cannot be told apart.
fn amplifies(graph: &Graph, id: NodeId, interpreter: &mut Interpreter, outputs: &[Datum]) -> bool {
    let nudged = |value| {
        let tensor =
            interpreter.values.get(&value)?.as_tensor().filter(|it| it.dtype() == DType::F32)?;
        let numbers =
            tensor.as_slice::<f32>().ok()?.iter().map(|it| it * (1.0 + 2.0 * f32::EPSILON));
        Some((value, Tensor::new(tensor.shape(), numbers.collect()).ok()?.into()))
    };
    let changed: Values = graph.reads(id).into_iter().filter_map(nudged).collect();
    interpreter.values.extend(changed);
    let differs = |(a, b): (&Datum, &Datum)| !compare(a, b, 0.0).is_within_tolerance();
    interpreter.eval_node(id).is_ok_and(|again| outputs.iter().zip(&again).any(differs))
}

/// A fused step quantises numbers that it never stores. Its result is right if numbers within the
/// tolerance of the interpreter's would give it.
fn is_rounded_otherwise(
    graph: &Graph,
    id: NodeId,
    values: &Values,
    held: &Values,
    actual: &Datum,
) -> Option<bool> {
    let before =
        graph[id].input(0).filter(|it| graph[id].is("DequantizeLinear") && !held.contains_key(it));
    let nodes = match before {
        Some(bytes) => vec![graph.producer(bytes)?, id],
        None => vec![id],
    };
    let unstored = graph[nodes[0]]
        .input(0)
        .filter(|it| graph[nodes[0]].is("QuantizeLinear") && !held.contains_key(it));
    let tensor_of = |value| look_up(graph, values, value)?.as_tensor().cloned();
    let numbers = tensor_of(unstored.filter(|&it| graph.producer(it).is_some())?)?;
    let exact = numbers.to_vec::<f64>().ok()?;
    let largest = exact.iter().map(|it| it.abs()).filter(|it| it.is_finite()).fold(0.0, f64::max);
    let result = |sign: f64| {
        let moved =
            exact.iter().map(|it| it + sign * largest * tolerance(numbers.dtype())).collect();
        let first = Tensor::new(numbers.shape(), moved).ok()?.cast(numbers.dtype()).ok()?;
        let last = nodes.iter().try_fold(first, |x, &node| {
            let call = Call::read(&graph[node]).ok()?;
            call.operator.fold(&call.tensors(tensor_of).ok()?.with(0, Some(x))).ok()?.pop()
        });
        last?.to_vec::<f64>().ok()
    };
    let bounds = result(-1.0)?.into_iter().zip(result(1.0)?);
    let actual = actual.as_tensor()?.to_vec::<f64>().ok()?;
    Some(bounds.zip(actual).all(|((a, b), own)| (a.min(b)..=a.max(b)).contains(&own)))
}
