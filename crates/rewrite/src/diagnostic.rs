//! What is reported about a model. Rendering is left to the caller.

use std::collections::HashMap;
use std::fmt;
use std::ops::Range;

use onnxsmith_graph::{Graph, NodeId, quote_node};
use onnxsmith_ops::{Facts, Place};
use serde::Serialize;

/// One fault or obstacle, and what is done about it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Diagnostic {
    /// The name under which the manual describes it, such as `mixed-index-types`.
    pub code: String,
    pub severity: Severity,
    pub message: String,
    /// The first node at fault. `None` if it concerns the whole model.
    pub node: Option<Excerpt>,
    /// Further nodes that have the same fault.
    pub other_nodes: Vec<NodeName>,
    pub notes: Vec<String>,
    /// `None` if onnxsmith cannot mend it.
    pub fix: Option<Fix>,
}

/// How much a diagnostic matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Severity {
    /// The model is invalid, or the target does not take it.
    Error,
    Warning,
}

/// A change that mends a fault.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
#[non_exhaustive]
pub struct Fix {
    pub kind: FixKind,
    pub description: String,
}

/// What a fix promises.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum FixKind {
    /// The same results, up to float rounding.
    Exact,
    /// The one sensible reading of an invalid model, or an ordinary assumption about its use.
    Assumed,
}

/// A node, quoted in ONNX's textual syntax.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Excerpt {
    #[serde(flatten)]
    pub id: NodeName,
    pub op_type: String,
    pub text: String,
    /// The first label marks the fault itself.
    pub labels: Vec<Label>,
    /// For a node that was imported: the file, the line and its text in the user's program.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
}

/// What a node can be found by.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct NodeName {
    /// Many exporters give nodes no name.
    pub name: Option<String>,
    /// The name of its first output.
    pub output: Option<String>,
}

/// For onnxsmith's own crates.
#[doc(hidden)]
impl NodeName {
    pub fn of(graph: &Graph, id: NodeId) -> NodeName {
        let node = &graph[id];
        let output = node.outputs.iter().flatten().next().map(|&output| graph[output].name.clone());
        NodeName { name: Some(node.name.clone()).filter(|name| !name.is_empty()), output }
    }
}

/// The node's own name, or else that of its output.
impl fmt::Display for NodeName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name.as_deref().or(self.output.as_deref()).unwrap_or("?"))
    }
}

/// A remark on a part of a quoted node.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Label {
    /// In bytes of [`Excerpt::text`].
    pub span: Range<usize>,
    pub text: String,
}

impl Diagnostic {
    /// Whether it is an error that cannot be mended.
    pub fn blocks(&self) -> bool {
        self.severity == Severity::Error && self.fix.is_none()
    }
}

/// For onnxsmith's own crates.
#[doc(hidden)]
impl Diagnostic {
    pub fn new(severity: Severity, code: &'static str, message: String) -> Diagnostic {
        Diagnostic {
            code: code.to_owned(),
            severity,
            message,
            node: None,
            other_nodes: Vec::new(),
            notes: Vec::new(),
            fix: None,
        }
    }

    pub fn error(code: &'static str, message: String) -> Diagnostic {
        Diagnostic::new(Severity::Error, code, message)
    }

    pub fn warning(code: &'static str, message: String) -> Diagnostic {
        Diagnostic::new(Severity::Warning, code, message)
    }

    pub fn note(mut self, note: impl Into<String>) -> Diagnostic {
        self.notes.push(note.into());
        self
    }

    pub fn fixed(self, kind: FixKind, description: impl Into<String>) -> Diagnostic {
        Diagnostic { fix: Some(Fix { kind, description: description.into() }), ..self }
    }

    /// Quotes a node. The operands that have a label are shown with their types.
    pub fn at(
        self,
        graph: &Graph,
        facts: &Facts,
        id: NodeId,
        labels: &[(Place, String)],
    ) -> Diagnostic {
        let node = &graph[id];
        let is_labelled = |value| {
            labels.iter().any(|(place, _)| match place {
                Place::Input(index) => node.input(*index) == Some(value),
                _ => false,
            })
        };
        let quote = quote_node(graph, node, &|value| {
            (is_labelled(value) && facts[value].dtype.is_some()).then(|| facts[value].to_string())
        });
        let span = |place: &Place| match place {
            Place::Operator => Some(&quote.operator),
            Place::Input(index) => quote.inputs.get(*index),
            Place::Attribute(name) => {
                quote.attributes.iter().find(|(known, _)| known == name).map(|(_, span)| span)
            }
        };
        let mut labels: Vec<_> = labels
            .iter()
            .filter_map(|(place, text)| {
                Some(Label { span: span(place)?.clone(), text: text.clone() })
            })
            .collect();
        if labels.is_empty() {
            labels.push(Label { span: quote.operator.clone(), text: String::new() });
        }
        let id = NodeName::of(graph, id);
        Diagnostic {
            node: Some(Excerpt {
                id,
                op_type: node.op_type.clone(),
                text: quote.text,
                labels,
                source: node.source(),
            }),
            ..self
        }
    }
}

/// Merges the diagnostics that differ only in their node.
pub fn merge_repeats(diagnostics: Vec<Diagnostic>) -> Vec<Diagnostic> {
    let (mut merged, mut positions) = (Vec::<Diagnostic>::new(), HashMap::new());
    for diagnostic in diagnostics {
        let key = (
            diagnostic.code.clone(),
            diagnostic.severity,
            diagnostic.message.clone(),
            diagnostic.fix.clone(),
            // The notes of a node that cannot be mended say why, which must hold for all.
            diagnostic.fix.is_none().then(|| diagnostic.notes.clone()),
        );
        match *positions.entry(key).or_insert(merged.len()) {
            position if position < merged.len() => {
                merged[position].other_nodes.extend(diagnostic.node.map(|node| node.id))
            }
            _ => merged.push(diagnostic),
        }
    }
    merged
}
