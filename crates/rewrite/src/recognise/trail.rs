//! The walk back from a node, which remembers the nodes that it has passed.

use onnxsmith_graph::{Graph, NodeId, ValueId};
use onnxsmith_ops::operators::{Binary, Unary};
use onnxsmith_ops::{Call, Facts, Operator};

/// An operator, and the nodes that spell it out.
#[derive(Clone, Debug, PartialEq)]
pub struct Found<T> {
    pub operator: T,
    /// In no particular order.
    pub nodes: Vec<NodeId>,
}

pub(super) struct Trail<'a> {
    graph: &'a Graph,
    pub(super) facts: &'a Facts,
    nodes: Vec<NodeId>,
}

impl<'a> Trail<'a> {
    /// Applies a pattern to the first output of a node.
    pub(super) fn follow<T>(
        graph: &'a Graph,
        facts: &'a Facts,
        last: NodeId,
        pattern: impl FnOnce(&mut Self, ValueId) -> Option<T>,
    ) -> Option<Found<T>> {
        let mut trail = Trail { graph, facts, nodes: Vec::new() };
        let operator = pattern(&mut trail, graph[last].output(0)?)?;
        let mut nodes = trail.nodes;
        nodes.sort_unstable();
        nodes.dedup();
        let stays_inside = |&value: &ValueId| {
            !graph.is_output(value) && graph.consumers(value).all(|node| nodes.contains(&node))
        };
        let inner = nodes.iter().filter(|&&node| node != last);
        let is_closed =
            inner.flat_map(|&node| graph[node].outputs.iter().flatten()).all(stays_inside);
        is_closed.then_some(Found { operator, nodes })
    }

    /// Tries a part of a pattern, and forgets the nodes that it passed if it fails.
    pub(super) fn attempt<T>(&mut self, part: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let passed = self.nodes.len();
        let outcome = part(self);
        if outcome.is_none() {
            self.nodes.truncate(passed);
        }
        outcome
    }

    /// Passes the node that gives the value, if its operator is of this type.
    pub(super) fn pass<O: Operator + Clone>(&mut self, value: ValueId) -> Option<(O, Call)> {
        let node = self.graph.producer(value)?;
        let call = Call::read(&self.graph[node]).ok()?;
        let operator = call.get::<O>()?.clone();
        self.nodes.push(node);
        Some((operator, call))
    }

    pub(super) fn unary(&mut self, value: ValueId, wanted: Unary) -> Option<ValueId> {
        let (operator, call) = self.pass::<Unary>(value)?;
        call.value(0).filter(|_| operator == wanted)
    }

    pub(super) fn binary(&mut self, value: ValueId, wanted: Binary) -> Option<[ValueId; 2]> {
        let (operator, call) = self.pass::<Binary>(value)?;
        (operator == wanted).then_some([call.value(0)?, call.value(1)?])
    }

    /// Tries `rest` on the operands of a commutative operator, in both orders.
    pub(super) fn either_way<T>(
        &mut self,
        value: ValueId,
        wanted: Binary,
        rest: impl Fn(&mut Self, ValueId, ValueId) -> Option<T>,
    ) -> Option<T> {
        self.attempt(|trail| {
            let [a, b] = trail.binary(value, wanted)?;
            trail.attempt(|trail| rest(trail, a, b)).or_else(|| rest(trail, b, a))
        })
    }

    /// The number in a constant that adds no axes to `x` when the two broadcast.
    pub(super) fn scalar(&self, constant: ValueId, x: ValueId) -> Option<f64> {
        let fact = &self.facts[constant];
        fact.scalar().filter(|_| fact.rank().ok() <= self.facts[x].rank().ok().or(Some(0)))
    }
}
