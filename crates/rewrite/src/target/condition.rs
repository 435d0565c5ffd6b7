//! The tests on a node from which a profile's limits are made.

use onnxsmith_graph::AttributeValue;
use onnxsmith_ops::{Fact, Interval, Place, Written};
use onnxsmith_tensor::DType;
use serde::Deserialize;

/// A condition holds only where the Facts prove it. Without `input`, any input may meet it.
#[derive(Debug, Deserialize)]
#[serde(untagged, deny_unknown_fields)]
pub(super) enum Condition {
    TypeIn {
        input: Option<usize>,
        type_in: Vec<TypeName>,
    },
    TypeNotIn {
        input: Option<usize>,
        type_not_in: Vec<TypeName>,
    },
    /// Whether the input is known to hold an infinity.
    Infinite {
        input: Option<usize>,
        infinite: bool,
    },
    /// Whether the input is given at all.
    Given {
        input: usize,
        given: bool,
    },
    /// The attribute, or one of its entries, is none of these. An absent one needs a `default`.
    Attribute {
        attribute: String,
        default: Option<i64>,
        not_in: Vec<Setting>,
    },
    /// Whether the two halves of a list differ, as the pads before and after may.
    Uneven {
        attribute: String,
        uneven: bool,
    },
}

#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct TypeName(DType);

impl TryFrom<String> for TypeName {
    type Error = String;
    fn try_from(name: String) -> Result<TypeName, String> {
        DType::from_name(&name)
            .map(TypeName)
            .ok_or_else(|| format!("`{name}` is not an element type"))
    }
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(untagged)]
pub(super) enum Setting {
    Number(i64),
    Word(String),
}

impl Condition {
    /// The part of the node that meets the condition.
    pub(super) fn holds_at(&self, written: &Written) -> Option<Place> {
        let find = |input: &Option<usize>, test: &dyn Fn(&Fact) -> bool| {
            let mut candidates = (0..written.inputs.0.len())
                .filter(|&index| input.is_none_or(|input| input == index));
            candidates
                .find(|&index| written.inputs.get(index).is_some_and(|fact| test(fact)))
                .map(Place::Input)
        };
        let is_listed = |fact: &Fact, types: &[TypeName]| {
            fact.dtype.map(|dtype| types.iter().any(|name| name.0 == dtype))
        };
        match self {
            Condition::TypeIn { input, type_in } => {
                find(input, &|fact| is_listed(fact, type_in) == Some(true))
            }
            Condition::TypeNotIn { input, type_not_in } => {
                find(input, &|fact| is_listed(fact, type_not_in) == Some(false))
            }
            Condition::Infinite { input, infinite } => find(input, &|fact| {
                let range = fact.tensor().map_or_else(|| fact.range(), Interval::of);
                range.is_some_and(|range| {
                    (range.min.is_infinite() || range.max.is_infinite()) == *infinite
                })
            }),
            Condition::Given { input, given } => {
                (written.inputs.get(*input).is_some() == *given).then_some(Place::Input(*input))
            }
            Condition::Uneven { attribute, uneven } => {
                let AttributeValue::Ints(list) = written.node.attribute(attribute)? else {
                    return None;
                };
                let (first, second) = list.split_at(list.len() / 2);
                ((first != second) == *uneven).then(|| Place::Attribute(attribute.clone()))
            }
            Condition::Attribute { attribute, default, not_in } => {
                let default = default.map(AttributeValue::Int);
                let settings = match written.node.attribute(attribute).or(default.as_ref())? {
                    AttributeValue::Int(number) => vec![Setting::Number(*number)],
                    AttributeValue::Ints(numbers) => {
                        numbers.iter().copied().map(Setting::Number).collect()
                    }
                    AttributeValue::String(word) => {
                        vec![Setting::Word(String::from_utf8_lossy(word).into_owned())]
                    }
                    _ => return None,
                };
                settings
                    .iter()
                    .any(|setting| !not_in.contains(setting))
                    .then(|| Place::Attribute(attribute.clone()))
            }
        }
    }
}
