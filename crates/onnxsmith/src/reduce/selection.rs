//! Finds the nodes of the main graph that a failure needs, one bisection for each.
//!
//! The shortest start of a list that fails together with the nodes found so far ends in one more
//! that is needed, and all after it can go. After the first, the list starts with the nearest.

use std::collections::{HashSet, VecDeque};

use onnxsmith_graph::{BodyId, Graph, Model, NodeId, ValueId};

use super::Search;
use crate::Error;
use crate::carve::{Types, carve, is_complete};

/// Returns the needed nodes.
///
/// A `rough` search only looks for the two ends, since what lies between may be quicker to bypass.
/// It also leaves each node the constants that others compute for it.
pub(super) fn select(
    search: &mut Search,
    types: &Types,
    rough: bool,
) -> Result<Vec<NodeId>, Error> {
    let model = search.best.clone();
    let graph = &model.graph;
    let attached = if rough { constant_nodes(graph) } else { HashSet::new() };
    let cutter = Cutter { model: &model, types, attached };
    let mut rest: Vec<_> =
        graph.nodes(BodyId::MAIN).filter(|id| !cutter.attached.contains(id)).collect();
    let (mut needed, mut needed_all) = (Vec::new(), false);
    while !rest.is_empty() {
        let mut fails = |length: usize| {
            let chosen = needed.iter().chain(&rest[..length]);
            search.attempt(cutter.part(chosen.copied().collect()))
        };
        if rough && needed.len() == 2 {
            fails(0)?;
            break;
        }
        // The whole list is known to fail, and nothing shorter than `low` does.
        let (mut low, mut high) = (usize::from(needed.is_empty()), rest.len());
        if needed_all {
            if fails(high - 1)? { high -= 1 } else { low = high }
        }
        let mut reach = if needed.is_empty() { usize::MAX } else { 0 };
        while low < high {
            let length = reach.min(low.midpoint(high));
            if fails(length)? {
                high = length
            } else {
                low = length + 1
            }
            reach = reach.saturating_mul(3).saturating_add(1);
        }
        needed_all = high == rest.len() && !needed.is_empty();
        rest.truncate(high);
        needed.extend(rest.pop());
        rest = nearest_first(graph, &needed, &rest);
    }
    Ok(needed)
}

/// The nodes that compute from weights alone.
fn constant_nodes(graph: &Graph) -> HashSet<NodeId> {
    let mut found = HashSet::new();
    for id in graph.nodes(BodyId::MAIN) {
        let is_constant = |&value: &ValueId| {
            graph[value].initializer.is_some()
                || graph.producer(value).is_some_and(|it| found.contains(&it))
        };
        if graph.reads(id).iter().all(is_constant) {
            found.insert(id);
        }
    }
    found
}

/// Those that the needed nodes depend on, by their distance, and then the others.
fn nearest_first(graph: &Graph, needed: &[NodeId], rest: &[NodeId]) -> Vec<NodeId> {
    let mut waiting: HashSet<_> = rest.iter().copied().collect();
    let (mut order, mut pending) = (Vec::new(), VecDeque::from_iter(needed.iter().copied()));
    while let Some(node) = pending.pop_front() {
        let sources = graph.reads(node).into_iter().filter_map(|value| graph.producer(value));
        for source in sources.filter(|source| waiting.remove(source)) {
            order.push(source);
            pending.push_back(source);
        }
    }
    let mut others = Vec::from_iter(waiting);
    others.sort_unstable_by(|a, b| b.cmp(a));
    order.extend(others);
    order
}

struct Cutter<'a> {
    model: &'a Model,
    types: &'a Types,
    /// Nodes that go with those that read from them.
    attached: HashSet<NodeId>,
}

impl Cutter<'_> {
    /// The nodes as a model. A tensor of unknown type cannot be an input, so its node comes along.
    fn part(&self, mut kept: HashSet<NodeId>) -> Model {
        let (graph, mut pending) = (&self.model.graph, Vec::from_iter(kept.iter().copied()));
        let mut read = HashSet::new();
        while let Some(node) = pending.pop() {
            for value in graph.reads(node) {
                read.insert(value);
                let fact = &self.types.facts[value];
                let comes_along = |source: &NodeId| {
                    !is_complete(fact) || self.attached.contains(source) && fact.tensor().is_none()
                };
                pending.extend(
                    graph.producer(value).filter(comes_along).filter(|&it| kept.insert(it)),
                );
            }
        }
        let is_left =
            |value: &ValueId| graph.producer(*value).is_none_or(|node| kept.contains(&node));
        let mut outputs: Vec<_> =
            graph.main().outputs.iter().map(|it| it.value).filter(is_left).collect();
        for node in graph.nodes(BodyId::MAIN).filter(|id| kept.contains(id)) {
            let given = || graph[node].outputs.iter().flatten().copied();
            let is_loose = |value: &ValueId| !read.contains(value) && !graph.is_output(*value);
            let is_dead = given().all(|value| graph[value].uses.is_empty());
            outputs.extend(
                given().filter(|it| is_loose(it) && (is_dead || !graph[*it].uses.is_empty())),
            );
        }
        carve(self.model, self.types, &kept, (&[], &outputs))
    }
}
