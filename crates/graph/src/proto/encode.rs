//! From a [`Model`] to a `ModelProto`.

use super::encode_tensor::{self, Weights};
use super::message::Message;
use super::schema::{Kind, attribute, function, graph, model, node, opset, value_info};
use super::types;
use crate::{
    Attribute, AttributeValue, BodyId, Function, Graph, Model, Node, OpsetImport, Port, Rope,
    ValueId, quote_name,
};

type Result<T> = std::result::Result<T, String>;

/// Tensors that go to the weights file are added to `weights`. Without one, all are inline.
pub(crate) fn model(model: &Model, mut weights: Option<&mut Weights>) -> Result<Rope> {
    let mut message = Message::with(&model.extra);
    if let Some(version) = model.ir_version {
        message.int(model::IR_VERSION, version);
    }
    if let Some(name) = &model.producer_name {
        message.string(model::PRODUCER_NAME, name);
    }
    if let Some(version) = &model.producer_version {
        message.string(model::PRODUCER_VERSION, version);
    }
    let mut encoder = Encoder { graph: &model.graph, weights: weights.as_deref_mut() };
    message.message(model::GRAPH, encoder.body(BodyId::MAIN)?);
    opsets(&mut message, model::OPSET_IMPORT, &model.opsets);
    for function in &model.functions {
        let mut encoder = Encoder { graph: &function.graph, weights: weights.as_deref_mut() };
        let within = |cause| format!("function {}: {cause}", quote_name(&function.name));
        message.message(model::FUNCTION, encoder.function(function).map_err(within)?);
    }
    Ok(message.finish())
}

fn opsets(message: &mut Message, number: u32, imports: &[OpsetImport]) {
    for import in imports {
        let mut inner = Message::with(&import.extra);
        inner.name(opset::DOMAIN, &import.domain);
        if import.version != 0 || !import.extra.was_absent(opset::VERSION) {
            inner.int(opset::VERSION, import.version);
        }
        message.message(number, inner.finish());
    }
}

/// A node in an error message: by its name, or else by what it computes.
pub(crate) fn node_label(graph: &Graph, node: &Node) -> String {
    match node.output(0) {
        _ if !node.name.is_empty() => format!("node {}", quote_name(&node.name)),
        Some(output) => format!("the node that computes {}", quote_name(&graph[output].name)),
        None => format!("a {} node", quote_name(&node.op_type)),
    }
}

/// Neither form of file has a place for a function's own initializers.
pub(crate) fn refuse_initializers(function: &Function) -> Result<()> {
    match function.graph.initializers(BodyId::MAIN).next() {
        Some(value) => {
            let name = quote_name(&function.graph[value].name);
            Err(format!("a function cannot hold the initializer {name}"))
        }
        None => Ok(()),
    }
}

struct Encoder<'a> {
    graph: &'a Graph,
    weights: Option<&'a mut Weights>,
}

impl Encoder<'_> {
    fn body(&mut self, id: BodyId) -> Result<Rope> {
        let (graph, body) = (self.graph, &self.graph[id]);
        let mut message = Message::with(&body.extra);
        self.nodes(&mut message, graph::NODE, id)?;
        message.name(graph::NAME, &body.name);
        let mut sparse = Vec::new();
        for value in graph.initializers(id).map(|value| &graph[value]) {
            let Some(stored) = &value.initializer else { continue };
            if let Some(encoded) = encode_tensor::sparse(stored, &value.name) {
                sparse.push(encoded);
                continue;
            }
            let dense = encode_tensor::dense(stored, &value.name, self.weights.as_deref_mut());
            let within = |cause| format!("tensor {}: {cause}", quote_name(&value.name));
            message.message(graph::INITIALIZER, dense.map_err(within)?);
        }
        self.ports(&mut message, graph::INPUT, body.inputs.iter());
        self.ports(&mut message, graph::OUTPUT, body.outputs.iter());
        self.ports(&mut message, graph::VALUE_INFO, graph.value_info(id));
        sparse.into_iter().for_each(|encoded| message.message(graph::SPARSE_INITIALIZER, encoded));
        Ok(message.finish())
    }

    fn function(&mut self, function: &Function) -> Result<Rope> {
        refuse_initializers(function)?;
        let body = self.graph.main();
        let mut message = Message::with(&function.extra);
        message.name(function::NAME, &function.name);
        for (number, ports) in [(function::INPUT, &body.inputs), (function::OUTPUT, &body.outputs)]
        {
            ports.iter().for_each(|port| message.string(number, &self.graph[port.value].name));
        }
        for name in &function.attribute_names {
            message.string(function::ATTRIBUTE_NAME, name);
        }
        self.nodes(&mut message, function::NODE, BodyId::MAIN)?;
        opsets(&mut message, function::OPSET_IMPORT, &function.opsets);
        message.name(function::DOMAIN, &function.domain);
        for default in &function.attribute_defaults {
            message.message(function::ATTRIBUTE_DEFAULT, self.attribute(default)?);
        }
        self.ports(&mut message, function::VALUE_INFO, self.graph.value_info(BodyId::MAIN));
        message.name(function::OVERLOAD, &function.overload);
        Ok(message.finish())
    }

    fn ports<'p>(&self, message: &mut Message, number: u32, ports: impl Iterator<Item = &'p Port>) {
        for port in ports {
            let mut inner = Message::with(&port.annotation.extra);
            inner.name(value_info::NAME, &self.graph[port.value].name);
            if let Some(declared) = &port.annotation.declared {
                inner.message(value_info::TYPE, types::encode(declared));
            }
            message.message(number, inner.finish());
        }
    }

    fn nodes(&mut self, message: &mut Message, number: u32, body: BodyId) -> Result<()> {
        let graph = self.graph;
        let name_of = |value: &Option<ValueId>| value.map_or("", |value| &graph[value].name);
        for node in graph.nodes(body).map(|id| &graph[id]) {
            let mut inner = Message::with(&node.extra);
            node.inputs.iter().for_each(|value| inner.string(node::INPUT, name_of(value)));
            node.outputs.iter().for_each(|value| inner.string(node::OUTPUT, name_of(value)));
            inner.name(node::NAME, &node.name);
            inner.name(node::OP_TYPE, &node.op_type);
            for attribute in &node.attributes {
                let within = |cause| format!("{}: {cause}", node_label(graph, node));
                inner.message(node::ATTRIBUTE, self.attribute(attribute).map_err(within)?);
            }
            inner.name(node::DOMAIN, &node.domain);
            inner.name(node::OVERLOAD, &node.overload);
            message.message(number, inner.finish());
        }
        Ok(())
    }

    fn attribute(&mut self, attribute: &Attribute) -> Result<Rope> {
        use AttributeValue as Value;
        let Attribute { name, value, extra } = attribute;
        let mut message = Message::with(extra);
        message.name(attribute::NAME, name);
        let Some(Kind { code, field, .. }) = value.kind().and_then(Kind::from_name) else {
            if let Value::Reference(target) = value {
                message.string(attribute::REFERENCE, target);
            }
            return Ok(message.finish());
        };
        let implied = extra.was_absent(field);
        match value {
            Value::Float(x) if !implied || x.to_bits() != 0 => message.float(field, *x),
            Value::Int(x) if !implied || *x != 0 => message.int(field, *x),
            Value::String(x) if !implied || !x.is_empty() => message.bytes(field, x),
            Value::Type(x) => message.message(field, types::encode(x)),
            Value::Floats(list) => list.iter().for_each(|x| message.float(field, *x)),
            Value::Ints(list) => list.iter().for_each(|x| message.int(field, *x)),
            Value::Strings(list) => list.iter().for_each(|x| message.bytes(field, x)),
            Value::Types(list) => {
                list.iter().for_each(|x| message.message(field, types::encode(x)))
            }
            _ => {}
        }
        for stored in value.tensors() {
            let weights = self.weights.as_deref_mut();
            let encoded = match value {
                Value::SparseTensor(_) => encode_tensor::sparse_attribute(stored, weights)?,
                _ => encode_tensor::dense(stored, "", weights)?,
            };
            message.message(field, encoded);
        }
        for &body in value.bodies() {
            message.message(field, self.body(body)?);
        }
        if !extra.was_absent(attribute::KIND) {
            message.int(attribute::KIND, code);
        }
        Ok(message.finish())
    }
}
