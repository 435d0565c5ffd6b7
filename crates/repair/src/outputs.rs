//! Gives outputs the element types that are declared for them.

use onnxsmith_graph::{Attribute, BodyId, Graph, Node, Origin, TensorType, quote_name};
use onnxsmith_ops::{Facts, OLDEST_WRITTEN_OPSET};
use onnxsmith_rewrite::{Diagnostic, FixKind};
use onnxsmith_tensor::DType;

use crate::expectation::expected_type;

/// Has a body return, in place of an output, what a new node makes of it.
pub(crate) fn pass_through(
    graph: &mut Graph,
    body: BodyId,
    index: usize,
    node: Node,
    name: String,
) {
    let (old, new) = (graph[body].outputs[index].value, graph.add_value(body, name));
    graph.insert_node(
        body,
        None,
        Node { inputs: vec![Some(old)], outputs: vec![Some(new)], ..node },
    );
    graph.redirect_output(body, index, new);
}

/// Casts each output that is computed in another width than declared. Callers rely on the
/// declaration. Between integers and floats, either could be what is wrong.
pub(crate) fn cast_to_declared(graph: &mut Graph, facts: &Facts, opset: i64) -> Vec<Diagnostic> {
    let opset = opset.max(OLDEST_WRITTEN_OPSET);
    let mut found = Vec::new();
    for body in graph.all_bodies() {
        for index in 0..graph[body].outputs.len() {
            let value = graph[body].outputs[index].value;
            let Some(from) = facts[value].dtype else { continue };
            let Some((to, source)) = wanted_type(graph, facts, body, index) else { continue };
            // An input that is returned as it is cannot give its name to a Cast.
            let is_given = body == BodyId::MAIN && graph[value].origin == Origin::Input;
            if to == from || !differ_in_width_only(to, from) || is_given {
                continue;
            }
            let name = graph[value].name.clone();
            let message = format!("the output {} is {from}, and {source} {to}", quote_name(&name));
            let assumption = format!("{to} is meant, so the output is cast");
            found.push(
                Diagnostic::error("output-type", message).fixed(FixKind::Assumed, assumption),
            );
            graph.rename_value_apart(value, &format!("{name}_{from}"));
            let attributes = vec![Attribute::new("to", to)];
            let cast =
                Node { op_type: "Cast".into(), opset: Some(opset), attributes, ..Node::default() };
            pass_through(graph, body, index, cast, name);
            let new = graph[body].outputs[index].value;
            for later in index + 1..graph[body].outputs.len() {
                if body == BodyId::MAIN && graph[body].outputs[later].value == value {
                    graph.redirect_output(body, later, new);
                }
            }
        }
    }
    found
}

pub(crate) fn differ_in_width_only(a: DType, b: DType) -> bool {
    use DType::*;
    [&[F16, BF16, F32, F64][..], &[I32, I64]]
        .iter()
        .any(|kind| kind.contains(&a) && kind.contains(&b))
}

/// The type that an output must have, and words for where that comes from.
fn wanted_type(
    graph: &Graph,
    facts: &Facts,
    body: BodyId,
    index: usize,
) -> Option<(DType, &'static str)> {
    let port = &graph[body].outputs[index];
    let declared = port.annotation.tensor_type().and_then(TensorType::dtype);
    let Some(owner) = graph[body].owner.map(|owner| &graph[owner]) else {
        return Some((declared?, "is declared as"));
    };
    if owner.is("Loop") {
        return Some((facts[owner.input(index + 1)?].dtype?, "the loop's state starts as"));
    }
    let other = owner.bodies().find(|&other| other != body).filter(|_| owner.is("If"))?;
    let (own, other) =
        (facts[port.value].dtype?, facts[graph[other].outputs.get(index)?.value].dtype?);
    let expected = expected_type(graph, Vec::from_iter(owner.output(index)));
    let gives_way = match expected.filter(|expected| [own, other].contains(expected)) {
        Some(expected) => expected == other,
        None => declared == Some(other) || own.bits() < other.bits(),
    };
    gives_way.then_some((other, "the other branch gives"))
}
