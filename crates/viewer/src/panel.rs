//! What the side panel says of nodes and tensors. Only this module spells a model's numbers, and
//! only those of short lists, so that no weights get into a page.

use onnxsmith_graph::{Attribute, AttributeValue, Node, StoredTensor, ValueId};
use onnxsmith_ops::{Contents, Fact, Signature};
use onnxsmith_tensor::{DType, Tensor, Text};
use serde::Serialize;

use crate::statistics;
use crate::subject::Subject;
use crate::text::{self, number, shown};

const MOST_VALUES: usize = 8;
const MOST_STRING_BYTES: usize = 80;

#[derive(Serialize)]
pub(crate) struct TensorDetails {
    name: String,
    #[serde(rename = "type")]
    type_text: String,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    weight: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    facts: Vec<(&'static str, String)>,
}

#[derive(Default, Serialize)]
pub(crate) struct Details {
    name: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    facts: Vec<(&'static str, String)>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    attributes: Vec<(String, String)>,
    /// What the operator calls each operand, and its place among the tensors.
    reads: Vec<(&'static str, usize)>,
    gives: Vec<(&'static str, usize)>,
}

impl Details {
    pub(crate) fn of_node(subject: &Subject, node: &Node) -> Details {
        let signature = Signature::of(node).ok();
        let operands = |values: &[Option<ValueId>],
                        name: &dyn Fn(usize) -> Option<&'static str>| {
            let given = values.iter().enumerate().filter_map(|(at, value)| Some((at, (*value)?)));
            given.map(|(at, value)| (name(at).unwrap_or_default(), value.index())).collect()
        };
        let domain = Some(node.domain.clone()).filter(|domain| !domain.is_empty());
        let facts = [("domain", domain), ("source", node.source())];
        let attribute = |it: &Attribute| (shown(&it.name), attribute(subject, node, it));
        Details {
            name: shown(&node.name),
            facts: facts.into_iter().filter_map(|(key, it)| Some((key, shown(&it?)))).collect(),
            attributes: node.attributes.iter().map(attribute).collect(),
            reads: operands(&node.inputs, &|index| Some(signature?.input(index)?.name)),
            gives: operands(&node.outputs, &|index| Some(signature?.output(index)?.name)),
        }
    }

    pub(crate) fn of_values(name: &str, reads: &[ValueId], gives: &[ValueId]) -> Details {
        let [reads, gives] =
            [reads, gives].map(|it| it.iter().map(|it| ("", it.index())).collect());
        Details { name: shown(name), reads, gives, ..Details::default() }
    }
}

impl TensorDetails {
    pub(crate) fn of(subject: &Subject, value: ValueId) -> TensorDetails {
        let (fact, weight) = (&subject.facts[value], subject.is_weight(value));
        let stored = subject.stored(value).map(StoredTensor::tensor);
        let facts = match (contents(fact), stored.or(fact.tensor().map(Ok))) {
            (Some(contents), _) => vec![("value", contents)],
            (_, Some(Ok(tensor))) => statistics::of(tensor).unwrap_or_default(),
            (_, Some(Err(cause))) => vec![("unreadable", shown(cause))],
            _ => Vec::from_iter(
                fact.range()
                    .map(|it| ("range", format!("{} to {}", number(it.min), number(it.max)))),
            ),
        };
        let name = shown(&subject.graph()[value].name);
        TensorDetails { name, type_text: shown(&fact.to_string()), weight, facts }
    }
}

/// The elements, if they are known and few.
pub(crate) fn contents(fact: &Fact) -> Option<String> {
    let elements = match &fact.contents {
        Contents::Constant(tensor) if tensor.len() <= MOST_VALUES && !is_matrix(tensor) => {
            elements(tensor)?
        }
        Contents::Sizes(sizes) if sizes.len() <= MOST_VALUES => spell(sizes),
        _ => return None,
    };
    let joined = shown(&elements.join(", "));
    Some(if fact.rank() == Ok(0) { joined } else { format!("[{joined}]") })
}

/// However small, that is a weight and no setting.
fn is_matrix(tensor: &Tensor) -> bool {
    tensor.dtype().is_float() && tensor.shape().iter().filter(|&&size| size > 1).count() > 1
}

fn spell(items: &[impl ToString]) -> Vec<String> {
    items.iter().map(ToString::to_string).collect()
}

fn elements(tensor: &Tensor) -> Option<Vec<String>> {
    Some(match tensor.dtype() {
        DType::String => tensor.as_slice::<Text>().ok()?.iter().map(|it| string(it)).collect(),
        DType::Bool => spell(tensor.as_slice::<bool>().ok()?),
        DType::U64 => spell(&tensor.to_vec::<u64>().ok()?),
        DType::F64 => tensor.to_vec::<f64>().ok()?.into_iter().map(float).collect(),
        dtype if dtype.is_integer() => spell(&tensor.to_vec::<i64>().ok()?),
        _ => tensor.to_vec::<f32>().ok()?.into_iter().map(float).collect(),
    })
}

/// The shortest digits that read back as the same number.
fn float(value: impl std::fmt::Debug) -> String {
    format!("{value:?}").trim_end_matches(".0").to_owned()
}

/// Some operators keep a whole compiled model in a string.
fn string(bytes: &[u8]) -> String {
    match std::str::from_utf8(bytes) {
        Ok(text) if bytes.len() <= MOST_STRING_BYTES => format!("\"{}\"", shown(text)),
        _ => text::count(bytes.len(), "byte"),
    }
}

fn attribute(subject: &Subject, node: &Node, attribute: &Attribute) -> String {
    match &attribute.value {
        AttributeValue::Float(value) => float(value),
        &AttributeValue::Int(code) => {
            let names_type = attribute.name == "dtype" || attribute.name == "to" && node.is("Cast");
            let dtype = DType::from_code(code).filter(|_| names_type);
            dtype.map_or(code.to_string(), |dtype| format!("{code} ({dtype})"))
        }
        AttributeValue::String(bytes) => string(bytes),
        AttributeValue::Floats(values) => summary(&Tensor::vector(values.clone())),
        AttributeValue::Ints(values) => summary(&Tensor::vector(values.clone())),
        AttributeValue::Strings(values) => summary(&Tensor::vector(values.clone())),
        AttributeValue::Tensor(stored) | AttributeValue::SparseTensor(stored) => {
            stored.tensor().map_or_else(shown, summary)
        }
        AttributeValue::Graph(body) => {
            format!("the subgraph {}", shown(&subject.graph()[*body].name))
        }
        AttributeValue::Type(declared) => shown(&Fact::of_type(declared).to_string()),
        AttributeValue::Tensors(tensors) => text::count(tensors.len(), "tensor"),
        AttributeValue::Graphs(bodies) => text::count(bodies.len(), "subgraph"),
        AttributeValue::Types(types) => text::count(types.len(), "type"),
        AttributeValue::Reference(name) => format!("@{}", shown(name)),
        AttributeValue::Other => "not readable".to_owned(),
    }
}

fn summary(tensor: &Tensor) -> String {
    let fact = Fact::constant(tensor.clone());
    contents(&fact).unwrap_or_else(|| {
        let figures = statistics::of(tensor).unwrap_or_default().into_iter();
        figures
            .fold(fact.to_string(), |all, (heading, figure)| format!("{all}, {heading} {figure}"))
    })
}
