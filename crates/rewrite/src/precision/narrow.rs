//! From single precision to half, for the nodes that can bear it.

use std::collections::{HashMap, HashSet};

use onnxsmith_graph::{Attribute, BodyId, Graph, Node, NodeId, Use, ValueId, is_default_domain};
use onnxsmith_ops::{Fact, Facts, Reading, Signature};
use onnxsmith_tensor::{DType, Tensor};

use super::keep::{Keeper, Reason};
use super::retype::retype;
use crate::Diagnostic;

/// A node in half precision.
struct Halved {
    node: Node,
    /// The positions of the operands that are float16 now, and the outputs that are.
    operands: Vec<usize>,
    outputs: Vec<ValueId>,
}

/// Computes in float16 what was float32, and reports the nodes that stay. `magnitudes` has the
/// largest that each value was seen to have. `converts_io` includes the inputs and outputs.
///
/// What enters and leaves a subgraph stays float32, so a loop's state gathers no rounding.
pub fn narrow(
    graph: &mut Graph,
    opset: i64,
    converts_io: bool,
    magnitudes: &HashMap<ValueId, f64>,
) -> Vec<Diagnostic> {
    let facts = Facts::of(graph);
    let mut keeper = Keeper::new(graph, &facts, magnitudes);
    let (mut halved, mut indifferent) = (HashMap::new(), HashSet::new());
    for &id in &keeper.nodes.clone() {
        let node = &graph[id];
        if node.is_any(&["Shape", "Size", "Cast"]) {
            indifferent.insert(id);
        }
        let gives_float =
            node.outputs.iter().flatten().any(|&it| facts[it].dtype == Some(DType::F32));
        if !keeper.has_floats(id) || indifferent.contains(&id) && !gives_float {
            continue;
        }
        match halve(node, &facts) {
            Some(half) => _ = halved.insert(id, half),
            None if node.bodies().next().is_some() => keeper.keep(id, Reason::FewerCasts),
            None => keeper.keep(id, Reason::NoHalfForm),
        }
    }
    keeper.keep_islands(&halved.keys().copied().collect());
    halved.retain(|id, _| !keeper.kept.contains_key(id));
    let diagnostics = keeper.diagnostics();

    let outputs = halved.values().flat_map(|half| half.outputs.iter().copied());
    let inputs = graph.required_inputs().map(|port| port.value);
    let inputs = inputs.filter(|&value| converts_io && facts[value].dtype == Some(DType::F32));
    let types = outputs.chain(inputs).map(|value| (value, DType::F16)).collect();
    for (&id, half) in &halved {
        graph.amend_node(id, half.node.clone());
    }
    let is_half =
        |id: NodeId, index| halved.get(&id).is_some_and(|it| it.operands.contains(&index));
    retype(graph, &facts, opset, types, |used, old| match used {
        Use::Input(id, _) if indifferent.contains(&id) => None,
        Use::Input(id, index) if is_half(id, index) => Some(DType::F16),
        Use::Output(BodyId::MAIN, _) if converts_io && old == DType::F32 => Some(DType::F16),
        _ => Some(old),
    });
    diagnostics
}

/// The node with float16 wherever its signature allows that, if it is valid so.
fn halve(node: &Node, facts: &Facts) -> Option<Halved> {
    let signature = Signature::of(node).ok().filter(|_| is_default_domain(&node.domain))?;
    let mut node = node.clone();
    if node.is("Cast") || node.is("ConstantOfShape") {
        let name = if node.is("Cast") { "to" } else { "value" };
        let fill = node.attribute(name).and_then(|value| value.tensors().first()?.tensor().ok());
        let fill = fill.cloned().unwrap_or(Tensor::vector(vec![0f32])).cast(DType::F16).ok()?;
        let half = match name {
            "to" => Attribute::new(name, DType::F16),
            _ => Attribute::new(name, fill),
        };
        node.attributes.retain(|attribute| attribute.name != name);
        node.attributes.push(half);
    }
    // Each operand gets a handle of its own, as one value may be read in both types.
    let (mut trial, mut inputs, mut operands) = (node.clone(), Vec::new(), Vec::new());
    for (index, input) in trial.inputs.iter_mut().enumerate() {
        let Some(value) = input else { continue };
        let (fact, parameter) = (&facts[*value], signature.inputs.get(index));
        let parameter = parameter.or(signature.inputs.last())?;
        if fact.dtype? == DType::F32 && parameter.allows("float16") && parameter.name != "roi" {
            operands.push(index);
            inputs.push(Fact::new(DType::F16, fact.shape.clone()));
        } else {
            inputs.push(fact.clone());
        }
        *value = ValueId::new(inputs.len() - 1);
    }
    let reading = Reading::of(&trial, |value| &inputs[value.index()]);
    // Random operators and those on containers do not fold.
    reading.call.filter(|call| call.operator.may_fold() && reading.fault.is_none())?;
    let mut outputs = Vec::new();
    for (value, fact) in node.outputs.iter().zip(&reading.outputs) {
        let Some(value) = *value else { continue };
        match (facts[value].dtype?, fact.dtype?) {
            (DType::F32, DType::F16) => outputs.push(value),
            (old, new) if old == new => {}
            _ => return None,
        }
    }
    (!operands.is_empty() || !outputs.is_empty()).then_some(Halved { node, operands, outputs })
}
