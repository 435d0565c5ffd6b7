//! The module's parameters, buffers and layers.

use std::collections::{HashMap, HashSet};

use onnxsmith_graph::{Graph, Use, ValueId};
use onnxsmith_ops::Result;
use onnxsmith_tensor::Tensor;

use super::literal::{joined, typed};
use super::naming::attribute_names;
use crate::names::Names;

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
        "NonMaxSuppression" | "Range" => true,
        _ => false,
    }
}

impl Stored {
    pub(super) fn of(
        graph: &Graph,
        value: ValueId,
        weight_names: &HashSet<String>,
    ) -> Option<Stored> {
        let (name, tensor) =
            (graph[value].name.clone(), graph[value].initializer.as_ref()?.tensor().ok()?.clone());
        // A mask's infinities would turn into NaN under weight decay.
        let is_finite =
            || tensor.as_slice::<f32>().map_or(true, |it| it.iter().all(|x| x.abs() < f32::MAX));
        let is_parameter = weight_names.contains(&name)
            && (tensor.dtype().is_float() && !tensor.dtype().is_narrow())
            && (tensor.rank() > 0 && !tensor.is_empty())
            && !graph[value].uses.iter().any(|place| is_setting(graph, place))
            && is_finite();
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
