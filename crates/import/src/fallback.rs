//! Nodes of an ONNX file that stand for ATen operators, or for operators that the user defines.

use onnxsmith_graph::{AttributeValue, BodyId, Graph, Node, NodeId, ValueId};
use onnxsmith_ops::Facts;
use onnxsmith_rewrite::{Diagnostic, FixKind};

use crate::aten::{self, Call, Parameter, Signature, Value};
use crate::define::{self, Definitions};
use crate::sheet::{Sheet, Term};

const CODE: &str = "aten-fallback";

fn is_fallback(node: &Node) -> bool {
    node.op_type == "ATen" && matches!(&*node.domain, "" | "ai.onnx" | "org.pytorch.aten")
}

/// Replaces them by standard nodes, each of which has its own opset. The graph must be sorted.
pub fn replace_fallbacks(graph: &mut Graph, definitions: &Definitions) -> Vec<Diagnostic> {
    let mut found = Vec::new();
    for id in graph.nodes_within(BodyId::MAIN) {
        if definitions.callee(&graph[id]).is_some() {
            let message =
                format!("{}.{} is not a standard operator", graph[id].domain, graph[id].op_type);
            let error = Diagnostic::error("defined-operator", message).at(
                graph,
                &Facts::default(),
                id,
                &[],
            );
            found.push(match definitions.inline(graph, id) {
                Ok(()) => error.fixed(FixKind::Assumed, "it computes what its definition says"),
                Err(cause) => error.note(cause),
            });
        }
    }
    if graph.nodes_within(BodyId::MAIN).into_iter().any(|id| is_fallback(&graph[id])) {
        let mut facts = Facts::default();
        facts.enter(graph, BodyId::MAIN);
        let nodes: Vec<_> = graph.nodes(BodyId::MAIN).collect();
        let sheet = Sheet::on(std::mem::take(graph), facts);
        nodes.into_iter().for_each(|id| visit(&sheet, id, definitions, &mut found));
        *graph = sheet.take_graph();
    }
    found
}

fn visit(sheet: &Sheet, id: NodeId, definitions: &Definitions, found: &mut Vec<Diagnostic>) {
    let infer = |graph: &mut Graph, facts: &mut Facts| {
        let outputs = facts.infer(graph, id).outputs;
        facts.record(&graph[id], outputs);
    };
    sheet.edit(infer);
    let node = sheet.edit(|graph, _| graph[id].clone());
    if is_fallback(&node) {
        return found.push(replace(sheet, id, &node, definitions));
    }
    for body in node.bodies() {
        let inner: Vec<_> = sheet.edit(|graph, _| graph.nodes(body).collect());
        inner.into_iter().for_each(|id| visit(sheet, id, definitions, found));
        sheet.edit(infer);
    }
}

fn text(node: &Node, name: &str) -> String {
    match node.attribute(name) {
        Some(AttributeValue::String(bytes)) => String::from_utf8_lossy(bytes).into_owned(),
        _ => String::new(),
    }
}

fn replace(sheet: &Sheet, id: NodeId, node: &Node, definitions: &Definitions) -> Diagnostic {
    let operator = text(node, "operator");
    let name = if operator.contains("::") { operator } else { format!("aten::{operator}") };
    let message = format!("PyTorch left {name} as an ATen node, which other runtimes do not have");
    let error =
        sheet.edit(|graph, facts| Diagnostic::error(CODE, message).at(graph, facts, id, &[]));
    sheet.move_before(id);
    let bare = name.split_once("::").map_or(&*name, |it| it.1);
    sheet.begin(if node.name.is_empty() { bare } else { &node.name }, node.extra.clone());
    let overload = text(node, "overload_name");
    let overloads = Signature::overloads(&name)
        .iter()
        .filter(|it| overload.is_empty() || it.overload == overload);
    let calls = overloads.filter_map(|signature| Some((signature, bind(sheet, signature, node)?)));
    let Some((signature, call)) = calls.into_iter().next() else {
        sheet.take_fault();
        return error
            .note("its inputs and attributes fit no signature of an ATen operator of that name");
    };
    let defined = definitions.find("aten", name.trim_start_matches("aten::"), signature.overload);
    let result = match (defined, aten::find(&name, signature.overload)) {
        (Some(function), _) => definitions.apply(function, &call).into(),
        (None, Some((operator, _))) => operator.lower(&call),
        (None, None) => return error.note(define::advice(&name, &call, node.outputs.len())),
    };
    let results = sheet.edit(|graph, _| read_outputs(graph, node)).into_iter().map(|(at, old)| {
        let term = result.items().get(at).and_then(|value| value.term(sheet));
        (old, term.unwrap_or_else(|| sheet.refuse(format!("its output {at} is not supported"))))
    });
    let results: Vec<(ValueId, Term)> = results.collect();
    if let Some(cause) = sheet.take_fault() {
        return error.note(cause).note(define::advice(&name, &call, node.outputs.len()));
    }
    for (old, new) in results {
        sheet.succeed(old, new);
    }
    sheet.edit(|graph, _| graph.remove_node(id));
    error.fixed(
        FixKind::Assumed,
        format!("it computes what {name} does, and is now made of standard operators"),
    )
}

fn read_outputs(graph: &Graph, node: &Node) -> Vec<(usize, ValueId)> {
    let outputs = node.outputs.iter().enumerate().filter_map(|(at, value)| Some((at, (*value)?)));
    outputs.filter(|&(_, value)| !graph[value].uses.is_empty()).collect()
}

/// A parameter is the attribute of its name, or else the next input.
fn bind<'g>(sheet: &'g Sheet, signature: &Signature, node: &Node) -> Option<Call<'g>> {
    sheet.take_fault();
    let parameters = signature.parameters();
    let is_input = |parameter: &&Parameter| node.attribute(parameter.name).is_none();
    let (mut inputs, mut given) = (&node.inputs[..], Vec::new());
    for (at, parameter) in parameters.iter().enumerate() {
        let value = match node.attribute(parameter.name) {
            Some(attribute) => of_attribute(attribute)?,
            None if inputs.is_empty() => continue,
            // A list of tensors is spread out, and takes all that later tensors leave.
            None if parameter.is_list() && parameter.element() == "Tensor" => {
                let later = parameters[at + 1..]
                    .iter()
                    .filter(is_input)
                    .filter(|it| it.default().is_none());
                let items = inputs.split_off(..inputs.len().checked_sub(later.count())?)?;
                Value::List(
                    items
                        .iter()
                        .map(|it| it.map_or(Value::None, |it| sheet.term(it).into()))
                        .collect(),
                )
            }
            None => match *inputs.split_off_first()? {
                Some(input) if sheet.term(input).fact().container.is_none() => {
                    of_input(sheet.term(input), parameter)?
                }
                Some(input) if !is_empty_optional(sheet, input) => return None,
                _ => Value::None,
            },
        };
        given.push((parameter.name.to_owned(), parameter.coerce(value)));
    }
    let is_known = |name: &str| {
        ["operator", "overload_name"].contains(&name) || parameters.iter().any(|it| it.name == name)
    };
    let call = aten::bind(sheet, signature, given);
    (inputs.is_empty()
        && !sheet.has_failed()
        && node.attributes.iter().all(|it| is_known(&it.name)))
    .then_some(call)
}

fn is_empty_optional(sheet: &Sheet, value: ValueId) -> bool {
    sheet.edit(|graph, _| {
        graph
            .producer(value)
            .is_some_and(|id| graph[id].is("Optional") && graph[id].inputs.is_empty())
    })
}

fn of_attribute<'g>(attribute: &AttributeValue) -> Option<Value<'g>> {
    Some(match attribute {
        AttributeValue::Int(number) => Value::Int(*number),
        AttributeValue::Float(number) => Value::Float((*number).into()),
        AttributeValue::String(text) => Value::Text(String::from_utf8_lossy(text).into_owned()),
        AttributeValue::Ints(numbers) => {
            Value::List(numbers.iter().map(|&it| Value::Int(it)).collect())
        }
        AttributeValue::Floats(numbers) => {
            Value::List(numbers.iter().map(|&it| Value::Float(it.into())).collect())
        }
        _ => return None,
    })
}

fn of_input<'g>(term: Term<'g>, parameter: &Parameter) -> Option<Value<'g>> {
    let fact = term.fact();
    let number = |term: Term<'g>| term.known().map_or(Value::Number(term), Value::Int);
    match (parameter.element(), fact.fixed_shape().as_deref()) {
        ("Tensor", _) => Some(term.into()),
        ("str", _) => {
            let text = fact.tensor()?.as_slice::<onnxsmith_tensor::Text>().ok()?.first()?.clone();
            Some(Value::Text(String::from_utf8_lossy(&text).into_owned()))
        }
        ("int" | "bool", _) if term.is_float() => None,
        (_, Some(&[count @ ..=64])) if parameter.is_list() => {
            Some(Value::List((0..count as i64).map(|at| number(term.at(0, at))).collect()))
        }
        (_, Some([] | [1])) => Some(number(term.scalar())),
        _ => None,
    }
}
