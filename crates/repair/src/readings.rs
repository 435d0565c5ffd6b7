//! Gives the invalid nodes of a model their readings, and looks at the model as a whole for others.

use onnxsmith_graph::{BodyId, Graph, Model, NodeId, is_default_domain};
use onnxsmith_ops::{AnyToolchain, Builder, Facts, FaultKind, NEWEST_OPSET, Signature};
use onnxsmith_rewrite::{Diagnostic, Goal, Pass, Settled, settle};

use crate::meaning::{OLDEST_LIKELY_OPSET, is_same, read_at};
use crate::outputs::cast_to_declared;
use crate::rules::{self, RULES};

const MOST_CAST_ROUNDS: usize = 8;

/// Applies every repair that gives an invalid node a meaning. The nodes must be sorted.
pub fn settle_readings(model: &mut Model, opset: i64, ignored: &[String]) -> Settled {
    let goal = Goal { ignored, ..Goal::bare(opset) };
    let mut settled = settle(model, RULES, &goal, Pass::Readings);
    let square = rules::SQUARE_PRELU;
    if settled.mended.iter().any(|found| found.code == square.name) {
        settled = followed_by(settled, settle(model, &[square], &goal, Pass::Readings));
    }
    // The type of an If is known only once its branches agree, so each level takes a round.
    for _ in 0..MOST_CAST_ROUNDS {
        let casts = cast_to_declared(&mut model.graph, &settled.facts, opset);
        if casts.is_empty() {
            break;
        }
        settled.mended.extend(casts);
        settled.changed = true;
        settled = followed_by(settled, settle(model, RULES, &goal, Pass::Readings));
    }
    settled
}

fn followed_by(mut first: Settled, second: Settled) -> Settled {
    first.mended.extend(second.mended);
    Settled { mended: first.mended, changed: first.changed || second.changed, ..second }
}

/// Whether a repair guessed at how operands line up, so that a declared shape can speak against it.
pub fn rests_on_shapes(repair: &Diagnostic) -> bool {
    rules::SHAPE_GUESSES.iter().any(|rule| rule.name == repair.code)
}

fn standard_nodes(graph: &Graph) -> Vec<NodeId> {
    let mut nodes = graph.nodes_within(BodyId::MAIN);
    nodes.retain(|&node| is_default_domain(&graph[node].domain));
    nodes
}

/// The first opset from `least` on at which every node can be written, if there is one.
pub fn first_writable_opset(graph: &Graph, facts: &Facts, least: i64) -> Option<i64> {
    let nodes = standard_nodes(graph);
    let newest = nodes.iter().filter_map(|&node| graph[node].opset).max()?.max(least);
    let is_writable = |node: NodeId, opset: i64| {
        let node = &graph[node];
        let version = |found: onnxsmith_ops::Result<&Signature>| found.ok().map(|it| it.since);
        if node.opset == Some(opset)
            || version(Signature::of(node)) == version(Signature::at(node, opset))
        {
            return true;
        }
        facts.read(node).call.is_some_and(|call| {
            let mut builder = Builder::new(graph, facts, opset, &AnyToolchain);
            let operands = builder.operands(&call);
            builder.search(&*call.operator, &operands).is_ok()
        })
    };
    (least..=newest).find(|&opset| nodes.iter().all(|&node| is_writable(node, opset)))
}

/// The refusal for a model of which every node fits another opset, where one means something else.
///
/// `facts` may be those of the model with its malformed nodes mended.
pub fn second_reading(graph: &Graph, stamp: i64, facts: &Facts) -> Option<Diagnostic> {
    let nodes = standard_nodes(graph);
    let fault_at = |node: NodeId, opset: i64| match Signature::at(&graph[node], opset) {
        Ok(_) => {
            read_at(facts, &graph[node], opset).fault.filter(|f| f.is_invalid()).map(|f| f.kind)
        }
        Err(fault) => Some(fault.kind),
    };
    let is_misshapen = |kind| matches!(kind, Some(FaultKind::Form | FaultKind::UnknownOperator));
    let stamped: Vec<_> = nodes.iter().map(|&node| fault_at(node, stamp)).collect();
    if !stamped.iter().copied().any(is_misshapen) {
        return None;
    }
    // A fault that a node has at both opsets speaks for neither.
    let fits = |&opset: &i64| {
        nodes.iter().zip(&stamped).all(|(&node, &stamped)| match fault_at(node, opset) {
            None => true,
            fault => !is_misshapen(fault) && stamped.is_some(),
        })
    };
    let mut others: Vec<_> = (OLDEST_LIKELY_OPSET..=NEWEST_OPSET).rev().filter(fits).collect();
    if others.is_empty() {
        others.extend((1..OLDEST_LIKELY_OPSET).rev().filter(fits));
    }
    others.into_iter().find_map(|other| {
        let (&node, _) = nodes.iter().zip(&stamped).find(|&(&node, stamped)| {
            stamped.is_none() && !is_same(graph, facts, &graph[node], stamp, other)
        })?;
        let message = format!(
            "the model is stamped with opset {stamp}, but its nodes fit opset {other}, where this {} {} something else",
            graph[node].op_type,
            computes(graph, facts, node),
        );
        let diagnostic = Diagnostic::error("ambiguous-opset", message)
            .note(format!("if the stamp is wrong, give --assume-opset {other}"))
            .note(format!("if only the malformed nodes are wrong, give --assume-opset {stamp}"));
        Some(diagnostic.at(graph, facts, node, &[]))
    })
}

/// Completes "the node … something else".
pub(crate) fn computes(graph: &Graph, facts: &Facts, node: NodeId) -> &'static str {
    let is_known = graph[node].inputs.iter().flatten().all(|&input| facts[input].shape.is_some());
    if is_known { "computes" } else { "may compute" }
}
