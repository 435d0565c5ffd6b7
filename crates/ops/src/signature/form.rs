//! Checks a node's operands and attributes against its signature.

use onnxsmith_graph::Node;

use super::{Signature, parameter_at};
use crate::{Result, ensure, fault};

impl Signature {
    /// Checks the number of inputs and outputs, and the attributes.
    pub fn check_form(&self, node: &Node) -> Result<()> {
        let operator = || format!("{} at opset {}", node.op_type, node.opset.unwrap_or(self.since));
        let sides = [
            ("input", &node.inputs, &self.inputs, self.fewest_inputs),
            ("output", &node.outputs, &self.outputs, self.fewest_outputs),
        ];
        for (role, given, parameters, fewest) in sides {
            for index in 0..given.len().max(fewest) {
                let Some(parameter) = parameter_at(parameters, index) else {
                    return Err(fault!(
                        Form,
                        "{} has at most {} {role}s, and this node has {}",
                        operator(),
                        parameters.len(),
                        given.len()
                    ));
                };
                let may_be_absent = parameter.optional
                    || parameter.variadic && (role == "output" || parameter.is_mixed);
                let is_given =
                    given.get(index).is_some_and(|operand| operand.is_some() || may_be_absent);
                ensure!(
                    is_given || parameter.optional,
                    Form,
                    "{} needs its {role} `{}`",
                    operator(),
                    parameter.name
                );
            }
        }
        for (position, attribute) in node.attributes.iter().enumerate() {
            let name = &attribute.name;
            let Some(rule) = self.attributes.iter().find(|rule| rule.name == name) else {
                // Like ONNX's checker, let tools keep private notes in such names.
                if name.starts_with("__") {
                    continue;
                }
                return Err(fault!(Form, "{} has no attribute `{name}`", operator())
                    .at_attribute(name, "unknown attribute"));
            };
            if node.attributes[..position].iter().any(|earlier| earlier.name == *name) {
                return Err(
                    fault!(Form, "the attribute `{name}` is given twice").at_attribute(name, "")
                );
            }
            let kind = attribute.value.kind();
            if kind != Some(rule.kind) {
                let fault = fault!(
                    Form,
                    "the attribute `{name}` of {} must be of type {}",
                    node.op_type,
                    rule.kind
                );
                return Err(fault.at_attribute(name, kind.unwrap_or("no usable value")));
            }
        }
        match self
            .attributes
            .iter()
            .find(|rule| rule.required && node.attribute(rule.name).is_none())
        {
            Some(rule) => Err(fault!(Form, "{} needs the attribute `{}`", operator(), rule.name)),
            None => Ok(()),
        }
    }
}
