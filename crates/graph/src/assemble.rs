//! Turns the names that a file uses into handles. Both readers go through here.
//!
//! A name means its latest definition so far; failing that, one in an enclosing body; failing
//! that, a later one (the nodes are unsorted); failing that, an undefined value.

use std::collections::HashMap;

use crate::{
    Annotation, Body, BodyId, Extra, Graph, Node, Origin, Port, StoredTensor, Use, ValueId,
};

/// Builds one graph. A body is given as: inputs, initializers, the outputs of all its nodes, the
/// nodes, and then its outputs and `value_info`.
#[derive(Default)]
pub(crate) struct Assembler {
    graph: Graph,
    /// The bodies that are open, outermost first.
    scopes: Vec<Scope>,
    undefined: HashMap<String, ValueId>,
}

struct Scope {
    body: BodyId,
    names: HashMap<String, Definition>,
}

struct Definition {
    value: ValueId,
    reached: bool,
}

impl Assembler {
    pub(crate) fn depth(&self) -> usize {
        self.scopes.len()
    }

    /// Opens the main body, or else a subgraph of the open one.
    pub(crate) fn open_body(&mut self) {
        if !self.scopes.is_empty() {
            self.graph.bodies.push(Body::default());
        }
        let body = BodyId::new(self.graph.bodies.len() - 1);
        self.scopes.push(Scope { body, names: HashMap::new() });
    }

    pub(crate) fn close_body(&mut self, name: String, extra: Extra) -> BodyId {
        let id = self.scope().body;
        (self.body().name, self.body().extra) = (name, extra);
        self.scopes.pop();
        id
    }

    pub(crate) fn finish(self) -> Graph {
        self.graph
    }

    fn scope(&mut self) -> &mut Scope {
        self.scopes.last_mut().expect("a body is open")
    }

    fn body(&mut self) -> &mut Body {
        let id = self.scope().body;
        &mut self.graph.bodies[id.index()]
    }

    fn define(&mut self, name: String) -> ValueId {
        let body = self.scope().body;
        let value = self.graph.add_value(body, name.clone());
        self.scope().names.insert(name, Definition { value, reached: true });
        value
    }

    pub(crate) fn add_input(&mut self, name: String, annotation: Annotation) {
        let value = self.define(name);
        self.graph.values[value.index()].origin = Origin::Input;
        self.body().inputs.push(Port { value, annotation });
    }

    pub(crate) fn add_initializer(&mut self, name: String, tensor: StoredTensor) {
        let known = self.scope().names.get(&name).map(|definition| definition.value);
        let input = known.filter(|&value| self.graph[value].initializer.is_none());
        let value = input.unwrap_or_else(|| self.define(name));
        self.graph.set_initializer(value, tensor);
    }

    /// Makes the value for an output of a node that is yet to be added.
    pub(crate) fn announce(&mut self, name: String) -> ValueId {
        let body = self.scope().body;
        let value = self.graph.add_value(body, name.clone());
        self.scope().names.entry(name).or_insert(Definition { value, reached: false });
        value
    }

    pub(crate) fn resolve(&mut self, name: String) -> ValueId {
        let visible = || self.scopes.iter().rev().filter_map(|scope| scope.names.get(&name));
        match visible().find(|definition| definition.reached).or_else(|| visible().next()) {
            Some(definition) => definition.value,
            None => {
                let add = |name: &String| self.graph.add_value(BodyId::MAIN, name.clone());
                *self.undefined.entry(name).or_insert_with_key(add)
            }
        }
    }

    pub(crate) fn add_node(&mut self, node: Node) {
        let scope = self.scopes.last_mut().expect("a body is open");
        for &value in node.outputs.iter().flatten() {
            if let Some(definition) = scope.names.get_mut(&self.graph[value].name) {
                *definition = Definition { value, reached: true };
            }
        }
        self.graph.insert_node(scope.body, None, node);
    }

    pub(crate) fn add_output(&mut self, name: String, annotation: Annotation) {
        let value = self.resolve(name);
        let used = Use::Output(self.scope().body, self.body().outputs.len());
        self.graph.values[value.index()].uses.insert(used);
        self.body().outputs.push(Port { value, annotation });
    }

    pub(crate) fn add_value_info(&mut self, name: String, annotation: Annotation) {
        let value = self.resolve(name);
        self.body().value_info.push(Port { value, annotation });
    }
}
