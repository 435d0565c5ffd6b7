//! Finds the nodes that both models have, but with other attributes.

use std::collections::{BTreeSet, HashMap};

use onnxsmith_graph::{AttributeValue, BodyId, Graph, Node, NodeId, quote_name, quote_node};
use onnxsmith_ops::{Call, Operand, Signature};
use onnxsmith_verify::Probe;
use serde::Serialize;

use super::classes::Classes;

/// These have several spellings of one meaning, and another meaning shows on any input.
const GEOMETRY: &[&str] = &[
    "allowzero",
    "auto_pad",
    "axes",
    "axis",
    "ceil_mode",
    "dilations",
    "end",
    "equation",
    "kernel_shape",
    "num_outputs",
    "output_padding",
    "output_shape",
    "pads",
    "perm",
    "split",
    "start",
    "strides",
];

/// A node that has other attributes in B than in A.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct AttributeChange {
    /// The attributes that changed, came or went.
    pub names: Vec<String>,
    /// The node in A, as text.
    pub a: String,
    /// The node in B, as text.
    pub b: String,
}

/// The changes, and a probe for each that inputs could miss.
pub(super) fn compare(
    graphs: [&Graph; 2],
    classes: &Classes,
) -> (Vec<AttributeChange>, Vec<Probe>) {
    let (mut changes, mut probes) = (Vec::new(), Vec::new());
    for (x, y) in pairs(graphs, classes) {
        let (a, b) = (&graphs[0][x], &graphs[1][y]);
        let names = changed(a, b);
        if let Some(name) = names.iter().find(|name| !GEOMETRY.contains(&name.as_str())) {
            let what = format!("the attribute {} of {}", quote_name(name), quote_name(&a.op_type));
            probes.push(Probe { what, readers: (x, y) });
        }
        if !names.is_empty() {
            let text = |side: usize, node| quote_node(graphs[side], node, &|_| None).text;
            changes.push(AttributeChange { names, a: text(0, a), b: text(1, b) });
        }
    }
    (changes, probes)
}

/// Nodes of one version of one operator, which read equal tensors or else give one of the same name.
fn pairs(graphs: [&Graph; 2], classes: &Classes) -> Vec<(NodeId, NodeId)> {
    let mut groups: [HashMap<_, [Vec<NodeId>; 2]>; 2] = Default::default();
    for (side, graph) in graphs.into_iter().enumerate() {
        for id in
            graph.nodes_within(BodyId::MAIN).into_iter().filter(|&it| !graph[it].is("Constant"))
        {
            let node = &graph[id];
            let operator =
                (&node.domain, &node.op_type, Signature::of(node).ok().map(|it| it.since));
            let reads = node.inputs.iter().map(|it| it.and_then(|it| classes.of_side(side, it)));
            let name = node.output(0).map(|value| &graph[value].name);
            groups[0].entry((operator, reads.collect(), None)).or_default()[side].push(id);
            groups[1].entry((operator, Vec::new(), name)).or_default()[side].push(id);
        }
    }
    let mut partners = HashMap::new();
    for [these, those] in groups.iter().flat_map(HashMap::values) {
        if let ([a], [b]) = (&these[..], &those[..]) {
            partners.entry(*a).or_insert(*b);
        }
    }
    let nodes = graphs[0].nodes_within(BodyId::MAIN).into_iter();
    nodes.filter_map(|id| Some((id, *partners.get(&id)?))).collect()
}

fn changed(a: &Node, b: &Node) -> Vec<String> {
    let values = |name: &str| {
        [a, b].map(|node| {
            node.attributes.iter().find(|it| it.name == name).map(|it| it.value.clone())
        })
    };
    let names = a.attributes.iter().chain(&b.attributes).map(|it| it.name.as_str());
    let differs = |name: &&str| match values(name) {
        [Some(a), Some(b)] => !are_equal(&a, &b),
        _ => meaning(a).is_none() || meaning(a) != meaning(b),
    };
    let names: Vec<_> = BTreeSet::from_iter(names).into_iter().filter(differs).collect();
    names.into_iter().map(str::to_owned).collect()
}

/// Subgraphs are compared by their own nodes.
fn are_equal(a: &AttributeValue, b: &AttributeValue) -> bool {
    let tensors = |it: &AttributeValue| {
        Vec::from_iter(it.tensors().iter().map(|it| it.tensor().ok().cloned()))
    };
    match a {
        _ if !a.bodies().is_empty() => true,
        _ if !a.tensors().is_empty() => tensors(a) == tensors(b),
        // As text, NaN equals itself.
        _ => a == b || format!("{a:?}") == format!("{b:?}"),
    }
}

/// The same whether or not a default is written out.
fn meaning(node: &Node) -> Option<String> {
    let call = Call::read(node).ok()?;
    let constants =
        call.operands.0.iter().flatten().filter(|it| matches!(it, Operand::Constant(_)));
    Some(format!("{:?} {:?}", call.operator, Vec::from_iter(constants)))
}
