//! Says which node or tensor holds a given byte of a damaged file.

use bytes::Bytes;

use super::schema::{attribute, function, graph, model, node, tensor, value_info};
use super::wire::{self, Field, Payload, Problem, WireError};
use crate::{Extra, quote_name};

#[derive(Clone, Copy)]
enum Part {
    Model,
    Function,
    Graph,
    Node,
    Attribute,
    Tensor,
    Port,
}

/// What a field of a part holds, and the word for it if it is worth naming.
fn child(part: Part, number: u32) -> Option<(Part, Option<&'static str>)> {
    Some(match (part, number) {
        (Part::Model, model::GRAPH) | (Part::Attribute, attribute::GRAPH | attribute::GRAPHS) => {
            (Part::Graph, None)
        }
        (Part::Model, model::FUNCTION) => (Part::Function, Some("function")),
        (Part::Graph, graph::NODE) | (Part::Function, function::NODE) => (Part::Node, Some("node")),
        (Part::Graph, graph::INITIALIZER) => (Part::Tensor, Some("tensor")),
        (Part::Graph, graph::INPUT) => (Part::Port, Some("input")),
        (Part::Graph, graph::OUTPUT) => (Part::Port, Some("output")),
        (Part::Graph, graph::VALUE_INFO) => (Part::Port, Some("value_info")),
        (Part::Node, node::ATTRIBUTE) => (Part::Attribute, Some("attribute")),
        _ => return None,
    })
}

/// The fields that can be read, with what there is of one that is cut off.
fn readable_fields(message: &Bytes) -> impl Iterator<Item = Field> {
    wire::fields(message).filter_map(|field| match field {
        Ok(field) => Some(field),
        Err(WireError { problem: Problem::Short { number, present, .. }, .. }) => {
            let payload = Payload::Bytes(message.slice(message.len() - present..));
            Some(Field { number, payload })
        }
        Err(_) => None,
    })
}

fn label(part: Part, message: &Bytes, index: usize) -> String {
    let mut fields = Extra::default();
    fields.fields.extend(wire::fields(message).flatten());
    let name = fields.string(match part {
        Part::Node => node::NAME,
        Part::Tensor => tensor::NAME,
        Part::Function => function::NAME,
        Part::Attribute => attribute::NAME,
        _ => value_info::NAME,
    });
    if name.is_empty() { format!("#{index}") } else { quote_name(&name) }
}

/// Such as `, in node conv1, attribute value`. Empty if the byte is in nothing that has a name.
pub(crate) fn place(file: &Bytes, offset: usize) -> String {
    const MOST_STEPS: usize = 6;
    let address = file.as_ptr().addr() + offset;
    let holds = |bytes: &Bytes| address.wrapping_sub(bytes.as_ptr().addr()) < bytes.len();
    let (mut part, mut message, mut steps) = (Part::Model, file.clone(), Vec::new());
    while steps.len() < MOST_STEPS {
        let fields: Vec<Field> = readable_fields(&message).collect();
        let found = fields.iter().enumerate().find_map(|(position, field)| {
            let bytes = field.payload.bytes().filter(|bytes| holds(bytes))?;
            let index = fields[..position].iter().filter(|f| f.number == field.number).count();
            Some((child(part, field.number)?, bytes.clone(), index))
        });
        let Some(((inner, word), bytes, index)) = found else { break };
        steps.extend(word.map(|word| format!("{word} {}", label(inner, &bytes, index))));
        (part, message) = (inner, bytes);
    }
    if steps.is_empty() { String::new() } else { format!(", in {}", steps.join(", ")) }
}
