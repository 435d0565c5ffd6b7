//! Names that are missing, or given to more than one thing.

use std::collections::{HashMap, HashSet};

use onnxsmith_graph::{BodyId, Graph, NodeId, Origin, ValueId, is_utf8, quote_name};
use onnxsmith_rewrite::{Diagnostic, FixKind};

use crate::structure::at;

/// The names of the model's inputs, outputs and weights must be usable.
pub(crate) fn check_interface(graph: &Graph) -> Vec<Diagnostic> {
    let mut found = Vec::new();
    for body in graph.all_bodies() {
        let inputs = graph[body].inputs.iter().map(|port| ("an input", port.value));
        let weights = graph.initializers(body).map(|value| ("a weight", value));
        let outputs = graph[body].outputs.iter().map(|port| ("an output", port.value));
        for (role, value) in inputs.chain(weights).chain(outputs) {
            let name = &graph[value].name;
            // An output without a name is reported as undefined.
            if name.is_empty() && graph[value].origin != Origin::Undefined {
                found.push(Diagnostic::error("unnamed-tensor", format!("{role} has no name")));
            } else if !is_utf8(name) {
                let message = format!("the name {} of {role} is not UTF-8", quote_name(name));
                found.push(Diagnostic::error("invalid-text", message));
            }
        }
    }
    found
}

/// The names for which the order of the nodes, before they are sorted, does not say which
/// definition a reader means: its body is out of order, and one definition is read early or never.
pub(crate) fn doubts(graph: &Graph) -> HashSet<String> {
    let mut doubtful = HashSet::new();
    for body in graph.all_bodies() {
        let (mut reached, mut early) = (HashSet::new(), Vec::new());
        for node in graph.nodes(body) {
            let is_early = |&value: &ValueId| {
                graph[value].body == body
                    && graph.producer(value).is_some_and(|it| !reached.contains(&it))
            };
            early.extend(graph.reads(node).into_iter().filter(is_early));
            reached.insert(node);
        }
        if !early.is_empty() {
            let outputs = graph.nodes(body).flat_map(|node| graph[node].outputs.iter().flatten());
            early.extend(outputs.filter(|&&value| graph[value].uses.is_empty()));
            doubtful.extend(early.into_iter().map(|value| graph[value].name.clone()));
        }
    }
    doubtful
}

/// Gives each tensor a name of its own. The readers were bound to the latest definition on reading.
pub(crate) fn rename_duplicates(graph: &mut Graph, doubts: &HashSet<String>) -> Vec<Diagnostic> {
    let mut clashes = Vec::new();
    find_clashes(graph, BodyId::MAIN, &mut HashMap::new(), &mut clashes);
    clashes.into_iter().map(|(earlier, later)| resolve(graph, earlier, later, doubts)).collect()
}

/// A name may be defined once among a body and the bodies around it.
fn find_clashes<'a>(
    graph: &'a Graph,
    body: BodyId,
    visible: &mut HashMap<&'a str, ValueId>,
    clashes: &mut Vec<(ValueId, ValueId)>,
) {
    let weights = graph.initializers(body).filter(|&it| graph[it].origin == Origin::Initializer);
    let given = graph[body].inputs.iter().map(|port| port.value).chain(weights);
    let mut hidden = Vec::new();
    let mut define = |value: ValueId, visible: &mut HashMap<_, _>, clashes: &mut Vec<_>| {
        let name = graph[value].name.as_str();
        let earlier: Option<ValueId> = visible.get(name).copied();
        // ONNX's checker lets a subgraph's inputs and weights hide outer names.
        let is_clash =
            |&earlier: &ValueId| graph[earlier].body == body || graph.producer(value).is_some();
        let clash = earlier.filter(is_clash).filter(|_| !name.is_empty());
        clashes.extend(clash.map(|earlier| (earlier, value)));
        if clash.is_none_or(|earlier| !keeps_its_name(graph, earlier, value)) {
            hidden.push((name, visible.insert(name, value)));
        }
    };
    given.for_each(|value| define(value, visible, clashes));
    for node in graph.nodes(body) {
        graph[node].bodies().for_each(|inner| find_clashes(graph, inner, visible, clashes));
        graph[node].outputs.iter().flatten().for_each(|&value| define(value, visible, clashes));
    }
    for (name, earlier) in hidden.into_iter().rev() {
        match earlier {
            Some(earlier) => visible.insert(name, earlier),
            None => visible.remove(name),
        };
    }
}

fn is_main_input(graph: &Graph, value: ValueId) -> bool {
    graph[value].origin == Origin::Input && graph[value].body == BodyId::MAIN
}

fn is_main_output(graph: &Graph, value: ValueId) -> bool {
    graph[value].body == BodyId::MAIN
        && graph.is_output(value)
        && graph.main().outputs.iter().any(|port| port.value == value)
}

/// Of two definitions the later has the name, unless callers or outer nodes know the earlier by it.
fn keeps_its_name(graph: &Graph, earlier: ValueId, later: ValueId) -> bool {
    let is_required = is_main_input(graph, earlier) && graph[earlier].initializer.is_none();
    graph[earlier].body != graph[later].body
        || is_main_output(graph, earlier)
        || is_required && !is_main_input(graph, later)
}

fn resolve(
    graph: &mut Graph,
    earlier: ValueId,
    later: ValueId,
    doubts: &HashSet<String>,
) -> Diagnostic {
    let name = graph[later].name.clone();
    let message = format!("the tensor {} is defined twice", quote_name(&name));
    let mut diagnostic = Diagnostic::error("duplicate-name", message);
    if let Some(node) = graph.producer(later) {
        diagnostic = at(diagnostic, graph, node, &[]);
    }
    let declared = |value| {
        let port = graph.main().inputs.iter().find(|port| port.value == value);
        port.map(|port| &port.annotation.declared)
    };
    let is_same_body = graph[earlier].body == graph[later].body;
    if is_main_input(graph, earlier) && is_main_input(graph, later) {
        if declared(earlier) != declared(later) {
            return diagnostic.note("two inputs of different types have it: rename or remove one");
        }
        graph.remove_input(BodyId::MAIN, earlier);
        return diagnostic.fixed(FixKind::Exact, "listed the input once");
    }
    if graph.producer(later).is_none() && graph[earlier].initializer.is_some() {
        let is_repeat = graph[earlier].initializer == graph[later].initializer;
        graph.remove_input(graph[earlier].body, earlier);
        return match is_repeat {
            true => diagnostic.fixed(FixKind::Exact, "stored the weight once"),
            false => diagnostic
                .fixed(FixKind::Assumed, "the later weight is meant, as ONNX Runtime has it"),
        };
    }
    if is_same_body && doubts.contains(&name) {
        return diagnostic
            .note("the nodes are out of order too, so it is open which one is read: rename one");
    }
    let loser = if keeps_its_name(graph, earlier, later) { later } else { earlier };
    if is_main_output(graph, loser) {
        return diagnostic
            .note("an input and an output have it, and callers need both: rename one");
    }
    graph.rename_value_apart(loser, &name);
    diagnostic.fixed(FixKind::Assumed, "a name means its latest definition, so one is renamed")
}

/// ONNX Runtime refuses a graph in which two nodes have one name.
pub(crate) fn rename_namesakes(graph: &mut Graph, body: BodyId) -> Vec<Diagnostic> {
    let mut seen = HashSet::new();
    let is_repeat =
        |&node: &NodeId| !graph[node].name.is_empty() && !seen.insert(&graph[node].name);
    let repeats: Vec<_> = graph.nodes(body).filter(is_repeat).collect();
    let rename = |node: NodeId| {
        let diagnostic =
            Diagnostic::error("duplicate-node-name", "an earlier node has the same name".into());
        let diagnostic =
            at(diagnostic, graph, node, &[]).fixed(FixKind::Exact, "put a number after the name");
        let name = graph.fresh_name(&graph[node].name.clone());
        graph.rename_node(node, name);
        diagnostic
    };
    repeats.into_iter().map(rename).collect()
}
