//! The module's parameters, buffers and layers.

use std::collections::{HashMap, HashSet};

use onnxsmith_graph::{Graph, Use, ValueId, release};
use onnxsmith_ops::{Call, Result, operators as op};
use onnxsmith_tensor::Tensor;

use super::literal::{joined, typed};
use super::naming::attribute_names;
use crate::names::Names;

/// A Constant node with no more elements is taken for a part of a formula.
const MOST_SETTINGS: usize = 8;

#[derive(Clone)]
pub(super) struct Stored {
    value: ValueId,
    pub(super) name: String,
    pub(super) tensor: Tensor,
    pub(super) is_parameter: bool,
}

/// Whether the operand says how a node works, or holds statistics, so that no gradient should reach it.
fn is_setting(graph: &Graph, place: &Use) -> bool {
    let Use::Input(node, index) = *place else { return false };
    match graph[node].op_type.as_str() {
        "BatchNormalization" => index >= 3,
        "QuantizeLinear" | "DequantizeLinear" | "Resize" | "Pad" | "Clip" | "Pow" => index >= 1,
        "Upsample" | "OneHot" | "Dropout" => index >= 1,
        "NonMaxSuppression" | "Range" => true,
        quantized => quantized.starts_with("QLinear") || quantized == "QGemm",
    }
}

fn has_trainable_form(tensor: &Tensor) -> bool {
    tensor.dtype().is_float()
        && !tensor.dtype().is_narrow()
        && tensor.rank() > 0
        && !tensor.is_empty()
}

fn can_be_trained(graph: &Graph, value: ValueId, tensor: &Tensor) -> bool {
    // A mask's infinities would turn into NaN under weight decay.
    let is_finite = || {
        let elements = tensor.read_once::<f32>().unwrap_or_default();
        let is_finite = elements.iter().all(|x| x.abs() < f32::MAX);
        release(tensor);
        is_finite
    };
    has_trainable_form(tensor)
        && !graph[value].uses.iter().any(|place| is_setting(graph, place))
        && is_finite()
}

/// The constants of a model that become parameters. The tables that lowering adds are not among them.
pub fn weight_names(graph: &Graph) -> HashSet<String> {
    let is_weight = |&value: &ValueId| match (&graph[value].initializer, graph.producer(value)) {
        (Some(stored), _) => stored.tensor().is_ok_and(|it| can_be_trained(graph, value, it)),
        (_, Some(node)) if graph[node].is("Constant") => {
            Call::read(&graph[node]).is_ok_and(|call| {
                let tensor = call.get::<op::Constant>().map(|it| &it.value);
                tensor
                    .is_some_and(|it| it.len() > MOST_SETTINGS && can_be_trained(graph, value, it))
            })
        }
        _ => false,
    };
    graph.values().filter(is_weight).map(|value| graph[value].name.clone()).collect()
}

impl Stored {
    pub(super) fn of(
        graph: &Graph,
        value: ValueId,
        weight_names: &HashSet<String>,
    ) -> Option<Stored> {
        let (name, tensor) =
            (graph[value].name.clone(), graph[value].initializer.as_ref()?.tensor().ok()?.clone());
        // Subgraphs may have constants of one name.
        let is_parameter = weight_names.contains(&name) && has_trainable_form(&tensor);
        Some(Stored { value, name, tensor, is_parameter })
    }
}

pub(super) struct Weights {
    names: Names,
    attributes: HashMap<ValueId, String>,
    /// The statements of `__init__`.
    pub(super) declarations: Vec<String>,
    /// By their keys in the state dictionary.
    pub(super) tensors: Vec<(String, Tensor)>,
}

impl Default for Weights {
    fn default() -> Weights {
        Weights {
            names: attribute_names(),
            attributes: HashMap::new(),
            declarations: Vec::new(),
            tensors: Vec::new(),
        }
    }
}

impl Weights {
    pub(super) fn named(&mut self, stored: &Stored) -> Result<String> {
        if !self.attributes.contains_key(&stored.value) {
            let attribute = self.declare(&stored.name, &stored.tensor, stored.is_parameter)?;
            self.attributes.insert(stored.value, attribute);
        }
        Ok(self.attributes[&stored.value].clone())
    }

    pub(super) fn unnamed(&mut self, tensor: &Tensor) -> Result<String> {
        self.declare("", tensor, false)
    }

    fn declare(&mut self, name: &str, tensor: &Tensor, is_parameter: bool) -> Result<String> {
        let name = self.names.fresh(name, if is_parameter { "weight" } else { "constant" });
        let empty = format!("torch.empty({}{})", joined(tensor.shape()), typed(tensor.dtype())?);
        self.declarations.push(match is_parameter {
            true => format!("self.{name} = nn.Parameter({empty})"),
            false => format!("self.register_buffer(\"{name}\", {empty})"),
        });
        self.tensors.push((name.clone(), tensor.clone()));
        Ok(format!("self.{name}"))
    }

    /// A submodule, with its tensors by their names in it.
    pub(super) fn layer(
        &mut self,
        name: &str,
        stem: &str,
        constructor: &str,
        tensors: &[(String, Tensor)],
    ) -> String {
        let name = self.names.fresh(name, stem);
        self.declarations.push(format!("self.{name} = {constructor}"));
        self.tensors
            .extend(tensors.iter().map(|(key, tensor)| (format!("{name}.{key}"), tensor.clone())));
        format!("self.{name}")
    }
}
