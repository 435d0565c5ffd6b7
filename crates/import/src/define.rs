//! Operators that a user defines, as functions in ONNX's textual syntax.

use onnxsmith_graph::{AttributeValue, Function, Graph, Model, Node, NodeId};

use crate::aten::{Call, Value};
use crate::sheet::Term;

/// The functions follow this on its line, so that a syntax error has the line number of the file.
const EMPTY_MODEL: &str = r#"<ir_version: 10, opset_import: ["" : 21]> g () => () {} "#;

#[derive(Clone, Debug, Default)]
pub struct Definitions(Vec<Function>);

impl Definitions {
    /// Adds the functions of a text. They take the place of earlier ones of the same name.
    pub fn add(&mut self, text: &str) -> Result<(), String> {
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        let parsed = Model::parse(&format!("{EMPTY_MODEL}{text}")).map_err(|mut error| {
            error.column -= if error.line == 1 { EMPTY_MODEL.len().min(error.column) } else { 0 };
            error.to_string()
        })?;
        if parsed.functions.is_empty() {
            return Err("it defines no function".to_owned());
        }
        for function in &parsed.functions {
            check(function).map_err(|cause| format!("the function {:?} {cause}", function.name))?;
        }
        let mut all =
            Model { functions: [self.0.clone(), parsed.functions].concat(), ..Model::default() };
        // This finds recursion.
        all.inline_functions(&|_| false).map_err(|error| error.to_string())?;
        self.0 = all.functions;
        Ok(())
    }

    /// A function without an overload serves all.
    pub(crate) fn find(&self, domain: &str, name: &str, overload: &str) -> Option<&Function> {
        let named = || self.0.iter().rev().filter(|it| it.domain == domain && it.name == name);
        named()
            .find(|it| it.overload == overload)
            .or_else(|| named().find(|it| it.overload.is_empty()))
    }

    pub(crate) fn callee(&self, node: &Node) -> Option<&Function> {
        self.find(&node.domain, &node.op_type, &node.overload)
    }

    /// Puts a function's nodes in the place of a call, and so on for the calls among them.
    pub(crate) fn inline(&self, graph: &mut Graph, call: NodeId) -> Result<(), String> {
        const MOST_CALLS: usize = 1 << 16;
        let mut pending = vec![call];
        for _ in 0..MOST_CALLS {
            let Some(call) = pending.pop() else { return Ok(()) };
            let Some(function) = self.callee(&graph[call]) else { continue };
            let added = graph.inline_call(call, function).map_err(|error| error.to_string())?;
            pending.extend(added.into_iter().filter(|&node| self.callee(&graph[node]).is_some()));
        }
        Err(format!("its definition makes more than the limit of {MOST_CALLS} calls"))
    }

    /// An input or attribute gets the argument of its name. The other inputs get the other
    /// tensors, in order.
    pub(crate) fn apply<'g>(&self, function: &Function, call: &Call<'g>) -> Vec<Term<'g>> {
        let body = function.graph.main();
        let inputs: Vec<&str> =
            body.inputs.iter().map(|port| &*function.graph[port.value].name).collect();
        let unnamed = call.arguments.iter().filter(|it| !inputs.contains(&&*it.name));
        let holds_tensors =
            |value: &Value| value.items().iter().any(|it| matches!(it, Value::Tensor(_)));
        let mut others =
            unnamed.filter(|it| holds_tensors(&it.value)).flat_map(|it| call.tensors(&*it.name));
        let mut node = call.sheet.node(&function.name);
        for &name in &inputs {
            node = node.input(match call.arguments.iter().any(|it| it.name == name) {
                true => as_input(call, name),
                false => others.next(),
            });
        }
        if others.next().is_some() {
            call.refuse(format!(
                "it is given more tensors than its definition's {} inputs",
                inputs.len()
            ));
        }
        let defaults = function.attribute_defaults.iter().map(|it| &it.name);
        for name in
            function.attribute_names.iter().chain(defaults).filter(|name| call.has(name.as_str()))
        {
            match as_attribute(call.get(name.as_str()), wants_floats(function, name)) {
                Some(value) => node = node.set(name, value),
                None => _ = call.refuse(format!(
                    "its argument `{name}` is not fixed, so it must be an input of the definition"
                )),
            }
        }
        if let Some(name) = call.overlooked() {
            call.refuse(format!(
                "its definition has no input or attribute for the argument `{name}`"
            ));
        }
        let key = (&*function.domain, &*function.overload);
        node.call(key, body.outputs.len(), |graph, call| self.inline(graph, call))
    }
}

fn check(function: &Function) -> Result<(), String> {
    let graph = &function.graph;
    if onnxsmith_graph::is_default_domain(&function.domain) {
        return Err(r#"needs a domain, as in <domain: "aten", opset_import: ["" : 18]>"#.to_owned());
    }
    if let Some(node) =
        graph.nodes(onnxsmith_graph::BodyId::MAIN).find(|&id| graph[id].opset.is_none())
    {
        return Err(format!("has no opset_import for its {}", graph[node].op_type));
    }
    match graph.values().find(|&value| graph[value].origin == onnxsmith_graph::Origin::Undefined) {
        Some(value) => Err(format!("does not define {:?}", graph[value].name)),
        None => Ok(()),
    }
}

/// Python's floats arrive as float32, and its integers as int64.
fn as_input<'g>(call: &Call<'g>, name: &str) -> Option<Term<'g>> {
    let single = |value: &Value<'g>| match value {
        Value::Tensor(term) => Some(*term),
        number => {
            number.term(call.sheet).map(|it| if it.is_float() { it.cast(call.float) } else { it })
        }
    };
    match call.get(name) {
        Value::None => None,
        Value::List(items) => {
            Some(call.sheet.list(items.iter().filter_map(single).map(Term::flat)))
        }
        other => single(other).or_else(|| Some(call.tensor(name))),
    }
}

/// Python passes 2 for a float as readily as 2.0.
fn wants_floats(function: &Function, name: &str) -> bool {
    let graph = &function.graph;
    let attributes = graph
        .nodes_within(onnxsmith_graph::BodyId::MAIN)
        .into_iter()
        .flat_map(|id| &graph[id].attributes);
    let mut references =
        attributes.filter(|it| matches!(&it.value, AttributeValue::Reference(to) if to == name));
    references.any(|it| it.refers_to_floats())
}

fn as_attribute(value: &Value, wants_floats: bool) -> Option<AttributeValue> {
    let is_whole = !wants_floats && value.items().iter().all(|it| it.as_int().is_some());
    let floats =
        || value.items().iter().map(|it| Some(it.as_float()? as f32)).collect::<Option<_>>();
    Some(match value {
        Value::Text(text) => text.as_str().into(),
        Value::DType(dtype) => (*dtype).into(),
        Value::List(items) if is_whole => {
            AttributeValue::Ints(items.iter().filter_map(Value::as_int).collect())
        }
        Value::List(_) => AttributeValue::Floats(floats()?),
        _ if is_whole => value.as_int()?.into(),
        _ => (value.as_float()? as f32).into(),
    })
}

/// How to define an operator that takes such arguments.
pub(crate) fn advice(name: &str, call: &Call, outputs: usize) -> String {
    let (domain, name) = name.split_once("::").unwrap_or(("aten", name));
    let is_input = |value: &Value| {
        value.items().iter().any(|it| matches!(it, Value::Tensor(_) | Value::Number(_)))
    };
    let names = |inputs| {
        let given =
            call.arguments.iter().filter(|it| !matches!(it.value, Value::Other | Value::None));
        given
            .filter(|it| is_input(&it.value) == inputs)
            .map(|it| &*it.name)
            .collect::<Vec<_>>()
            .join(", ")
    };
    let attributes = Some(names(false)).filter(|it| !it.is_empty()).map(|it| format!("<{it}> "));
    let results: Vec<_> = (0..outputs)
        .map(|at| if outputs == 1 { "y".to_owned() } else { format!("y{at}") })
        .collect();
    format!(
        "define it in a file, and give that with --define: <domain: {domain:?}, opset_import: [\"\" : 18]> {name} {}({}) => ({}) {{ … }}",
        attributes.unwrap_or_default(),
        names(true),
        results.join(", ")
    )
}
