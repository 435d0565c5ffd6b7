//! The element type that the rest of a graph expects of a value.

use std::collections::{HashSet, VecDeque};

use onnxsmith_graph::{Graph, Node, TensorType, Use, ValueId};
use onnxsmith_ops::{Parameter, Signature};
use onnxsmith_tensor::DType;

/// Keeps the search from making the repair of a long graph quadratic.
const MOST_VISITED: usize = 1 << 14;

/// The node's outputs that have the type of an input parameter.
pub(crate) fn outputs_like(node: &Node, signature: &Signature, input: &Parameter) -> Vec<ValueId> {
    let is_alike = |&index: &usize| {
        !input.is_mixed && signature.output(index).is_some_and(|y| y.variable == input.variable)
    };
    (0..node.outputs.len()).filter(is_alike).filter_map(|index| node.output(index)).collect()
}

/// Follows values through the nodes that keep their type, to the nearest declared output or
/// parameter that takes only one type.
pub(crate) fn expected_type(graph: &Graph, values: Vec<ValueId>) -> Option<DType> {
    let mut seen: HashSet<_> = values.iter().copied().collect();
    let mut waiting = VecDeque::from(values);
    while let Some(value) = waiting.pop_front().filter(|_| seen.len() <= MOST_VISITED) {
        for &used in graph[value].uses.iter().rev() {
            let demanded = match used {
                Use::Output(body, index) => {
                    graph[body].outputs[index].annotation.tensor_type().and_then(TensorType::dtype)
                }
                Use::Input(node, index) => {
                    let Ok(signature) = Signature::of(&graph[node]) else { continue };
                    let Some(input) = signature.input(index) else { continue };
                    let onward = outputs_like(&graph[node], signature, input);
                    waiting.extend(onward.into_iter().filter(|&output| seen.insert(output)));
                    match input.types[..] {
                        [only] | ["int32", only @ "int64"] => DType::from_name(only),
                        _ => None,
                    }
                }
            };
            if demanded.is_some() {
                return demanded;
            }
        }
    }
    None
}
