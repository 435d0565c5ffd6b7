//! Checks the types of a node's operands against its signature.

use std::borrow::Cow;

use onnxsmith_graph::Node;
use onnxsmith_tensor::DType;

use super::{Parameter, Signature, parameter_at};
use crate::{Fact, Operands, Result, fault};

/// Spares a tensor, the usual case, the allocation.
fn type_name(fact: &Fact) -> Option<Cow<'static, str>> {
    fact.dtype.map(|dtype| dtype.name().into()).or_else(|| fact.type_name().map(Into::into))
}

impl Parameter {
    pub fn allows(&self, type_name: &str) -> bool {
        self.types.contains(&type_name)
    }
}

impl Signature {
    /// Checks the types of a node that has the right form.
    pub(crate) fn check_types(
        &self,
        node: &Node,
        inputs: &Operands<&Fact>,
        outputs: &[Fact],
    ) -> Result<()> {
        let refuse = |parameter: &Parameter, name: &str| {
            let opset = node.opset.unwrap_or(self.since);
            fault!(
                Type,
                "{} at opset {opset} does not take {name} for `{}`",
                node.op_type,
                parameter.name
            )
        };
        let mut bound: Vec<(&Parameter, usize, Cow<str>)> = Vec::new();
        for (index, parameter, fact) in self.given_inputs(inputs) {
            let Some(name) = type_name(fact) else { continue };
            if !parameter.allows(&name) {
                let label = format!("must be one of: {}", parameter.types.join(", "));
                return Err(refuse(parameter, &name).at_input(index, label));
            }
            match bound.iter().find(|(other, ..)| other.variable == parameter.variable) {
                _ if parameter.is_mixed => {}
                Some((_, first, other)) if *other != name => {
                    let fault = fault!(
                        Type,
                        "{} needs operands of one type, and has {other} and {name}",
                        node.op_type
                    );
                    return Err(fault.at_input(index, name).at_input(*first, other.clone()));
                }
                Some(_) => {}
                None => bound.push((parameter, index, name)),
            }
        }
        // Constant lists only floats before opset 9, but exporters wrote, and runtimes take, any type.
        for (index, fact) in outputs.iter().enumerate().filter(|_| node.op_type != "Constant") {
            if let (Some(parameter), Some(name)) =
                (parameter_at(&self.outputs, index), type_name(fact))
                && node.output(index).is_some()
                && !parameter.allows(&name)
            {
                return Err(refuse(parameter, &name));
            }
        }
        Ok(())
    }

    /// Each input that is present, with its position and its parameter.
    pub(crate) fn given_inputs<'a>(
        &'a self,
        inputs: &'a Operands<&Fact>,
    ) -> impl Iterator<Item = (usize, &'a Parameter, &'a Fact)> {
        (0..inputs.0.len()).filter_map(|index| {
            Some((index, parameter_at(&self.inputs, index)?, *inputs.get(index)?))
        })
    }

    /// The positions of the node's inputs that must be of one type, int32 or int64.
    pub fn index_inputs(&self, node: &Node) -> Vec<usize> {
        let is_index = |parameter: &Parameter| parameter.types == ["int32", "int64"];
        let variable = self
            .inputs
            .iter()
            .find(|parameter| is_index(parameter))
            .map(|parameter| parameter.variable);
        let shares_it = |index: usize| {
            parameter_at(&self.inputs, index)
                .is_some_and(|parameter| Some(parameter.variable) == variable)
        };
        (0..node.inputs.len())
            .filter(|&index| node.input(index).is_some() && shares_it(index))
            .collect()
    }

    /// An output's element type, where the signature alone decides it.
    pub(crate) fn output_type(&self, index: usize, inputs: &Operands<&Fact>) -> Option<DType> {
        let output = parameter_at(&self.outputs, index).filter(|output| !output.is_mixed)?;
        match output.types[..] {
            [only] => DType::from_name(only),
            _ => self
                .given_inputs(inputs)
                .filter(|(_, input, _)| input.variable == output.variable)
                .find_map(|(.., fact)| fact.dtype),
        }
    }
}
