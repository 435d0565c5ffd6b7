//! Applies an edit that a rule built on the side, and records it for verification.

use std::collections::{HashMap, HashSet};

use onnxsmith_graph::{
    Attribute, BodyId, Graph, Node, NodeId, Spill, StoredTensor, ValueId, release,
};
use onnxsmith_ops::{Draft, Fact, Facts};
use onnxsmith_tensor::Tensor;

/// A change to one node.
pub enum Edit {
    /// `outputs` pairs each of the node's outputs with the value that takes its place.
    Replace {
        draft: Draft,
        outputs: Vec<(ValueId, ValueId)>,
    },
    Restate {
        opset: i64,
        attributes: Vec<Attribute>,
    },
    /// The nodes of this subgraph take the node's place.
    Hoist(BodyId),
    /// Gives an invalid node other operands, which the draft computes, or other attributes. Its
    /// outputs and subgraphs stay.
    Amend {
        draft: Draft,
        node: Box<Node>,
    },
}

/// A replacement as it was made, from which it can be replayed on the original's tensors.
#[derive(Clone, Debug)]
pub struct Applied {
    pub rule: &'static str,
    pub replaced: NodeId,
    pub weights: Vec<(ValueId, Tensor)>,
    pub nodes: Vec<Node>,
    /// Each old output, and the value that took its place.
    pub outputs: Vec<(ValueId, ValueId)>,
}

/// Puts a draft in a node's place. Returns the record, and the first new node if there is one.
pub(crate) fn replace(
    graph: &mut Graph,
    (facts, spill): (&mut Facts, &mut Spill),
    (rule, replaced): (&'static str, NodeId),
    mut draft: Draft,
    outputs: Vec<(ValueId, ValueId)>,
) -> (Applied, Option<NodeId>) {
    let (old, body, first_value) =
        (graph[replaced].clone(), graph.body_of(replaced), graph.value_capacity());
    let stem = outputs.first().map_or(old.op_type.clone(), |&(value, _)| graph[value].name.clone());
    let stands_for = old.stands_for.clone().or(old.output(0).map(|y| graph[y].name.clone()));
    draft.nodes.iter_mut().for_each(|node| node.stands_for = stands_for.clone());
    let heirs: HashMap<_, _> =
        outputs.iter().rev().map(|&(old, new)| (new, graph[old].name.clone())).collect();
    let producers: HashMap<_, _> = draft
        .nodes
        .iter()
        .flat_map(|node| {
            node.outputs.iter().flatten().map(|&value| (value, node.op_type.to_lowercase()))
        })
        .collect();

    // A constant that was folded, or written as an attribute, is pruned later and needs no name.
    let read: HashSet<_> =
        draft.nodes.iter().flat_map(|node| node.inputs.iter().flatten()).collect();
    let is_idle = |value: ValueId| !read.contains(&value) && !producers.contains_key(&value);

    let mut weights = Vec::new();
    for (offset, mut value) in draft.values.into_iter().enumerate() {
        let id = ValueId::new(first_value + offset);
        let role = producers.get(&id).map_or("constant", String::as_str);
        let name = match heirs.get(&id) {
            Some(name) => name.clone(),
            None if is_idle(id) => String::new(),
            None => graph.fresh_name(&format!("{stem}_{role}")),
        };
        graph.add_value(body, name);
        if let Some(tensor) = value.fact.tensor().filter(|_| value.is_weight) {
            let tensor = spill.keep(tensor.clone());
            graph.set_initializer(id, StoredTensor::new(tensor.clone()));
            value.fact = Fact::constant(tensor.clone());
            weights.push((id, tensor));
        }
        facts.set(id, value.fact);
    }
    // New weights are mostly made of old ones.
    if !weights.is_empty() {
        old.inputs.iter().flatten().filter_map(|&it| facts[it].tensor()).for_each(release);
    }

    let mut first_node = None;
    for mut node in draft.nodes.iter().cloned() {
        let is_heir = outputs.first().is_some_and(|&(_, new)| node.outputs.contains(&Some(new)));
        node.extra = old.extra.clone();
        node.name = match old.name.as_str() {
            name if is_heir || name.is_empty() => name.to_owned(),
            name => graph.fresh_name(&format!("{name}_{}", node.op_type)),
        };
        first_node = first_node.or(Some(graph.insert_node(body, Some(replaced), node)));
    }
    for &(old, new) in &outputs {
        graph.replace_uses(old, new);
    }
    graph.remove_node(replaced);
    (Applied { rule, replaced, weights, nodes: draft.nodes, outputs }, first_node)
}

/// Puts a draft before a node, and changes the node. Returns the first node that is new or changed.
pub(crate) fn amend(
    graph: &mut Graph,
    facts: &mut Facts,
    id: NodeId,
    draft: Draft,
    node: Node,
) -> NodeId {
    let body = graph.body_of(id);
    let stem = node.outputs.iter().flatten().next().map_or(&node.op_type, |&y| &graph[y].name);
    let stem = format!("{stem}_operand");
    let read: HashSet<_> =
        draft.nodes.iter().chain([&node]).flat_map(|node| node.inputs.iter().flatten()).collect();
    for value in draft.values {
        let new = graph.add_value(body, String::new());
        if read.contains(&new) {
            graph.rename_value_apart(new, &stem);
        }
        if let Some(tensor) = value.fact.tensor().filter(|_| value.is_weight) {
            graph.set_initializer(new, StoredTensor::new(tensor.clone()));
        }
        facts.set(new, value.fact);
    }
    let inserted: Vec<_> =
        draft.nodes.into_iter().map(|new| graph.insert_node(body, Some(id), new)).collect();
    graph.amend_node(id, node);
    inserted.first().copied().unwrap_or(id)
}
