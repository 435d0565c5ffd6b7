//! Numbers the values of two graphs so that those with one number are sure to be equal: the same
//! operators make them of the same inputs and weights. Names play no part.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use onnxsmith_graph::{
    AttributeValue, BodyId, Graph, Node, StoredTensor, ValueId, are_same_bytes, is_default_domain,
};
use onnxsmith_ops::Call;
use onnxsmith_ops::operators::Constant;

use crate::Tensor;

pub(super) type Class = usize;

pub(super) struct Classes([HashMap<ValueId, Class>; 2]);

impl Classes {
    /// `inputs` are those that get the same data.
    pub(super) fn of(graphs: [&Graph; 2], inputs: &[(ValueId, ValueId)]) -> Classes {
        let mut register = Register::default();
        let shared: Vec<_> = inputs.iter().map(|_| register.fresh()).collect();
        Classes([0, 1].map(|side| {
            let inputs = inputs.iter().map(|&(a, b)| [a, b][side]);
            let classes = inputs.zip(shared.iter().copied()).collect();
            let mut walk = Walk {
                graph: graphs[side],
                register: &mut register,
                classes,
                seen: HashMap::new(),
            };
            walk.body(BodyId::MAIN, 0);
            walk.classes
        }))
    }

    pub(super) fn of_side(&self, side: usize, value: ValueId) -> Option<Class> {
        self.0[side].get(&value).copied()
    }

    pub(super) fn are_equal(&self, a: ValueId, b: ValueId) -> bool {
        self.of_side(0, a).is_some_and(|class| Some(class) == self.of_side(1, b))
    }
}

/// A weight, or what a Constant gives.
pub(super) fn constant(graph: &Graph, value: ValueId) -> Option<Tensor> {
    match graph.producer(value).map(|node| &graph[node]) {
        None => graph[value].initializer.as_ref()?.tensor().ok().cloned(),
        Some(node) if node.is("Constant") => {
            Some(Call::read(node).ok()?.get::<Constant>()?.value.clone())
        }
        Some(_) => None,
    }
}

#[derive(Default)]
struct Register {
    count: usize,
    by_recipe: HashMap<String, Class>,
    by_digest: HashMap<u64, Vec<(Tensor, Class)>>,
}

impl Register {
    fn fresh(&mut self) -> Class {
        self.count += 1;
        self.count
    }

    fn recipe(&mut self, recipe: String) -> Class {
        let fresh = self.fresh();
        *self.by_recipe.entry(recipe).or_insert(fresh)
    }

    fn tensor(&mut self, tensor: &Tensor) -> Class {
        // Hashing samples is enough, since equality decides.
        const PIECES: usize = 64;
        let (mut digest, fresh) = (DefaultHasher::new(), self.fresh());
        let bytes = tensor.bytes().unwrap_or_default();
        tensor.shape().hash(&mut digest);
        for piece in bytes.chunks((bytes.len() / PIECES).max(PIECES)) {
            digest.write(&piece[..piece.len().min(PIECES)]);
        }
        onnxsmith_graph::release_mapped(bytes);
        let known = self.by_digest.entry(digest.finish()).or_default();
        let is_same =
            |other: &Tensor| match other.bytes().filter(|_| tensor.dtype().bits() >= Some(8)) {
                Some(own) => {
                    (other.dtype(), other.shape()) == (tensor.dtype(), tensor.shape())
                        && are_same_bytes(own, bytes)
                }
                None => other == tensor,
            };
        known.iter().find(|(other, _)| is_same(other)).map(|it| it.1).unwrap_or_else(|| {
            known.push((tensor.clone(), fresh));
            fresh
        })
    }

    /// What cannot be read equals nothing.
    fn stored(&mut self, stored: &StoredTensor) -> Class {
        match stored.tensor() {
            Ok(tensor) => self.tensor(tensor),
            Err(_) => self.fresh(),
        }
    }
}

struct Walk<'a> {
    graph: &'a Graph,
    register: &'a mut Register,
    classes: HashMap<ValueId, Class>,
    /// How often each kind of node has come. Two random nodes on the same inputs are not equal.
    seen: HashMap<Class, usize>,
}

impl Walk<'_> {
    fn class(&mut self, value: ValueId) -> Class {
        if let Some(&class) = self.classes.get(&value) {
            return class;
        }
        let class = match &self.graph[value].initializer {
            Some(stored) => self.register.stored(stored),
            None => self.register.fresh(),
        };
        self.classes.insert(value, class);
        class
    }

    /// The number of a body's inputs, and the classes of its outputs.
    fn body(&mut self, body: BodyId, depth: usize) -> (usize, Vec<Class>) {
        let graph = self.graph;
        let inputs = graph[body].inputs.iter().filter(|it| graph[it.value].initializer.is_none());
        for (index, port) in inputs.enumerate().filter(|_| depth > 0) {
            self.classes.insert(port.value, self.register.recipe(format!("input {depth} {index}")));
        }
        graph.initializers(body).for_each(|weight| _ = self.class(weight));
        for node in graph.nodes(body).map(|id| &graph[id]) {
            if let Some((value, tensor)) =
                node.output(0).and_then(|it| Some((it, constant(graph, it)?)))
            {
                self.classes.insert(value, self.register.tensor(&tensor));
                continue;
            }
            let kind = self.node(node, depth);
            let turn = *self.seen.entry(kind).and_modify(|turn| *turn += 1).or_default();
            for (index, value) in node.outputs.iter().enumerate() {
                let class = self.register.recipe(format!("output {kind} {turn} {index}"));
                self.classes.extend(value.map(|value| (value, class)));
            }
        }
        (
            graph[body].inputs.len(),
            graph[body].outputs.iter().map(|it| self.class(it.value)).collect(),
        )
    }

    fn node(&mut self, node: &Node, depth: usize) -> Class {
        let inputs: Vec<_> =
            node.inputs.iter().map(|input| input.map(|it| self.class(it))).collect();
        let outputs: Vec<_> = node.outputs.iter().map(Option::is_some).collect();
        let mut attributes: Vec<_> =
            node.attributes.iter().map(|it| (&it.name, self.attribute(&it.value, depth))).collect();
        attributes.sort_by_key(|attribute| attribute.0);
        let domain = if is_default_domain(&node.domain) { "" } else { &node.domain };
        let operator = (domain, &node.op_type, &node.overload, node.opset);
        self.register.recipe(format!("node {:?}", (operator, attributes, inputs, outputs)))
    }

    fn attribute(&mut self, value: &AttributeValue, depth: usize) -> String {
        let tensors: Vec<_> = value.tensors().iter().map(|it| self.register.stored(it)).collect();
        let bodies: Vec<_> = value.bodies().iter().map(|&it| self.body(it, depth + 1)).collect();
        match value {
            AttributeValue::Other => self.register.fresh().to_string(),
            _ if tensors.is_empty() && bodies.is_empty() => format!("{value:?}"),
            _ => format!("{:?}", (value.kind(), tensors, bodies)),
        }
    }
}
