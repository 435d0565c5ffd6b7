//! One node on one line, for diagnostics.

use std::ops::Range;

use super::literal::Style;
use crate::{BodyId, Graph, Node, ValueId, quote_name};

/// Beyond this many inputs or outputs, the rest share the span of one `…`.
const MOST_VALUES: usize = 16;

/// A node in the textual syntax, with the byte range of each part.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Quote {
    pub text: String,
    pub operator: Range<usize>,
    /// One for each input of the node, covering its name and type.
    pub inputs: Vec<Range<usize>>,
    pub outputs: Vec<Range<usize>>,
    /// Each covers `name = value`.
    pub attributes: Vec<(String, Range<usize>)>,
}

/// Quotes a node, abridged and safe for a terminal. Inputs show the type that `type_of` gives.
pub fn quote_node(
    graph: &Graph,
    node: &Node,
    type_of: &dyn Fn(ValueId) -> Option<String>,
) -> Quote {
    let mut text = String::new();
    let outputs = values(&mut text, &node.outputs, |value| quote_name(&graph[value].name));
    text += if outputs.is_empty() { "= " } else { " = " };
    let operator = append(&mut text, &Style::Message.operator(node).unwrap_or_default());
    let mut attributes = Vec::new();
    for attribute in &node.attributes {
        text += if attributes.is_empty() { " <" } else { ", " };
        let body = |body: BodyId| Ok(format!("{} {{…}}", quote_name(&graph[body].name)));
        let value = Style::Message.value(&attribute.value, &body).unwrap_or_else(|_| "…".into());
        let span = append(&mut text, &format!("{} = {value}", quote_name(&attribute.name)));
        attributes.push((attribute.name.clone(), span));
    }
    text += if attributes.is_empty() { " (" } else { "> (" };
    let inputs = values(&mut text, &node.inputs, |value| {
        let name = quote_name(&graph[value].name);
        match type_of(value) {
            // A type may hold the name of a size, which comes from the file too.
            Some(shown) => format!("{name}: {}", shown.replace(char::is_control, "\u{fffd}")),
            None => name,
        }
    });
    Quote { text: text + ")", operator, inputs, outputs, attributes }
}

fn append(text: &mut String, part: &str) -> Range<usize> {
    text.push_str(part);
    text.len() - part.len()..text.len()
}

fn values(
    text: &mut String,
    values: &[Option<ValueId>],
    spell: impl Fn(ValueId) -> String,
) -> Vec<Range<usize>> {
    let mut spans = Vec::new();
    for (index, value) in values.iter().enumerate().take(MOST_VALUES + 1) {
        *text += if index == 0 { "" } else { ", " };
        let part = match value {
            _ if index == MOST_VALUES => "…".to_owned(),
            Some(value) => spell(*value),
            None => quote_name(""),
        };
        spans.push(append(text, &part));
    }
    spans.resize(values.len(), spans.last().cloned().unwrap_or_default());
    spans
}
