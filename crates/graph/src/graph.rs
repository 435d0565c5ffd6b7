//! Nodes, values and bodies, held in arenas and reached through handles.
//!
//! The main body and all subgraphs share one set of arenas, so a captured value is simply used by
//! a node of another body. Handles are never reused: one that is valid in a graph means the same
//! thing in every later clone or edit of it.

use std::collections::{BTreeSet, HashMap};
use std::ops::Index;
use std::path::PathBuf;
use std::sync::Arc;

use crate::{Annotation, Attribute, AttributeValue, Extra, StoredTensor};

macro_rules! handles {
    ($($name:ident),*) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(u32);

        impl $name {
            pub fn new(index: usize) -> Self {
                Self(u32::try_from(index).expect("a 2 GiB file holds fewer than 2^32 items"))
            }

            /// The position in the arena, for side tables.
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }
    )*};
}

handles!(NodeId, ValueId, BodyId);

impl BodyId {
    pub const MAIN: BodyId = BodyId(0);
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    pub name: String,
    pub op_type: String,
    pub domain: String,
    pub overload: String,
    /// The version of its domain at which the node is read. It starts as the model's, and differs
    /// only while the model is being repaired or converted.
    pub opset: Option<i64>,
    /// `None` is an optional input or output that was left out.
    pub inputs: Vec<Option<ValueId>>,
    pub outputs: Vec<Option<ValueId>>,
    pub attributes: Vec<Attribute>,
    pub extra: Extra,
    /// For a part of a rewritten node: the name of the original's first output. It is not stored.
    pub stands_for: Option<String>,
}

impl Node {
    /// Whether this is the default domain's operator of that name.
    pub fn is(&self, op_type: &str) -> bool {
        self.op_type == op_type && crate::is_default_domain(&self.domain)
    }

    pub fn is_any(&self, op_types: &[&str]) -> bool {
        op_types.iter().any(|op_type| self.is(op_type))
    }

    pub fn attribute(&self, name: &str) -> Option<&AttributeValue> {
        self.attributes
            .iter()
            .find(|attribute| attribute.name == name)
            .map(|attribute| &attribute.value)
    }

    pub fn input(&self, index: usize) -> Option<ValueId> {
        self.inputs.get(index).copied().flatten()
    }

    pub fn output(&self, index: usize) -> Option<ValueId> {
        self.outputs.get(index).copied().flatten()
    }

    pub fn bodies(&self) -> impl Iterator<Item = BodyId> {
        self.attributes.iter().flat_map(|attribute| attribute.value.bodies()).copied()
    }
}

#[derive(Clone, Debug)]
pub struct Value {
    pub name: String,
    pub origin: Origin,
    /// The body that defines the value.
    pub body: BodyId,
    /// A weight, or the default of an input.
    pub initializer: Option<StoredTensor>,
    pub uses: BTreeSet<Use>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Input,
    Initializer,
    Node(NodeId),
    /// Something reads the name, but nothing defines it.
    Undefined,
    Removed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Use {
    Input(NodeId, usize),
    Output(BodyId, usize),
}

/// A value, with what one list of the file (inputs, outputs or `value_info`) says about it.
#[derive(Clone, Debug)]
pub struct Port {
    pub value: ValueId,
    pub annotation: Annotation,
}

/// The main graph, or a subgraph that an attribute holds.
#[derive(Clone, Debug, Default)]
pub struct Body {
    pub name: String,
    pub owner: Option<NodeId>,
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
    pub extra: Extra,
    // These two may list removed values, so that a removal need not search them.
    pub(crate) initializers: Vec<ValueId>,
    pub(crate) value_info: Vec<Port>,
    pub(crate) first: Option<NodeId>,
    pub(crate) last: Option<NodeId>,
}

#[derive(Clone, Debug)]
pub(crate) struct Slot {
    pub(crate) node: Node,
    pub(crate) body: BodyId,
    pub(crate) previous: Option<NodeId>,
    pub(crate) next: Option<NodeId>,
    pub(crate) removed: bool,
}

#[derive(Clone, Debug)]
pub struct Graph {
    pub(crate) slots: Vec<Slot>,
    pub(crate) values: Vec<Value>,
    pub(crate) bodies: Vec<Body>,
    /// Every name that a value or node has ever had, with the last number that was put after it.
    /// Filled when a fresh name is first needed.
    pub(crate) names: Option<HashMap<String, usize>>,
    /// Whether the model came with a weights file, and so is written with one.
    pub(crate) has_external_data: bool,
    /// Where those files may lie.
    pub(crate) weights_files: Arc<[PathBuf]>,
}

impl Default for Graph {
    fn default() -> Graph {
        Graph {
            slots: Vec::new(),
            values: Vec::new(),
            bodies: vec![Body::default()],
            names: None,
            has_external_data: false,
            weights_files: Arc::default(),
        }
    }
}

impl Index<NodeId> for Graph {
    type Output = Node;
    fn index(&self, id: NodeId) -> &Node {
        &self.slots[id.index()].node
    }
}

impl Index<ValueId> for Graph {
    type Output = Value;
    fn index(&self, id: ValueId) -> &Value {
        &self.values[id.index()]
    }
}

impl Index<BodyId> for Graph {
    type Output = Body;
    fn index(&self, id: BodyId) -> &Body {
        &self.bodies[id.index()]
    }
}

impl Graph {
    pub fn main(&self) -> &Body {
        &self[BodyId::MAIN]
    }

    /// One more than the largest value handle so far.
    pub fn value_capacity(&self) -> usize {
        self.values.len()
    }

    /// The values of all bodies.
    pub fn values(&self) -> impl Iterator<Item = ValueId> {
        (0..self.values.len())
            .map(ValueId::new)
            .filter(|&value| self[value].origin != Origin::Removed)
    }

    pub fn first_node(&self, body: BodyId) -> Option<NodeId> {
        self[body].first
    }

    pub fn next_node(&self, node: NodeId) -> Option<NodeId> {
        self.slots[node.index()].next
    }

    pub fn previous_node(&self, node: NodeId) -> Option<NodeId> {
        self.slots[node.index()].previous
    }

    /// The nodes of one body, in order.
    pub fn nodes(&self, body: BodyId) -> impl Iterator<Item = NodeId> {
        std::iter::successors(self.first_node(body), |&node| self.next_node(node))
    }

    /// The nodes of a body and of its subgraphs, each owner before what it holds.
    pub fn nodes_within(&self, body: BodyId) -> Vec<NodeId> {
        let mut found = Vec::new();
        for node in self.nodes(body) {
            found.push(node);
            found.extend(self[node].bodies().flat_map(|inner| self.nodes_within(inner)));
        }
        found
    }

    /// The main body and all subgraphs, each before those that it holds.
    pub fn all_bodies(&self) -> Vec<BodyId> {
        let inner = self.nodes_within(BodyId::MAIN).into_iter().flat_map(|id| self[id].bodies());
        std::iter::once(BodyId::MAIN).chain(inner).collect()
    }

    pub fn is_removed(&self, node: NodeId) -> bool {
        self.slots[node.index()].removed
    }

    pub fn body_of(&self, node: NodeId) -> BodyId {
        self.slots[node.index()].body
    }

    pub fn producer(&self, value: ValueId) -> Option<NodeId> {
        match self[value].origin {
            Origin::Node(node) => Some(node),
            _ => None,
        }
    }

    /// The nodes that have the value as an input, once for each such input.
    pub fn consumers(&self, value: ValueId) -> impl Iterator<Item = NodeId> {
        self[value].uses.iter().filter_map(|used| match *used {
            Use::Input(node, _) => Some(node),
            Use::Output(..) => None,
        })
    }

    /// The node that reads the value, if that is its one use.
    pub fn sole_consumer(&self, value: ValueId) -> Option<NodeId> {
        (self[value].uses.len() == 1).then(|| self.consumers(value).next()).flatten()
    }

    /// Whether a body returns the value.
    pub fn is_output(&self, value: ValueId) -> bool {
        matches!(self[value].uses.last(), Some(Use::Output(..)))
    }

    pub fn initializers(&self, body: BodyId) -> impl Iterator<Item = ValueId> {
        self[body].initializers.iter().copied().filter(|&value| self[value].initializer.is_some())
    }

    pub fn value_info(&self, body: BodyId) -> impl Iterator<Item = &Port> {
        self[body].value_info.iter().filter(|port| self[port.value].origin != Origin::Removed)
    }

    /// The inputs of the main body that have no default.
    pub fn required_inputs(&self) -> impl Iterator<Item = &Port> {
        self.main().inputs.iter().filter(|port| self[port.value].initializer.is_none())
    }

    /// All that a node reads: its inputs, then what its subgraphs capture from outside.
    pub fn reads(&self, node: NodeId) -> Vec<ValueId> {
        let mut values: Vec<_> = self[node].inputs.iter().flatten().copied().collect();
        let mut captured = BTreeSet::new();
        for body in self[node].bodies() {
            let returned = self[body].outputs.iter().map(|port| port.value);
            let read = self.nodes(body).flat_map(|inner| self.reads(inner));
            captured.extend(read.chain(returned).filter(|&value| self[value].body != body));
        }
        values.extend(captured);
        values
    }
}
