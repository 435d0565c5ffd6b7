//! The inputs, attributes and types that the standard allows each operator, by opset.

use std::collections::HashMap;
use std::sync::{LazyLock, OnceLock};

use onnxsmith_graph::{AttributeValue, Node, is_default_domain};
use onnxsmith_tensor::DType;

use crate::{Fact, Operands, Result, ensure, fault};

/// The newest opset of the default domain that the table describes.
pub const NEWEST_OPSET: i64 = 29;

const TABLE: &str = include_str!("signatures.tsv");

/// One version of an operator.
pub struct Signature {
    pub since: i64,
    deprecated: bool,
    fewest_inputs: usize,
    fewest_outputs: usize,
    inputs: Vec<Parameter>,
    outputs: Vec<Parameter>,
    attributes: Vec<AttributeRule>,
}

struct Parameter {
    name: &'static str,
    optional: bool,
    variadic: bool,
    /// Parameters with the same variable have the same type.
    variable: &'static str,
    /// `None` allows anything.
    types: Option<Vec<DType>>,
}

struct AttributeRule {
    name: &'static str,
    kind: &'static str,
    required: bool,
}

/// The rows of one operator, parsed when it is first met.
#[derive(Default)]
struct History {
    rows: Vec<&'static str>,
    parsed: OnceLock<Vec<Signature>>,
}

static HISTORIES: LazyLock<HashMap<&str, HashMap<&str, History>>> = LazyLock::new(|| {
    let mut domains: HashMap<_, HashMap<_, History>> = HashMap::new();
    for line in TABLE.lines().filter(|line| !line.starts_with('#')) {
        let mut cells = line.splitn(3, '\t');
        let [domain, name, row] = [(); 3].map(|()| cells.next().expect("the table is generated"));
        domains.entry(domain).or_default().entry(name).or_default().rows.push(row);
    }
    domains
});

fn parse(row: &'static str) -> Option<Signature> {
    let cells: Vec<_> = row.split('\t').collect();
    let &[since, status, fewest, inputs, outputs, attributes, types] = cells.as_slice() else {
        return None;
    };
    let pairs = |cell: &'static str| cell.split(' ').filter_map(|pair| pair.split_once(':'));
    let parameter = |(name, variable): (&'static str, &'static str)| Parameter {
        name: name.trim_end_matches(['?', '*']),
        optional: name.ends_with('?'),
        variadic: name.ends_with('*'),
        variable,
        types: match pairs(types).find(|(known, _)| *known == variable) {
            Some((_, names)) => Some(names.split(',').filter_map(DType::from_name).collect()),
            None => DType::from_name(variable).map(|dtype| vec![dtype]),
        },
    };
    let attribute = |(name, kind): (&'static str, _)| AttributeRule {
        name: name.trim_end_matches('!'),
        kind,
        required: name.ends_with('!'),
    };
    let (fewest_inputs, fewest_outputs) = fewest.split_once(' ')?;
    Some(Signature {
        since: since.parse().ok()?,
        deprecated: status == "deprecated",
        fewest_inputs: fewest_inputs.parse().ok()?,
        fewest_outputs: fewest_outputs.parse().ok()?,
        inputs: pairs(inputs).map(parameter).collect(),
        outputs: pairs(outputs).map(parameter).collect(),
        attributes: pairs(attributes).map(attribute).collect(),
    })
}

/// The parameter that an operand at this position stands for.
fn parameter_at(parameters: &[Parameter], index: usize) -> Option<&Parameter> {
    parameters.get(index).or(parameters.last().filter(|last| last.variadic))
}

impl Signature {
    /// Every version of an operator, oldest first. Empty if the standard lacks the operator.
    pub fn history(domain: &str, op_type: &str) -> &'static [Signature] {
        let domain = if is_default_domain(domain) { "ai.onnx" } else { domain };
        let Some(history) = HISTORIES.get(domain).and_then(|operators| operators.get(op_type))
        else {
            return &[];
        };
        history.parsed.get_or_init(|| {
            history.rows.iter().map(|row| parse(row).expect("the table is generated")).collect()
        })
    }

    /// The version of the node's operator that is in force at an opset.
    pub fn at(node: &Node, opset: i64) -> Result<&'static Signature> {
        let (name, history) = (&node.op_type, Signature::history(&node.domain, &node.op_type));
        let Some(first) = history.first() else {
            let domain = if is_default_domain(&node.domain) {
                String::new()
            } else {
                format!("{}.", node.domain)
            };
            return Err(fault!(
                UnknownOperator,
                "{domain}{name} is not an operator of the ONNX standard"
            ));
        };
        match history.iter().rfind(|signature| signature.since <= opset) {
            Some(signature) if !signature.deprecated => Ok(signature),
            Some(signature) => {
                Err(fault!(UnknownOperator, "{name} is deprecated from opset {}", signature.since))
            }
            None => {
                Err(fault!(UnknownOperator, "{name} does not exist before opset {}", first.since))
            }
        }
    }

    /// The version at which the node is read.
    pub fn of(node: &Node) -> Result<&'static Signature> {
        let opset = node.opset.ok_or_else(|| {
            fault!(UnknownOperator, "the model imports no opset for the domain of {}", node.op_type)
        })?;
        Signature::at(node, opset)
    }

    pub fn has_attribute(&self, name: &str) -> bool {
        self.attributes.iter().any(|rule| rule.name == name)
    }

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
                    || parameter.variadic && (role == "output" || parameter.types.is_none());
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
            if kind != Some(rule.kind)
                && !(rule.kind == "sparse_tensor" && attribute.value == AttributeValue::Other)
            {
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

    /// Checks the element types of a node that has the right form.
    pub(crate) fn check_types(
        &self,
        node: &Node,
        inputs: &Operands<&Fact>,
        outputs: &[Fact],
    ) -> Result<()> {
        let refuse = |parameter: &Parameter, dtype: DType| {
            let opset = node.opset.unwrap_or(self.since);
            fault!(
                Type,
                "{} at opset {opset} does not take {dtype} for `{}`",
                node.op_type,
                parameter.name
            )
        };
        let mut bound: Vec<(&Parameter, usize, DType)> = Vec::new();
        for (index, parameter, dtype) in self.typed_inputs(inputs) {
            let Some(types) = &parameter.types else { continue };
            if !types.contains(&dtype) {
                let allowed: Vec<_> = types.iter().map(|dtype| dtype.name()).collect();
                return Err(refuse(parameter, dtype)
                    .at_input(index, format!("must be one of: {}", allowed.join(", "))));
            }
            match bound.iter().find(|(other, ..)| other.variable == parameter.variable) {
                Some(&(_, first, other)) if other != dtype => {
                    let fault = fault!(
                        Type,
                        "{} needs operands of one type, and has {other} and {dtype}",
                        node.op_type
                    );
                    return Err(fault.at_input(index, dtype.name()).at_input(first, other.name()));
                }
                Some(_) => {}
                None => bound.push((parameter, index, dtype)),
            }
        }
        // Constant lists only floats before opset 9, but exporters wrote, and runtimes take, any type.
        for (index, fact) in outputs.iter().enumerate().filter(|_| node.op_type != "Constant") {
            if let (Some(parameter), Some(dtype)) = (parameter_at(&self.outputs, index), fact.dtype)
                && parameter.types.as_ref().is_some_and(|types| !types.contains(&dtype))
            {
                return Err(refuse(parameter, dtype));
            }
        }
        Ok(())
    }

    fn typed_inputs<'a>(
        &'a self,
        inputs: &'a Operands<&Fact>,
    ) -> impl Iterator<Item = (usize, &'a Parameter, DType)> {
        (0..inputs.0.len()).filter_map(|index| {
            Some((index, parameter_at(&self.inputs, index)?, inputs.get(index)?.dtype?))
        })
    }

    /// The positions of the node's inputs that must be of one type, int32 or int64.
    pub fn index_inputs(&self, node: &Node) -> Vec<usize> {
        let is_index =
            |parameter: &Parameter| parameter.types.as_deref() == Some(&[DType::I32, DType::I64]);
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
        let output = parameter_at(&self.outputs, index)?;
        match output.types.as_deref()? {
            &[only] => Some(only),
            _ => self
                .typed_inputs(inputs)
                .find(|(_, input, _)| input.variable == output.variable)
                .map(|(.., dtype)| dtype),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_row_parses_and_the_newest_opset_is_the_table_s() {
        let newest = HISTORIES
            .iter()
            .flat_map(|(domain, operators)| {
                operators.keys().flat_map(|name| Signature::history(domain, name))
            })
            .map(|signature| signature.since)
            .max();
        assert_eq!(newest, Some(NEWEST_OPSET));
    }
}
