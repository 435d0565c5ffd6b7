//! A node as an operator's `read` sees it.

use std::cell::Cell;

use onnxsmith_graph::{Attribute, AttributeValue, BodyId, Node};
use onnxsmith_tensor::{DType, Tensor, Text};

use crate::{Fault, Operand, Operands, Result, fault};

/// The signature has been checked, so an attribute is either absent or of the right kind.
pub struct Reader<'a> {
    pub(crate) node: &'a Node,
    pub(crate) opset: i64,
    pub(crate) operands: Operands<Operand>,
    /// For each of the node's attributes, whether `read` has asked for it.
    asked: Vec<Cell<bool>>,
}

impl<'a> Reader<'a> {
    pub(crate) fn new(node: &'a Node, opset: i64) -> Reader<'a> {
        let operands = Operands(node.inputs.clone()).map(|&value| Operand::Value(value));
        Reader { node, opset, operands, asked: vec![Cell::new(false); node.attributes.len()] }
    }

    /// The operands. Fails if `read` overlooked an attribute, as it would one of a new opset.
    pub(crate) fn finish(self) -> Result<Operands<Operand>> {
        // A hint for memory planning at opset 1.
        self.ignore("consumed_inputs");
        let mut attributes = self.node.attributes.iter().zip(&self.asked);
        match attributes
            .find(|(attribute, asked)| !asked.get() && !attribute.name.starts_with("__"))
        {
            Some((Attribute { name, .. }, _)) => {
                Err(self.unimplemented(name).at_attribute(name, ""))
            }
            None => Ok(self.operands),
        }
    }

    /// The fault of a node that uses a feature which onnxsmith lacks.
    pub(crate) fn unimplemented(&self, feature: &str) -> Fault {
        fault!(Unsupported, "onnxsmith does not implement `{feature}` of {}", self.op_type())
    }

    pub(crate) fn attribute(&self, name: &str) -> Option<&'a AttributeValue> {
        let index = self.node.attributes.iter().position(|attribute| attribute.name == name)?;
        self.asked[index].set(true);
        Some(&self.node.attributes[index].value)
    }

    /// Passes over an attribute that has no effect on the result.
    pub(crate) fn ignore(&self, name: &str) {
        self.attribute(name);
    }

    pub(crate) fn op_type(&self) -> &'a str {
        &self.node.op_type
    }

    /// Which member of a family the node is.
    pub(crate) fn member<T: Copy>(&self, names: &[(&str, T)]) -> T {
        names
            .iter()
            .find(|(name, _)| *name == self.op_type())
            .expect("the registry lists the same names")
            .1
    }

    /// The number of outputs, less those left out at the end.
    pub(crate) fn output_count(&self) -> usize {
        self.node.outputs.iter().rposition(Option::is_some).map_or(0, |last| last + 1)
    }

    pub(crate) fn int(&self, name: &str) -> Option<i64> {
        match self.attribute(name)? {
            AttributeValue::Int(value) => Some(*value),
            _ => None,
        }
    }

    /// An attribute that counts something, bounded so that no product of two overflows.
    pub(crate) fn count(&self, name: &str, least: i64) -> Result<Option<i64>> {
        match self.int(name) {
            Some(value) if !(least..1 << 30).contains(&value) => {
                Err(fault!(Operands, "`{name}` cannot be {value}").at_attribute(name, ""))
            }
            value => Ok(value),
        }
    }

    /// A positive attribute that the signature requires.
    pub(crate) fn required_count(&self, name: &str) -> Result<i64> {
        self.count(name, 1)?.ok_or_else(|| fault!(Form, "{} needs `{name}`", self.op_type()))
    }

    pub(crate) fn flag(&self, name: &str) -> Option<bool> {
        self.int(name).map(|value| value != 0)
    }

    pub(crate) fn float(&self, name: &str) -> Option<f32> {
        match self.attribute(name)? {
            AttributeValue::Float(value) => Some(*value),
            _ => None,
        }
    }

    pub(crate) fn ints(&self, name: &str) -> Option<Vec<i64>> {
        match self.attribute(name)? {
            AttributeValue::Ints(values) => Some(values.clone()),
            _ => None,
        }
    }

    pub(crate) fn floats(&self, name: &str) -> Option<Vec<f32>> {
        match self.attribute(name)? {
            AttributeValue::Floats(values) => Some(values.clone()),
            _ => None,
        }
    }

    pub(crate) fn texts(&self, name: &str) -> Option<&'a [Text]> {
        match self.attribute(name)? {
            AttributeValue::Strings(values) => Some(values),
            _ => None,
        }
    }

    pub(crate) fn body(&self, name: &str) -> Option<BodyId> {
        self.attribute(name)?.bodies().first().copied()
    }

    pub(crate) fn text(&self, name: &str) -> Option<&'a str> {
        match self.attribute(name)? {
            AttributeValue::String(bytes) => Some(str::from_utf8(bytes).unwrap_or("\u{fffd}")),
            _ => None,
        }
    }

    pub(crate) fn tensor(&self, name: &str) -> Result<Option<Tensor>> {
        let stored = self.attribute(name).and_then(|value| value.tensors().first());
        // Missing data is reported for the whole model, so here it only stops inference.
        stored
            .map(|stored| stored.tensor().cloned().map_err(|cause| fault!(Undecided, "{cause}")))
            .transpose()
    }

    /// An attribute that holds an element type's number. 0 means that none is given.
    pub(crate) fn dtype(&self, name: &str) -> Result<Option<DType>> {
        let known = |code| {
            DType::from_code(code)
                .ok_or_else(|| fault!(Form, "{code} is not an element type").at_attribute(name, ""))
        };
        self.int(name).filter(|&code| code != 0).map(known).transpose()
    }

    /// A string attribute that names one of several choices. The first is the default.
    pub(crate) fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> Result<T> {
        let given = self.text(name).unwrap_or(choices[0].0);
        choices.iter().find(|(word, _)| *word == given).map(|&(_, choice)| choice).ok_or_else(
            || {
                let words: Vec<_> = choices.iter().map(|(word, _)| *word).collect();
                let fault = fault!(
                    Form,
                    "{} at opset {} has no {name} {given:?}",
                    self.op_type(),
                    self.opset
                );
                fault.at_attribute(name, format!("must be one of: {}", words.join(", ")))
            },
        )
    }

    /// Gives the node a constant operand, for an attribute that later opsets made an input.
    pub(crate) fn set_operand(&mut self, index: usize, tensor: Option<Tensor>) {
        if let Some(tensor) = tensor {
            let operands = std::mem::replace(&mut self.operands, Operands(Vec::new()));
            self.operands = operands.with(index, Some(Operand::Constant(tensor)));
        }
    }

    pub(crate) fn ints_to_operand(&mut self, name: &str, index: usize) {
        self.set_operand(index, self.ints(name).map(Tensor::vector));
    }
}

/// The word for a choice, from the table that [`Reader::choice`] takes.
pub(crate) fn word_for<T: PartialEq>(choice: T, choices: &[(&'static str, T)]) -> &'static str {
    choices.iter().find(|(_, known)| *known == choice).expect("the table lists every choice").0
}
