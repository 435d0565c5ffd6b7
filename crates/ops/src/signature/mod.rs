//! The inputs, attributes and types that each operator takes, by opset.

mod form;
mod table;
mod types;

use onnxsmith_graph::{Node, is_default_domain};

use crate::{Result, fault};

/// The newest opset of the default domain that the table describes.
pub const NEWEST_OPSET: i64 = 29;

/// One version of an operator.
pub struct Signature {
    pub since: i64,
    pub standing: Standing,
    fewest_inputs: usize,
    fewest_outputs: usize,
    pub inputs: Vec<Parameter>,
    pub outputs: Vec<Parameter>,
    pub attributes: Vec<AttributeRule>,
}

/// Only a current version is valid and is written. The others are read, run and replaced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Current,
    Deprecated,
    /// In the default domain but not in the standard: experimental once, or ONNX Runtime's own.
    Unofficial,
}

pub struct Parameter {
    pub name: &'static str,
    pub optional: bool,
    pub variadic: bool,
    /// The operands of this list need not share a type.
    pub is_mixed: bool,
    /// Parameters with the same variable have the same type.
    pub variable: &'static str,
    /// Spelled like [`Fact::type_name`](crate::Fact::type_name).
    pub types: Vec<&'static str>,
}

pub struct AttributeRule {
    pub name: &'static str,
    pub kind: &'static str,
    pub required: bool,
}

/// The parameter that an operand at this position stands for.
fn parameter_at(parameters: &[Parameter], index: usize) -> Option<&Parameter> {
    parameters.get(index).or(parameters.last().filter(|last| last.variadic))
}

impl Signature {
    /// The domain and name of every operator that has a signature, in no order.
    pub fn operators() -> impl Iterator<Item = (&'static str, &'static str)> {
        table::operators()
    }

    /// Every version of an operator, oldest first. Empty if there is no such operator.
    pub fn history(domain: &str, op_type: &str) -> &'static [Signature] {
        let domain = if is_default_domain(domain) { "ai.onnx" } else { domain };
        table::history(domain, op_type).unwrap_or_default()
    }

    /// The version of the node's operator that is valid at an opset.
    pub fn at(node: &Node, opset: i64) -> Result<&'static Signature> {
        let (name, history) = (&node.op_type, Signature::history(&node.domain, &node.op_type));
        let in_force = history.iter().rfind(|signature| signature.since <= opset);
        let first = history.iter().find(|signature| signature.standing != Standing::Unofficial);
        Err(match (in_force, first) {
            (Some(signature), _) if signature.standing == Standing::Current => {
                return Ok(signature);
            }
            (Some(signature), _) if signature.standing == Standing::Deprecated => {
                fault!(UnknownOperator, "{name} is deprecated from opset {}", signature.since)
            }
            (_, Some(first)) => {
                fault!(UnknownOperator, "{name} does not exist before opset {}", first.since)
            }
            _ if is_default_domain(&node.domain) => {
                fault!(UnknownOperator, "{name} is not an operator of the ONNX standard")
            }
            _ => fault!(
                UnknownOperator,
                "{}.{name} is not an operator of the ONNX standard",
                node.domain
            ),
        })
    }

    /// The version at which the node is read, whatever its standing.
    pub fn of(node: &Node) -> Result<&'static Signature> {
        let opset = node.opset.ok_or_else(|| {
            fault!(UnknownOperator, "the model imports no opset for the domain of {}", node.op_type)
        })?;
        let history = Signature::history(&node.domain, &node.op_type);
        let in_force = history.iter().rfind(|signature| signature.since <= opset);
        in_force.map_or_else(|| Signature::at(node, opset), Ok)
    }

    /// The parameter that the input at this position stands for.
    pub fn input(&self, index: usize) -> Option<&Parameter> {
        parameter_at(&self.inputs, index)
    }

    pub fn output(&self, index: usize) -> Option<&Parameter> {
        parameter_at(&self.outputs, index)
    }

    pub fn has_attribute(&self, name: &str) -> bool {
        self.attributes.iter().any(|rule| rule.name == name)
    }
}
