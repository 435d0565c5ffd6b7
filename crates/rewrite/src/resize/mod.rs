//! Frees a graph from the input sizes for which it was exported.
//!
//! The graph is inferred twice, at the old sizes and at others. Where a constant may stand for a
//! size that changes, each of its readings is tried, and kept only if all later nodes still fit.
//! The constant then gives way to arithmetic on shapes, so the graph takes old and new sizes alike.

mod constants;
mod emit;
mod readings;
mod regroup;
mod search;
mod sizes;

use onnxsmith_graph::{BodyId, DeclaredSize, Graph, ValueId};
use onnxsmith_ops::{Dim, Facts};

use crate::Diagnostic;
use search::Search;

/// A batch is tried at this multiple of its size: a prime that shows wherever the batch goes.
const BATCH_MARK: usize = 1009;

/// An axis of an input that had a fixed size, and is to have another or none.
#[derive(Clone, Debug)]
pub struct ChangedAxis {
    pub input: ValueId,
    pub axis: usize,
    pub old: usize,
    pub new: DeclaredSize,
}

/// What came of following the changed axes.
#[derive(Default)]
pub struct Followed {
    pub diagnostics: Vec<Diagnostic>,
    pub is_rewritten: bool,
    /// The changed axes that look like a batch.
    pub batch: Vec<ChangedAxis>,
}

/// Whether all nodes of the main body fit their operands.
pub fn fits(graph: &Graph) -> bool {
    let mut facts = Facts::default();
    facts.enter(graph, BodyId::MAIN);
    graph.nodes(BodyId::MAIN).all(|node| {
        let reading = facts.infer(graph, node);
        facts.record(&graph[node], reading.outputs);
        !reading.fault.is_some_and(|fault| fault.is_invalid())
    })
}

/// Rewrites the constants of the main body that stand for the changed axes. The graph must declare
/// the old sizes, and [fit](fits) them. New nodes are written at `opset`.
pub fn follow(graph: &mut Graph, axes: &[ChangedAxis], opset: i64) -> Followed {
    let (old, batch) = (Facts::of(graph), batch_axes(graph, axes));
    let is_open = axes.iter().any(|axis| !matches!(axis.new, DeclaredSize::Fixed(_)));
    let mut obstacle = None;
    // A table of positions lets an axis shrink but not grow, and a first axis need not be a batch.
    for (has_batch, grows) in [(true, true), (true, false), (false, true), (false, false)] {
        if has_batch && batch.is_empty() || !grows && !is_open {
            continue;
        }
        let marked = if has_batch { batch.as_slice() } else { &[] };
        let new = input_facts(graph, axes, |axis| probe(axis, axes, marked, grows).into());
        match Search::new(graph, &old, new, has_batch).run() {
            Ok(plan) => {
                let mut diagnostics = Vec::from_iter(plan.doubt);
                let is_rewritten = !plan.steps.is_empty();
                let open = input_facts(graph, axes, |_| Dim::unknown());
                diagnostics.extend(emit::apply(graph, open, plan.steps, opset));
                return Followed { diagnostics, is_rewritten, batch };
            }
            // The sizes that were asked for make the clearest message.
            Err(failure) if grows => obstacle = Some(failure),
            Err(_) => {}
        }
    }
    let diagnostics = obstacle.map(|failure| failure.diagnostic).map(|diagnostic| match is_open {
        true => diagnostic.note("the sizes shown are a sample that was tried for the dynamic axes"),
        false => diagnostic,
    });
    Followed { diagnostics: Vec::from_iter(diagnostics), ..Followed::default() }
}

/// A changed first axis, or the second of a `[length, 1, features]`, and its like in other inputs.
fn batch_axes(graph: &Graph, axes: &[ChangedAxis]) -> Vec<ChangedAxis> {
    let facts = input_facts(graph, &[], |_| Dim::ONE);
    let follows_length = |axis: &&ChangedAxis| {
        let dims = facts[axis.input].dims().unwrap_or_default();
        (axis.axis, axis.old, dims.len()) == (1, 1, 3) && dims[0] != Dim::ONE
    };
    let first = axes.iter().find(follows_length).or(axes.iter().find(|axis| axis.axis == 0));
    let is_alike = |axis: &&ChangedAxis| {
        first.is_some_and(|first| (first.old, &first.new) == (axis.old, &axis.new))
    };
    let mut batch: Vec<_> = axes.iter().filter(is_alike).cloned().collect();
    batch.dedup_by_key(|axis| axis.input);
    batch
}

/// The size at which an axis is tried. Dynamic axes get different multiples of their old sizes,
/// which keeps them apart, and divisible by what divided them.
fn probe(axis: &ChangedAxis, all: &[ChangedAxis], batch: &[ChangedAxis], grows: bool) -> usize {
    const MULTIPLES: [usize; 6] = [3, 5, 7, 11, 13, 17];
    let is_same = |other: &ChangedAxis| {
        other.new == axis.new && (other.new != DeclaredSize::Unknown || other.axis == axis.axis)
    };
    match axis.new {
        _ if batch.iter().any(|it| (it.input, it.axis) == (axis.input, axis.axis)) => {
            axis.old.saturating_mul(BATCH_MARK)
        }
        DeclaredSize::Fixed(size) => size as usize,
        _ if !grows && axis.old > 1 => axis.old / 2,
        _ => {
            let number = all.iter().position(is_same).unwrap_or(0);
            axis.old.max(1).saturating_mul(MULTIPLES[number % MULTIPLES.len()])
        }
    }
}

/// The Facts with which the main body starts, if the changed axes have such sizes.
fn input_facts(graph: &Graph, axes: &[ChangedAxis], size: impl Fn(&ChangedAxis) -> Dim) -> Facts {
    let mut facts = Facts::default();
    facts.enter(graph, BodyId::MAIN);
    for axis in axes {
        let mut fact = facts[axis.input].clone();
        fact.shape.iter_mut().for_each(|shape| shape[axis.axis] = size(axis));
        facts.set(axis.input, fact);
    }
    facts
}

/// Each way to take one item from every list, the first items first. There are at most 256.
fn combinations<T: Clone>(lists: &[Vec<T>]) -> Vec<Vec<T>> {
    const MOST: usize = 256;
    lists.iter().fold(vec![Vec::new()], |heads, list| {
        let extended = heads.iter().flat_map(|head| {
            list.iter().map(move |item| [head.as_slice(), std::slice::from_ref(item)].concat())
        });
        extended.take(MOST).collect()
    })
}
