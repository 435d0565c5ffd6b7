//! Puts the nodes of a model's functions in the place of their calls.

use std::collections::HashMap;

use onnxsmith_ambient::limits;

use crate::hoist::identity;
use crate::{
    Attribute, AttributeValue, Body, BodyId, Function, Graph, Model, Node, NodeId, Origin, Port,
    Use, ValueId, model,
};

/// Why the functions of a model cannot be inlined.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum InlineError {
    #[error("the function {0:?} is recursive: it calls itself, directly or through others")]
    Recursive(String),
    #[error("the functions nest deeper than {}", limits::NESTING.at(*.0))]
    TooDeep(usize),
    /// A few functions that each call the next twice would fill any memory.
    #[error("the functions expand to more than {}", limits::INLINED_NODES)]
    TooLarge,
    #[error("the call of the function {function:?} {problem}")]
    BadCall { function: String, problem: String },
}

/// What a body comes to once its calls are inlined.
#[derive(Clone, Copy, Default)]
struct Extent {
    nodes: usize,
    nesting: usize,
}

struct Library<'a> {
    functions: HashMap<(&'a str, &'a str, &'a str), &'a Function>,
    is_operator: &'a dyn Fn(&Node) -> bool,
    /// By the function's address. `None` while it is being measured.
    extents: HashMap<*const Function, Option<Extent>>,
}

impl<'a> Library<'a> {
    fn callee(&self, node: &Node) -> Option<&'a Function> {
        let functions: &HashMap<(&str, &str, &str), &'a Function> = &self.functions;
        let function = functions.get(&(&*node.domain, &*node.op_type, &*node.overload));
        function.copied().filter(|_| !(self.is_operator)(node))
    }

    fn measure(
        &mut self,
        graph: &Graph,
        body: BodyId,
        depth: usize,
    ) -> Result<Extent, InlineError> {
        let deepest = 4 * limits::NESTING.get();
        if depth > deepest {
            return Err(InlineError::TooDeep(deepest));
        }
        let mut extent = Extent::default();
        for node in graph.nodes(body).map(|node| &graph[node]) {
            let mut add = |inner: Extent, levels: usize| {
                extent.nodes = extent.nodes.saturating_add(inner.nodes);
                extent.nesting = extent.nesting.max(inner.nesting + levels);
            };
            add(Extent { nodes: 1, nesting: 0 }, 0);
            if let Some(function) = self.callee(node) {
                add(self.measure_function(function, depth + 1)?, 0);
            }
            for inner in node.bodies() {
                add(self.measure(graph, inner, depth + 1)?, 1);
            }
        }
        Ok(extent)
    }

    fn measure_function(
        &mut self,
        function: &Function,
        depth: usize,
    ) -> Result<Extent, InlineError> {
        let key = std::ptr::from_ref(function);
        if let Some(known) = self.extents.get(&key) {
            return known.ok_or_else(|| InlineError::Recursive(function.name.clone()));
        }
        self.extents.insert(key, None);
        let extent = self.measure(&function.graph, BodyId::MAIN, depth)?;
        self.extents.insert(key, Some(extent));
        Ok(extent)
    }
}

impl Graph {
    /// Puts a function's nodes in the place of one call, and returns them.
    pub fn inline_call(
        &mut self,
        call: NodeId,
        function: &Function,
    ) -> Result<Vec<NodeId>, InlineError> {
        let opset = model::imported_version(&function.opsets, "");
        let bad_call = |problem| InlineError::BadCall { function: function.name.clone(), problem };
        Expansion::of(self, call, function, opset).map_err(bad_call)
    }
}

impl Model {
    /// Replaces every call by the function's nodes, which keep the opsets that the function
    /// imports. A node for which `is_operator` holds is no call. The functions stay listed.
    pub fn inline_functions(
        &mut self,
        is_operator: &dyn Fn(&Node) -> bool,
    ) -> Result<(), InlineError> {
        if self.functions.is_empty() {
            return Ok(());
        }
        let keyed = self.functions.iter().map(|f| ((&*f.domain, &*f.name, &*f.overload), f));
        let mut library =
            Library { functions: keyed.collect(), is_operator, extents: HashMap::new() };
        for function in &self.functions {
            library.measure_function(function, 0)?;
        }
        let mut pending = self.graph.nodes_within(BodyId::MAIN);
        let extent = library.measure(&self.graph, BodyId::MAIN, 0)?;
        if extent.nodes - pending.len() > limits::INLINED_NODES.get() {
            return Err(InlineError::TooLarge);
        }
        if extent.nesting > limits::NESTING.get() {
            return Err(InlineError::TooDeep(limits::NESTING.get()));
        }
        pending.reverse();
        while let Some(call) = pending.pop() {
            let Some(function) = library.callee(&self.graph[call]) else { continue };
            for import in &function.opsets {
                if model::imported_version(&self.opsets, &import.domain).is_none() {
                    self.opsets.push(import.clone());
                }
            }
            let identity_opset = model::imported_version(&self.opsets, "");
            let added = Expansion::of(&mut self.graph, call, function, identity_opset);
            let bad_call =
                |problem| InlineError::BadCall { function: function.name.clone(), problem };
            pending.extend(added.map_err(bad_call)?.into_iter().rev());
        }
        Ok(())
    }

    /// Forgets the functions, and the imports of their domains unless a node still needs one.
    pub fn drop_functions(&mut self) {
        let mut domains: Vec<_> =
            self.functions.drain(..).map(|function| function.domain).collect();
        domains.sort();
        domains.dedup();
        let nodes =
            if domains.is_empty() { Vec::new() } else { self.graph.nodes_within(BodyId::MAIN) };
        let is_used =
            |domain: &String| nodes.iter().any(|&node| self.graph[node].domain == *domain);
        domains.retain(|domain| !crate::is_default_domain(domain) && !is_used(domain));
        self.opsets.retain(|import| !domains.contains(&import.domain));
    }
}

/// One call being replaced.
struct Expansion<'a> {
    graph: &'a mut Graph,
    function: &'a Function,
    call: Node,
    bodies: HashMap<BodyId, BodyId>,
    /// For each of the function's values, its counterpart. A parameter that is left out has none.
    values: HashMap<ValueId, Option<ValueId>>,
    added: Vec<NodeId>,
}

impl<'a> Expansion<'a> {
    /// Returns the new nodes, or completes "the call …".
    fn of(
        graph: &'a mut Graph,
        id: NodeId,
        function: &'a Function,
        identity_opset: Option<i64>,
    ) -> Result<Vec<NodeId>, String> {
        let (call, body, next) = (graph[id].clone(), graph.body_of(id), graph.next_node(id));
        let Body { inputs, outputs, .. } = function.graph.main();
        for (role, given, most) in [
            ("inputs", call.inputs.len(), inputs.len()),
            ("outputs", call.outputs.len(), outputs.len()),
        ] {
            if given > most {
                return Err(format!("has {given} {role}, and the function has {most}"));
            }
        }
        if call.bodies().next().is_some() {
            return Err("passes a subgraph, which onnxsmith does not implement".to_owned());
        }
        graph.remove_node(id);
        let mut values: HashMap<_, _> = inputs
            .iter()
            .enumerate()
            .map(|(index, port)| (port.value, call.input(index)))
            .collect();
        let mut copies = Vec::new();
        for (port, &output) in outputs.iter().zip(&call.outputs) {
            let Some(output) = output else { continue };
            if values.contains_key(&port.value) || function.graph.producer(port.value).is_none() {
                copies.push((port.value, output));
            } else {
                values.insert(port.value, Some(output));
            }
        }
        let bodies = HashMap::from([(BodyId::MAIN, body)]);
        let mut expansion = Expansion { graph, function, call, bodies, values, added: Vec::new() };
        expansion.copy_nodes(BodyId::MAIN, next)?;
        for (source, output) in copies {
            let node = identity(expansion.value(source), output, identity_opset);
            expansion.graph.insert_node(body, next, node);
        }
        Ok(expansion.added)
    }

    fn value(&mut self, source: ValueId) -> Option<ValueId> {
        *self.values.entry(source).or_insert_with(|| {
            let source = &self.function.graph[source];
            let name = self.graph.fresh_name(&format!("{}_{}", self.function.name, source.name));
            Some(self.graph.add_value(self.bodies[&source.body], name))
        })
    }

    fn copy_nodes(&mut self, from: BodyId, next: Option<NodeId>) -> Result<(), String> {
        let source = &self.function.graph;
        for node in source.nodes(from).map(|node| &source[node]) {
            let mut copy = Node { attributes: Vec::new(), ..node.clone() };
            for value in copy.inputs.iter_mut().chain(&mut copy.outputs) {
                *value = value.and_then(|value| self.value(value));
            }
            for attribute in &node.attributes {
                copy.attributes.extend(self.attribute(attribute)?);
            }
            let caller =
                if self.call.name.is_empty() { &self.function.name } else { &self.call.name };
            let own = if node.name.is_empty() { &node.op_type } else { &node.name };
            if self.call.source().is_some() {
                copy.extra = self.call.extra.clone();
            }
            copy.name = self.graph.fresh_name(&format!("{caller}/{own}"));
            self.added.push(self.graph.insert_node(self.bodies[&from], next, copy));
        }
        Ok(())
    }

    /// `None` for a reference to an attribute that has neither a value nor a default.
    fn attribute(&mut self, attribute: &Attribute) -> Result<Option<Attribute>, String> {
        let value = match &attribute.value {
            AttributeValue::Reference(name) => {
                let mut known =
                    self.call.attributes.iter().chain(&self.function.attribute_defaults);
                let found = known.find(|known| known.name == *name);
                if found.is_some_and(|found| !found.value.bodies().is_empty()) {
                    return Err(
                        "takes a subgraph from a default, which onnxsmith does not implement"
                            .into(),
                    );
                }
                return Ok(
                    found.map(|found| Attribute { name: attribute.name.clone(), ..found.clone() })
                );
            }
            AttributeValue::Graph(body) => AttributeValue::Graph(self.copy_body(*body)?),
            AttributeValue::Graphs(bodies) => {
                let copies = bodies.iter().map(|&body| self.copy_body(body));
                AttributeValue::Graphs(copies.collect::<Result<_, _>>()?)
            }
            value => value.clone(),
        };
        Ok(Some(Attribute { name: attribute.name.clone(), value, extra: attribute.extra.clone() }))
    }

    fn copy_body(&mut self, from: BodyId) -> Result<BodyId, String> {
        let (source, id) = (&self.function.graph, BodyId::new(self.graph.bodies.len()));
        let Body { name, extra, inputs, outputs, .. } = &source[from];
        self.graph.bodies.push(Body {
            name: name.clone(),
            extra: extra.clone(),
            ..Body::default()
        });
        self.bodies.insert(from, id);
        let port = |this: &mut Self, port: &Port| {
            let value =
                this.value(port.value).ok_or("leaves out an input that a subgraph returns")?;
            Ok::<_, String>(Port { value, annotation: port.annotation.clone() })
        };
        for input in inputs {
            let input = port(self, input)?;
            self.graph.values[input.value.index()].origin = Origin::Input;
            self.graph.bodies[id.index()].inputs.push(input);
        }
        for weight in source.initializers(from) {
            if let Some((value, stored)) =
                self.value(weight).zip(source[weight].initializer.clone())
            {
                self.graph.set_initializer(value, stored);
            }
        }
        self.copy_nodes(from, None)?;
        for (index, output) in outputs.iter().enumerate() {
            let output = port(self, output)?;
            self.graph.values[output.value.index()].uses.insert(Use::Output(id, index));
            self.graph.bodies[id.index()].outputs.push(output);
        }
        Ok(id)
    }
}
