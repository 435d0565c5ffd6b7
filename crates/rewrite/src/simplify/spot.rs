//! One node as a simplification sees it, and the replacements that it can ask for.

use std::cell::Cell;
use std::collections::{HashMap, HashSet};
use std::ops::Deref;

use onnxsmith_graph::{BodyId, Node, NodeId, ValueId};
use onnxsmith_ops::operators::Identity;
use onnxsmith_ops::{Builder, Call, Dim, Draft, Fact, Operands, Operator, Result};

use super::Step;
use super::seen::Seen;
use crate::Site;

/// A valid node. The Facts of everything before it are current, and no node is dead.
pub(super) struct Spot<'a> {
    pub(super) site: Site<'a>,
    pub(super) call: &'a Call,
    pub(super) seen: &'a Seen,
    /// By how much the weights may still grow.
    pub(super) spare_bytes: &'a Cell<i64>,
}

impl<'a> Deref for Spot<'a> {
    type Target = Site<'a>;
    fn deref(&self) -> &Site<'a> {
        &self.site
    }
}

pub(super) struct Replacement {
    pub(super) draft: Draft,
    /// Each old value, and the one that takes its place.
    pub(super) outputs: Vec<(ValueId, ValueId)>,
}

/// How many nodes a replacement must save.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Gain {
    Some,
    /// It may save none. The rule must then make progress in another way, so that sweeps end.
    NoLoss,
    /// The rule knows that later steps make up for it.
    Later,
}

impl Spot<'_> {
    pub(super) fn body(&self) -> BodyId {
        self.graph.body_of(self.id)
    }

    /// The Fact of the first output.
    pub(super) fn result(&self) -> &Fact {
        &self.reading.outputs[0]
    }

    pub(super) fn dims(&self, value: ValueId) -> Option<&[Dim]> {
        self.facts[value].shape.as_deref()
    }

    /// The Fact of an operand of any call, which may have been an attribute.
    pub(super) fn operand(&self, call: &Call, index: usize) -> Option<Fact> {
        call.with_facts(
            |value| &self.facts[value],
            |inputs| inputs.get(index).map(|&fact| fact.clone()),
        )
    }

    /// The node of this body that gives the value.
    pub(super) fn producer(&self, value: ValueId) -> Option<&Node> {
        let node =
            self.graph.producer(value).filter(|&node| self.graph.body_of(node) == self.body());
        Some(&self.graph[node?])
    }

    /// The operator and the call that give the value in this body, if the operator is of this type.
    pub(super) fn made_by<O: Operator + Clone>(&self, value: ValueId) -> Option<(O, Call)> {
        let call = Call::read(self.producer(value)?).ok()?;
        Some((call.get::<O>()?.clone(), call))
    }

    /// The nodes of this body that have the value as their first operand, unless it has very many readers.
    pub(super) fn siblings(&self, value: ValueId) -> Option<impl Iterator<Item = NodeId>> {
        const MOST_READERS: usize = 64;
        let is_sibling = move |&node: &NodeId| {
            self.graph.body_of(node) == self.body() && self.graph[node].input(0) == Some(value)
        };
        (self.graph[value].uses.len() <= MOST_READERS)
            .then(|| self.graph.consumers(value).filter(is_sibling))
    }

    /// Whether a node of this body comes after this one.
    pub(super) fn is_ahead(&self, node: NodeId) -> bool {
        node != self.id && !self.seen.passed.contains(&node)
    }

    /// Has the node's first output read from an earlier value. It must have no other.
    pub(super) fn forward(&self, value: ValueId) -> Option<Step> {
        self.rewrite(Gain::NoLoss, |_| Ok(vec![value]))
    }

    /// The same operator on operands that `change` has edited.
    pub(super) fn with_operands(
        &self,
        gain: Gain,
        change: impl FnOnce(&mut Builder, &mut Operands<ValueId>) -> Result<()>,
    ) -> Option<Step> {
        self.rewrite(gain, |b| {
            let mut operands = b.operands(self.call);
            change(b, &mut operands)?;
            Ok(b.search(&*self.call.operator, &operands)?.0)
        })
    }

    /// Replaces the node's outputs by those that `build` makes from earlier values.
    ///
    /// `None` if that fails, gives another type or shape, gains too little, or would take apart a
    /// quantised operator.
    pub(super) fn rewrite(
        &self,
        gain: Gain,
        build: impl FnOnce(&mut Builder) -> Result<Vec<ValueId>>,
    ) -> Option<Step> {
        self.rewrite_with(&[], gain, build)
    }

    /// Like `rewrite`, for this node and for `later` ones of the body, whose outputs follow its own.
    pub(super) fn rewrite_with(
        &self,
        later: &[NodeId],
        gain: Gain,
        build: impl FnOnce(&mut Builder) -> Result<Vec<ValueId>>,
    ) -> Option<Step> {
        let mut b = Builder::new(self.graph, self.facts, self.goal.opset, self.goal);
        let built = build(&mut b).ok()?;
        let replaced = [&[self.id], later].concat();
        let (mut outputs, mut heirs) = (Vec::new(), HashSet::new());
        for (index, old) in replaced.iter().flat_map(|&node| &self.graph[node].outputs).enumerate()
        {
            let Some(old) = old.filter(|&old| !self.graph[old].uses.is_empty()) else { continue };
            let mut new = *built.get(index)?;
            if self.reading.outputs.get(index).is_some_and(|fact| fact.contradicts(b.fact(new))) {
                return None;
            }
            // What a graph returns keeps its name, and so needs a node of its own.
            if self.graph.is_output(old) && (!b.is_computed_here(new) || heirs.contains(&new)) {
                (!self.node.is("Identity") && !self.node.is("Constant")).then_some(())?;
                new = b.search(&Identity, &[new].into()).ok()?.0[0];
            }
            heirs.insert(new);
            outputs.push((old, new));
        }
        // An expansion may put back the very nodes that were there, and that would never end.
        let gain = if b.has_expanded() { Gain::Some } else { gain };
        let replacement = Replacement { draft: b.finish(), outputs };
        let removed = self.removed_by(&replacement, replaced);
        let is_enough = match gain {
            Gain::Some => removed.len() > replacement.draft.nodes.len(),
            Gain::NoLoss => removed.len() >= replacement.draft.nodes.len(),
            Gain::Later => true,
        };
        let keeps_quantisation =
            self.node.is("Identity") || !removed.iter().any(|&node| self.is_quantised(node));
        (is_enough && keeps_quantisation).then_some(Step::Replace(replacement))
    }

    /// The nodes that nothing would need any more, as far as a short search finds them.
    fn removed_by(&self, replacement: &Replacement, mut removed: Vec<NodeId>) -> Vec<NodeId> {
        let (graph, most) = (self.graph, removed.len() + 64);
        let still_read =
            replacement.draft.nodes.iter().flat_map(|node| node.inputs.iter().flatten());
        let needed: HashSet<_> =
            still_read.chain(replacement.outputs.iter().map(|(_, new)| new)).collect();
        let (mut lost, mut next) = (HashMap::<ValueId, usize>::new(), 0);
        while let Some(&node) = removed.get(next).filter(|_| removed.len() < most) {
            next += 1;
            for &input in graph[node].inputs.iter().flatten() {
                *lost.entry(input).or_default() += 1;
                let is_unused = |output: &ValueId| {
                    !needed.contains(output)
                        && graph[*output].uses.len() == lost.get(output).copied().unwrap_or(0)
                };
                let source = graph.producer(input).filter(|_| is_unused(&input));
                removed.extend(
                    source.filter(|&source| graph[source].outputs.iter().flatten().all(is_unused)),
                );
            }
        }
        removed
    }

    /// Whether a runtime would take the node, with its neighbours, for one quantised operator.
    fn is_quantised(&self, id: NodeId) -> bool {
        let (graph, node) = (self.graph, &self.graph[id]);
        let is = |node: NodeId, name: &str| graph[node].op_type == name;
        let mut sources = node.inputs.iter().flatten().filter_map(|&input| graph.producer(input));
        let mut readers = node.outputs.iter().flatten().flat_map(|&output| graph.consumers(output));
        is(id, "QuantizeLinear")
            || is(id, "DequantizeLinear")
            || !node.is("Shape")
                && sources.any(|node| is(node, "DequantizeLinear"))
                && readers.any(|node| is(node, "QuantizeLinear"))
    }
}
