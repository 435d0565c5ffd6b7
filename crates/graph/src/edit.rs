//! Changes to a graph. Each keeps the use lists right, and costs only what it touches.

use crate::graph::Slot;
use crate::{
    Annotation, Attribute, Body, BodyId, Graph, Node, NodeId, Origin, Port, StoredTensor, Use,
    Value, ValueId,
};

impl Graph {
    /// Adds a value that nothing defines yet.
    pub fn add_value(&mut self, body: BodyId, name: String) -> ValueId {
        if let Some(names) = &mut self.names {
            names.entry(name.clone()).or_insert(1);
        }
        let origin = Origin::Undefined;
        self.values.push(Value { name, origin, body, initializer: None, uses: Default::default() });
        ValueId::new(self.values.len() - 1)
    }

    /// Makes a value a weight, or gives an input its default.
    pub fn set_initializer(&mut self, id: ValueId, tensor: StoredTensor) {
        let value = &mut self.values[id.index()];
        if value.origin == Origin::Removed {
            self.bodies[value.body.index()].initializers.retain(|&listed| listed != id);
        }
        if value.origin != Origin::Input {
            value.origin = Origin::Initializer;
        }
        if value.initializer.replace(tensor).is_none() {
            self.bodies[value.body.index()].initializers.push(id);
        }
    }

    /// Adds a node that defines its outputs: before `next`, or else at the end of the body.
    pub fn insert_node(&mut self, body: BodyId, next: Option<NodeId>, node: Node) -> NodeId {
        let id = NodeId::new(self.slots.len());
        for (index, input) in node.inputs.iter().enumerate() {
            if let Some(input) = input {
                self.values[input.index()].uses.insert(Use::Input(id, index));
            }
        }
        for output in node.outputs.iter().flatten() {
            self.values[output.index()].origin = Origin::Node(id);
        }
        for inner in node.bodies() {
            self.bodies[inner.index()].owner = Some(id);
        }
        self.slots.push(Slot { node, body, previous: None, next: None, removed: false });
        let previous = next.map_or(self[body].last, |next| self.slots[next.index()].previous);
        self.link(body, previous, Some(id));
        self.link(body, Some(id), next);
        id
    }

    /// Moves a node before another, which may be in another body.
    pub(crate) fn move_node(&mut self, id: NodeId, before: NodeId) {
        let Slot { body, previous, next, .. } = self.slots[id.index()];
        self.link(body, previous, next);
        let Slot { body, previous, .. } = self.slots[before.index()];
        self.slots[id.index()].body = body;
        self.link(body, previous, Some(id));
        self.link(body, Some(id), Some(before));
    }

    fn link(&mut self, body: BodyId, earlier: Option<NodeId>, later: Option<NodeId>) {
        match earlier {
            Some(node) => self.slots[node.index()].next = later,
            None => self.bodies[body.index()].first = later,
        }
        match later {
            Some(node) => self.slots[node.index()].previous = earlier,
            None => self.bodies[body.index()].last = earlier,
        }
    }

    /// Removes a node with its outputs and subgraphs. It can still be looked at through its handle.
    pub fn remove_node(&mut self, id: NodeId) {
        let Slot { body, previous, next, .. } = self.slots[id.index()];
        self.link(body, previous, next);
        self.slots[id.index()].removed = true;
        let node = &self.slots[id.index()].node;
        for (index, input) in node.inputs.iter().enumerate() {
            if let Some(input) = input {
                self.values[input.index()].uses.remove(&Use::Input(id, index));
            }
        }
        for output in node.outputs.iter().flatten() {
            self.values[output.index()].origin = Origin::Removed;
        }
        // A node that was inserted since may have taken a subgraph over.
        let is_own = |&inner: &BodyId| self.bodies[inner.index()].owner == Some(id);
        for inner in node.bodies().filter(is_own).collect::<Vec<_>>() {
            self.clear_body(inner);
        }
    }

    fn clear_body(&mut self, id: BodyId) {
        while let Some(node) = self[id].last {
            self.remove_node(node);
        }
        let body = std::mem::take(&mut self.bodies[id.index()]);
        for (index, port) in body.outputs.iter().enumerate() {
            self.values[port.value.index()].uses.remove(&Use::Output(id, index));
        }
        for value in body.inputs.iter().map(|port| port.value).chain(body.initializers) {
            self.remove_value(value);
        }
    }

    /// Adds an empty subgraph, for a node that is yet to be inserted.
    pub fn add_body(&mut self, name: &str) -> BodyId {
        self.bodies.push(Body { name: name.to_owned(), ..Body::default() });
        BodyId::new(self.bodies.len() - 1)
    }

    /// Makes the main body return a value too.
    pub fn add_output(&mut self, value: ValueId) {
        self.add_body_output(BodyId::MAIN, Port { value, annotation: Annotation::default() });
    }

    pub fn add_body_output(&mut self, body: BodyId, port: Port) {
        let used = Use::Output(body, self[body].outputs.len());
        self.values[port.value.index()].uses.insert(used);
        self.bodies[body.index()].outputs.push(port);
    }

    /// Makes the main body return nothing, and gives what it did return.
    pub fn take_outputs(&mut self) -> Vec<Port> {
        let ports = std::mem::take(&mut self.bodies[0].outputs);
        for (index, port) in ports.iter().enumerate() {
            self.values[port.value.index()].uses.remove(&Use::Output(BodyId::MAIN, index));
        }
        ports
    }

    /// Empties the main body's list of inputs, and gives it. Each must be added again or removed.
    pub fn take_inputs(&mut self) -> Vec<Port> {
        std::mem::take(&mut self.bodies[0].inputs)
    }

    /// Makes a value that nothing defines an input of its body.
    pub fn add_input(&mut self, port: Port) {
        let value = &mut self.values[port.value.index()];
        value.origin = Origin::Input;
        self.bodies[value.body.index()].inputs.push(port);
    }

    /// Removes a weight that nothing uses.
    pub fn remove_value(&mut self, id: ValueId) {
        let value = &mut self.values[id.index()];
        value.origin = Origin::Removed;
        value.initializer = None;
    }

    /// Makes all that reads or returns `old` use `new`.
    pub fn replace_uses(&mut self, old: ValueId, new: ValueId) {
        for used in std::mem::take(&mut self.values[old.index()].uses) {
            match used {
                Use::Input(node, index) => self.slots[node.index()].node.inputs[index] = Some(new),
                Use::Output(body, index) => self.bodies[body.index()].outputs[index].value = new,
            }
            self.values[new.index()].uses.insert(used);
        }
    }

    /// Has a node read at another opset, with other attributes. Its subgraphs must stay the same.
    pub fn restate_node(&mut self, id: NodeId, opset: i64, attributes: Vec<Attribute>) {
        let node = &mut self.slots[id.index()].node;
        node.opset = Some(opset);
        node.attributes = attributes;
    }

    /// Puts another node in a node's place. It must have the same subgraphs and give the same values.
    pub fn amend_node(&mut self, id: NodeId, node: Node) {
        let old = std::mem::replace(&mut self.slots[id.index()].node, node);
        for (index, input) in old.inputs.iter().enumerate() {
            input.map(|input| self.values[input.index()].uses.remove(&Use::Input(id, index)));
        }
        for (index, input) in self.slots[id.index()].node.inputs.iter().enumerate() {
            input.map(|input| self.values[input.index()].uses.insert(Use::Input(id, index)));
        }
    }

    /// Has a body return another value.
    pub fn redirect_output(&mut self, body: BodyId, index: usize, value: ValueId) {
        let old = std::mem::replace(&mut self.bodies[body.index()].outputs[index].value, value);
        self.values[old.index()].uses.remove(&Use::Output(body, index));
        self.values[value.index()].uses.insert(Use::Output(body, index));
    }

    /// Removes an input that nothing uses.
    pub fn remove_input(&mut self, body: BodyId, input: ValueId) {
        self.bodies[body.index()].inputs.retain(|port| port.value != input);
        self.remove_value(input);
    }

    /// Gives a value a name that nothing has had, made from `stem`.
    pub fn rename_value_apart(&mut self, id: ValueId, stem: &str) {
        self.values[id.index()].name = self.fresh_name(stem);
    }

    pub(crate) fn stamp_nodes(&mut self, version_of: impl Fn(&str) -> Option<i64>) {
        for slot in self.slots.iter_mut().filter(|slot| !slot.removed) {
            slot.node.opset = version_of(&slot.node.domain);
        }
    }

    /// `stem`, or `stem_2`, `stem_3`, …: a name that no value or node has had.
    pub fn fresh_name(&mut self, stem: &str) -> String {
        let names = self.names.get_or_insert_with(|| {
            let nodes = self.slots.iter().map(|slot| slot.node.name.clone());
            self.values
                .iter()
                .map(|value| value.name.clone())
                .chain(nodes)
                .map(|name| (name, 1))
                .collect()
        });
        let (mut name, mut number) = (stem.to_owned(), names.get(stem).copied().unwrap_or(1));
        while names.contains_key(&name) {
            number += 1;
            name = format!("{stem}_{number}");
        }
        names.insert(name.clone(), 1);
        names.insert(stem.to_owned(), number);
        name
    }

    /// Puts a body's nodes in the given order, which must hold each of them once.
    pub fn reorder(&mut self, body: BodyId, order: &[NodeId]) {
        let mut previous = None;
        for &node in order {
            self.link(body, previous, Some(node));
            previous = Some(node);
        }
        self.link(body, previous, None);
    }

    /// Takes the weights off the main body's list of inputs, and returns them.
    pub fn freeze_weights(&mut self) -> Vec<ValueId> {
        let is_weight = |port: &mut Port| self.values[port.value.index()].initializer.is_some();
        let frozen: Vec<_> =
            self.bodies[0].inputs.extract_if(.., is_weight).map(|port| port.value).collect();
        for value in &frozen {
            self.values[value.index()].origin = Origin::Initializer;
        }
        frozen
    }

    pub fn rename_value(&mut self, id: ValueId, name: String) {
        self.values[id.index()].name = name;
    }

    pub fn rename_node(&mut self, id: NodeId, name: String) {
        self.slots[id.index()].node.name = name;
    }

    /// All that a body declares: of its inputs, its outputs and its inner values.
    pub fn annotations_mut(&mut self, body: BodyId) -> impl Iterator<Item = &mut Annotation> {
        let body = &mut self.bodies[body.index()];
        body.inputs
            .iter_mut()
            .chain(&mut body.outputs)
            .chain(&mut body.value_info)
            .map(|port| &mut port.annotation)
    }

    pub fn rename_body(&mut self, body: BodyId, name: &str) {
        self.bodies[body.index()].name = name.to_owned();
    }

    pub fn input_annotation_mut(&mut self, body: BodyId, index: usize) -> &mut Annotation {
        &mut self.bodies[body.index()].inputs[index].annotation
    }

    pub fn output_annotation_mut(&mut self, body: BodyId, index: usize) -> &mut Annotation {
        &mut self.bodies[body.index()].outputs[index].annotation
    }

    pub fn value_info_mut(&mut self, body: BodyId) -> &mut Vec<Port> {
        &mut self.bodies[body.index()].value_info
    }
}
