//! Shares out the nodes of a valid model between a head, an accelerator part and a tail.

use std::collections::{HashMap, HashSet};

use onnxsmith_graph::{Annotation, BodyId, Graph, Model, NodeId, Port, StoredTensor, ValueId};
use onnxsmith_ops::{Call, Dim, Fact, Facts, Operands};
use onnxsmith_rewrite::prune;

use super::Role;
use crate::declaring::declared_size;

pub(super) struct Cutter<'a> {
    model: &'a Model,
    facts: Facts,
    /// The nodes that depend on an input, in order. Each part has its own copy of the others.
    nodes: Vec<NodeId>,
    needs_fixed_shapes: bool,
}

/// The part to which each node belongs that depends on an input.
pub(super) type Roles = HashMap<NodeId, Role>;

impl<'a> Cutter<'a> {
    /// `refused` are the nodes that must go to the host.
    pub(super) fn new(model: &'a Model, refused: &[NodeId], needs_fixed_shapes: bool) -> Self {
        let (graph, facts, mut nodes) = (&model.graph, Facts::of(&model.graph), Vec::new());
        let mut varying: HashSet<_> = graph.main().inputs.iter().map(|port| port.value).collect();
        for id in graph.nodes(BodyId::MAIN) {
            let is_steady = graph[id].is("DequantizeLinear")
                || Call::read(&graph[id]).is_ok_and(|call| call.operator.may_fold());
            if !is_steady
                || refused.contains(&id)
                || graph.reads(id).iter().any(|it| varying.contains(it))
            {
                varying.extend(graph[id].outputs.iter().flatten());
                nodes.push(id);
            }
        }
        Cutter { model, facts, nodes, needs_fixed_shapes }
    }

    /// The nodes whose outputs a node reads, with those outputs.
    fn sources(&self, id: NodeId) -> impl Iterator<Item = (NodeId, ValueId)> {
        let graph = &self.model.graph;
        let computed = graph.reads(id).into_iter().filter(|&it| self.facts[it].tensor().is_none());
        computed.filter_map(|value| Some((graph.producer(value)?, value)))
    }

    /// Adds all that the nodes depend on.
    fn with_ancestors(&self, mut nodes: HashSet<NodeId>) -> HashSet<NodeId> {
        for id in self.nodes.iter().rev() {
            if nodes.contains(id) {
                nodes.extend(self.sources(*id).map(|(source, _)| source));
            }
        }
        nodes
    }

    fn with_descendants(&self, mut nodes: HashSet<NodeId>) -> HashSet<NodeId> {
        for &id in &self.nodes {
            if self.sources(id).any(|(source, _)| nodes.contains(&source)) {
                nodes.insert(id);
            }
        }
        nodes
    }

    /// Multiply-adds count first, and then nodes.
    fn work(&self, nodes: &HashSet<NodeId>) -> (usize, usize) {
        let multiply_adds = |&id: &NodeId| {
            let (call, output) =
                (Call::read(&self.model.graph[id]).ok()?, self.model.graph[id].output(0)?);
            let count = |inputs: &Operands<&Fact>| {
                call.operator.count_multiply_adds(inputs, &self.facts[output])
            };
            // A dynamic size could be any.
            Some(call.with_facts(|it| &self.facts[it], count).ok()?.size().unwrap_or(1 << 20))
        };
        (nodes.iter().filter_map(multiply_adds).fold(0, usize::saturating_add), nodes.len())
    }

    /// Whether the value can go into the accelerator part or come out of it.
    fn can_cross(&self, value: ValueId) -> bool {
        let fact = &self.facts[value];
        let is_settled = |dim: &Dim| !self.needs_fixed_shapes || dim.number().is_some();
        fact.dtype.is_some() && fact.dims().is_ok_and(|dims| dims.iter().all(is_settled))
    }

    /// Each refused node goes to the end of the model that is nearer, or to the tail. `None` if
    /// that leaves nothing between them.
    pub(super) fn share_out(&self, refused: &[NodeId], allows_head: bool) -> Option<Roles> {
        let (mut head, mut tail) = (HashSet::new(), HashSet::new());
        for &id in self.nodes.iter().filter(|id| refused.contains(id)) {
            if tail.contains(&id) {
                continue;
            }
            let (before, after) =
                (self.with_ancestors([id].into()), self.with_descendants([id].into()));
            let (work_before, work_after) = (self.work(&before), self.work(&after));
            match allows_head && work_before < work_after {
                true => head.extend(before),
                false => tail.extend(after),
            }
        }
        loop {
            let role = |id: &NodeId| match (head.contains(id), tail.contains(id)) {
                (true, _) => Role::Head,
                (_, true) => Role::Tail,
                _ => Role::Accelerator,
            };
            let roles: Roles = self.nodes.iter().map(|id| (*id, role(id))).collect();
            let known = head.len() + tail.len();
            for &reader in &self.nodes {
                for (source, _) in self.sources(reader).filter(|&(_, it)| !self.can_cross(it)) {
                    match (roles.get(&source), roles[&reader]) {
                        (Some(Role::Head), Role::Accelerator) => head.extend([reader]),
                        (Some(Role::Accelerator), Role::Tail) => tail.extend([source]),
                        _ => {}
                    }
                }
            }
            if head.len() + tail.len() == known {
                return roles.values().any(|&role| role == Role::Accelerator).then_some(roles);
            }
            (head, tail) = (self.with_ancestors(head), self.with_descendants(tail));
        }
    }

    /// The parts in the order in which they run. `None` if a tensor between two has no known type.
    pub(super) fn parts(&self, roles: &Roles) -> Option<Vec<(Role, Model)>> {
        let all = [Role::Head, Role::Accelerator, Role::Tail];
        let present: Vec<_> =
            all.into_iter().filter(|it| roles.values().any(|role| role == it)).collect();
        let part =
            |&role: &Role| Some((role, self.part(roles, role, Some(&role) == present.last())?));
        present.iter().map(part).collect()
    }

    /// The last part also gives the outputs that are inputs or constants.
    fn part(&self, roles: &Roles, role: Role, is_last: bool) -> Option<Model> {
        let (whole, mut part) = (&self.model.graph, self.model.clone());
        let owner = |value: ValueId| roles.get(&whole.producer(value)?).copied();
        let mut outputs = part.graph.take_outputs();
        outputs.retain(|port| owner(port.value).map_or(is_last, |owner| owner == role));
        let others: Vec<_> = self.nodes.iter().copied().filter(|id| roles[id] != role).collect();
        for (_, value) in others.iter().flat_map(|&id| self.sources(id)) {
            if owner(value) == Some(role) && outputs.iter().all(|port| port.value != value) {
                outputs.push(self.port(value)?);
            }
        }
        let graph = &mut part.graph;
        for (index, port) in outputs.into_iter().enumerate() {
            graph.add_output(port.value);
            *graph.output_annotation_mut(BodyId::MAIN, index) = port.annotation;
        }
        others.iter().for_each(|&id| graph.remove_node(id));
        prune(graph);
        for &value in others.iter().flat_map(|&id| whole[id].outputs.iter().flatten()) {
            match self.facts[value].tensor() {
                _ if graph[value].uses.is_empty() => {}
                Some(tensor) => graph.set_initializer(value, StoredTensor::new(tensor.clone())),
                None => graph.add_input(self.port(value)?),
            }
        }
        drop_idle_ports(graph);
        (!graph.main().outputs.is_empty()).then_some(part)
    }

    fn port(&self, value: ValueId) -> Option<Port> {
        let (graph, fact) = (&self.model.graph, &self.facts[value]);
        if fact.shape.is_none() && fact.container.is_none() {
            let mut declared = graph.main().outputs.iter().chain(graph.value_info(BodyId::MAIN));
            return declared.find(|port| port.value == value).cloned();
        }
        let annotation =
            Annotation { declared: Some(fact.to_type(&mut declared_size)?), ..Default::default() };
        Some(Port { value, annotation })
    }
}

/// Removes the inputs that nothing reads, and the second declaration of what has become a port.
fn drop_idle_ports(graph: &mut Graph) {
    let ports = |ports: &[Port]| ports.iter().map(|port| port.value).collect::<Vec<_>>();
    let (inputs, outputs) = (ports(&graph.main().inputs), ports(&graph.main().outputs));
    let is_inner = |port: &Port| !inputs.contains(&port.value) && !outputs.contains(&port.value);
    graph.value_info_mut(BodyId::MAIN).retain(is_inner);
    for input in inputs {
        if graph[input].uses.is_empty() {
            graph.remove_input(BodyId::MAIN, input);
        }
    }
}
