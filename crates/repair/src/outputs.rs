//! Gives outputs the element types that are declared for them.

use onnxsmith_graph::{Attribute, BodyId, Graph, Node, TensorType, ValueId, quote_name};
use onnxsmith_ops::{Facts, OLDEST_WRITTEN_OPSET};
use onnxsmith_rewrite::{Diagnostic, FixKind};
use onnxsmith_tensor::DType;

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
            let port = &graph[body].outputs[index];
            let (value, declared) = (port.value, port.annotation.tensor_type());
            let Some((to, from)) = declared.and_then(TensorType::dtype).zip(facts[value].dtype)
            else {
                continue;
            };
            let is_own = graph.producer(value).is_some() || graph[value].initializer.is_some();
            let is_binding =
                body == BodyId::MAIN || counterpart(graph, facts, body, index) == Some(to);
            if to == from || !differ_in_width_only(to, from) || !is_own || !is_binding {
                continue;
            }
            let name = graph[value].name.clone();
            let message =
                format!("the output {} is declared as {to}, but is {from}", quote_name(&name));
            let assumption = "the declaration holds, so the output is cast";
            found.push(
                Diagnostic::error("output-type", message).fixed(FixKind::Assumed, assumption),
            );
            graph.rename_value_apart(value, &format!("{name}_{from}"));
            let attributes = vec![Attribute::new("to", to)];
            let cast =
                Node { op_type: "Cast".into(), opset: Some(opset), attributes, ..Node::default() };
            pass_through(graph, body, index, cast, name);
        }
    }
    found
}

fn differ_in_width_only(a: DType, b: DType) -> bool {
    use DType::*;
    [&[F16, BF16, F32, F64][..], &[I32, I64]]
        .iter()
        .any(|kind| kind.contains(&a) && kind.contains(&b))
}

/// The type of what a subgraph's output must agree with: the other branch's, or a loop's state.
fn counterpart(graph: &Graph, facts: &Facts, body: BodyId, index: usize) -> Option<DType> {
    let owner = &graph[graph[body].owner?];
    let value: ValueId = match owner.op_type.as_str() {
        "If" => graph[owner.bodies().find(|&other| other != body)?].outputs.get(index)?.value,
        "Loop" => owner.input(index + 1)?,
        _ => return None,
    };
    facts[value].dtype
}
