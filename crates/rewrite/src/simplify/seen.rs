//! What a sweep has passed so far, which later nodes of the same body may use again.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use onnxsmith_graph::{AttributeValue, BodyId, Graph, Node, NodeId, Origin, ValueId};
use onnxsmith_ops::{Contents, Dim, Fact, Facts};
use onnxsmith_tensor::{DType, Tensor};

/// Constants up to this length are told apart by their elements, and longer ones by their handles.
const MOST_COMPARED: usize = 64;

#[derive(Default)]
pub(super) struct Seen {
    pub(super) passed: HashSet<NodeId>,
    /// By a hash of what they compute.
    nodes: HashMap<u64, Vec<NodeId>>,
    /// The int64 scalars and lists whose elements are known symbolically, by rank and elements.
    sizes: BTreeMap<(BodyId, usize, Vec<Dim>), ValueId>,
    /// A tensor and its axis, for each size that is no number.
    axes: BTreeMap<(BodyId, Dim), (ValueId, usize)>,
}

fn small_constant(fact: &Fact) -> Option<&Tensor> {
    fact.tensor().filter(|tensor| tensor.len() <= MOST_COMPARED && tensor.bytes().is_some())
}

/// Whether two tensors have the same bits, so that -0 is not 0 and NaN is itself.
pub(super) fn are_identical(a: &Tensor, b: &Tensor) -> bool {
    (a.dtype(), a.shape()) == (b.dtype(), b.shape())
        && if a.bytes().is_some() { a.bytes() == b.bytes() } else { a == b }
}

fn hash(graph: &Graph, facts: &Facts, id: NodeId) -> u64 {
    let (node, mut hasher) = (&graph[id], DefaultHasher::new());
    (graph.body_of(id), &node.op_type).hash(&mut hasher);
    for input in &node.inputs {
        match input.and_then(|input| small_constant(&facts[input])) {
            Some(tensor) => tensor.bytes().hash(&mut hasher),
            None => input.hash(&mut hasher),
        }
    }
    for attribute in &node.attributes {
        match &attribute.value {
            AttributeValue::Int(value) => value.hash(&mut hasher),
            AttributeValue::Ints(values) => values.hash(&mut hasher),
            AttributeValue::Float(value) => value.to_bits().hash(&mut hasher),
            _ => {}
        }
    }
    hasher.finish()
}

fn compute_the_same(facts: &Facts, a: &Node, b: &Node) -> bool {
    let same_input = |(a, b): (&Option<ValueId>, &Option<ValueId>)| {
        let constants = || small_constant(&facts[(*a)?]).zip(small_constant(&facts[(*b)?]));
        a == b || constants().is_some_and(|(a, b)| are_identical(a, b))
    };
    let same_value = |a: &AttributeValue, b: &AttributeValue| match (a.tensors(), b.tensors()) {
        ([a], [b]) => a.tensor().is_ok_and(|a| b.tensor().is_ok_and(|b| are_identical(a, b))),
        _ => a == b && *a != AttributeValue::Other,
    };
    (&a.op_type, &a.domain, a.opset) == (&b.op_type, &b.domain, b.opset)
        && (a.inputs.len(), a.outputs.len(), a.attributes.len())
            == (b.inputs.len(), b.outputs.len(), b.attributes.len())
        && a.inputs.iter().zip(&b.inputs).all(same_input)
        && a.attributes
            .iter()
            .all(|own| b.attribute(&own.name).is_some_and(|other| same_value(&own.value, other)))
}

/// The rank and the elements of an int64 scalar or list that is known symbolically.
pub(super) fn symbolic_sizes(fact: &Fact) -> Option<(usize, &[Dim])> {
    match (&fact.contents, fact.dtype?, fact.rank().ok()?) {
        (Contents::Sizes(sizes), DType::I64, rank @ ..=1) => Some((rank, sizes)),
        _ => None,
    }
}

fn exists(graph: &Graph, value: ValueId) -> bool {
    graph[value].origin != Origin::Removed
}

impl Seen {
    pub(super) fn note_node(&mut self, graph: &Graph, facts: &Facts, id: NodeId) {
        self.passed.insert(id);
        self.nodes.entry(hash(graph, facts, id)).or_default().push(id);
        graph[id].outputs.iter().flatten().for_each(|&value| self.note_value(graph, facts, value));
    }

    pub(super) fn note_value(&mut self, graph: &Graph, facts: &Facts, value: ValueId) {
        let (body, fact) = (graph[value].body, &facts[value]);
        if let Some((rank, sizes)) = symbolic_sizes(fact)
            .filter(|&(rank, sizes)| self.sizes(graph, body, rank, sizes).is_none())
        {
            self.sizes.insert((body, rank, sizes.to_vec()), value);
        }
        for (axis, size) in fact.dims().unwrap_or_default().iter().enumerate() {
            if size.number().is_none() && self.axis(graph, body, size).is_none() {
                self.axes.insert((body, size.clone()), (value, axis));
            }
        }
    }

    /// An earlier node with the same operator, operands and attributes.
    pub(super) fn twin(&self, graph: &Graph, facts: &Facts, id: NodeId) -> Option<NodeId> {
        const MOST_TRIED: usize = 8;
        let mut alike =
            self.nodes.get(&hash(graph, facts, id))?.iter().rev().take(MOST_TRIED).copied();
        alike.find(|&other| {
            !graph.is_removed(other)
                && graph.body_of(other) == graph.body_of(id)
                && compute_the_same(facts, &graph[id], &graph[other])
        })
    }

    /// An earlier value with these elements.
    pub(super) fn sizes(
        &self,
        graph: &Graph,
        body: BodyId,
        rank: usize,
        sizes: &[Dim],
    ) -> Option<ValueId> {
        self.sizes.get(&(body, rank, sizes.to_vec())).copied().filter(|&value| exists(graph, value))
    }

    /// An earlier tensor that has an axis of this size.
    pub(super) fn axis(&self, graph: &Graph, body: BodyId, size: &Dim) -> Option<(ValueId, usize)> {
        self.axes.get(&(body, size.clone())).copied().filter(|&(value, _)| exists(graph, value))
    }
}
