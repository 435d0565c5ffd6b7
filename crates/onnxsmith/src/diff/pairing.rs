//! Matches the nodes that a run alone cannot compare: random ones, unknown ones, and subgraphs.

use std::collections::{BTreeSet, HashSet};

use onnxsmith_graph::{BodyId, Graph, Node, NodeId};
use onnxsmith_ops::interpreter::describe_node;
use onnxsmith_ops::{Call, Facts};

use super::classes::Classes;
use super::side::{Side, is_random};

pub(super) struct Pairing {
    pub(super) stand_ins: Vec<(NodeId, NodeId)>,
    pub(super) doubtful_bodies: [Vec<BodyId>; 2],
    /// Why a difference in the outputs would prove nothing.
    pub(super) unequal_draws: Option<String>,
}

/// Fails if the two cannot be compared.
pub(super) fn pair(a: &mut Side, b: &mut Side, classes: &Classes) -> Result<Pairing, String> {
    let facts = [a.facts()?, b.facts()?];
    let graphs = [&a.graph, &b.graph];
    let stand_ins = stand_ins(graphs)?;
    let doubtful_bodies = [0, 1].map(|side| doubtful_bodies(graphs, side, &facts[side], classes));
    let unequal_draws = share_streams([&mut a.graph, &mut b.graph]);
    Ok(Pairing { stand_ins, doubtful_bodies, unequal_draws })
}

fn nodes_where(graph: &Graph, holds: impl Fn(&Node) -> bool) -> Vec<NodeId> {
    graph.nodes_within(BodyId::MAIN).into_iter().filter(|&id| holds(&graph[id])).collect()
}

/// A node that cannot be run must have its like on the other side, at the same turn.
fn stand_ins(graphs: [&Graph; 2]) -> Result<Vec<(NodeId, NodeId)>, String> {
    let [these, those] = graphs.map(|graph| nodes_where(graph, |node| Call::read(node).is_err()));
    let form = |graph: &Graph, id: NodeId| {
        let node = &graph[id];
        let mut attributes: Vec<_> =
            node.attributes.iter().map(|it| (it.name.clone(), it.value.clone())).collect();
        attributes.sort_by(|a, b| a.0.cmp(&b.0));
        let present =
            [&node.inputs, &node.outputs].map(|it| Vec::from_iter(it.iter().map(Option::is_some)));
        let operator =
            (node.domain.clone(), node.op_type.clone(), node.overload.clone(), node.opset);
        node.bodies().next().is_none().then_some((operator, attributes, present))
    };
    for turn in 0..these.len().max(those.len()) {
        let own = these.get(turn).and_then(|&id| form(graphs[0], id));
        if own.is_none() || own != those.get(turn).and_then(|&id| form(graphs[1], id)) {
            let (side, &id) = these.get(turn).map_or_else(|| (1, &those[turn]), |id| (0, id));
            let (node, model) = (describe_node(graphs[side], &graphs[side][id]), ["A", "B"][side]);
            return Err(format!(
                "onnxsmith cannot run {node} in {model}, and the other model has none like it"
            ));
        }
    }
    Ok(these.into_iter().zip(those).collect())
}

/// The subgraphs of one side that may run, unless the other side has their very node.
fn doubtful_bodies(
    graphs: [&Graph; 2],
    side: usize,
    facts: &Facts,
    classes: &Classes,
) -> Vec<BodyId> {
    let (graph, other) = (graphs[side], graphs[1 - side]);
    let shared: HashSet<_> =
        other.values().filter_map(|it| classes.of_side(1 - side, it)).collect();
    let (mut doubtful, mut pending) = (Vec::new(), vec![BodyId::MAIN]);
    while let Some(body) = pending.pop() {
        for node in graph.nodes(body).map(|id| &graph[id]) {
            let class =
                node.outputs.iter().flatten().next().and_then(|&it| classes.of_side(side, it));
            let condition =
                node.input(0).filter(|_| node.is("If")).and_then(|it| facts[it].scalar());
            let dead =
                condition.map(|holds| if holds == 0.0 { "then_branch" } else { "else_branch" });
            let live = node.attributes.iter().filter(|it| Some(&*it.name) != dead);
            // Inside a subgraph, equal nodes may still be given different inputs.
            if body != BodyId::MAIN || class.is_none_or(|class| !shared.contains(&class)) {
                let bodies: Vec<_> = live.flat_map(|it| it.value.bodies()).copied().collect();
                doubtful.extend(&bodies);
                pending.extend(bodies);
            }
        }
    }
    doubtful
}

/// A random node draws by the name of its output. If those differ, they draw by their turn.
fn share_streams(graphs: [&mut Graph; 2]) -> Option<String> {
    let survey = |graph: &Graph| {
        let nodes = nodes_where(graph, |node| is_random(graph, node));
        let names: BTreeSet<_> =
            nodes.iter().filter_map(|&id| Some(graph[graph[id].output(0)?].name.clone())).collect();
        let mut kinds: Vec<_> =
            nodes.iter().map(|&id| graph[id].op_type.replace("Like", "")).collect();
        kinds.sort();
        (nodes, names, kinds)
    };
    let (a, b) = (survey(graphs[0]), survey(graphs[1]));
    if a.1 != b.1 {
        for (graph, nodes) in graphs.into_iter().zip([&a.0, &b.0]) {
            for (turn, &id) in nodes.iter().enumerate() {
                graph.amend_node(
                    id,
                    Node { stands_for: Some(turn.to_string()), ..graph[id].clone() },
                );
            }
        }
    }
    (a.2 != b.2 && !a.2.is_empty() && !b.2.is_empty()).then(|| {
        "the outputs differ, but the models draw their random numbers in different ways".to_owned()
    })
}
