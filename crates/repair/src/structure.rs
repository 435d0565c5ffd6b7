//! Faults of the graph as a whole: of its names, its order and its stored data.

use std::collections::HashSet;

use onnxsmith_graph::{
    BodyId, Graph, Model, NodeId, Origin, Use, ValueId, is_default_domain, quote_name,
};
use onnxsmith_ops::{Facts, NEWEST_OPSET, Place};
use onnxsmith_rewrite::{Diagnostic, FixKind};

use crate::order::sorted;

/// Reports what is wrong with the model's structure, and sorts its nodes if they can be.
pub fn check_structure(model: &mut Model) -> Vec<Diagnostic> {
    let mut found = Vec::from_iter(check_opset(model));
    let graph = &mut model.graph;
    if graph.main().name.is_empty() {
        graph.rename_body(BodyId::MAIN, "main");
        found.push(
            Diagnostic::error("unnamed-graph", "the graph has no name".into())
                .fixed(FixKind::Exact, "named it `main`"),
        );
    }
    if graph.main().outputs.is_empty() {
        found.push(Diagnostic::error("no-outputs", "the model has no outputs".into()));
    }
    found.extend(graph.values().filter_map(|value| check_definition(graph, value)));
    found.extend(check_data(graph));
    check_names(graph, BodyId::MAIN, &mut HashSet::new(), &mut found);
    let inner = graph.nodes_within(BodyId::MAIN).into_iter().flat_map(|node| graph[node].bodies());
    for body in std::iter::once(BodyId::MAIN).chain(inner).collect::<Vec<_>>() {
        found.extend(sort(graph, body));
        found.extend(rename_namesakes(graph, body));
    }
    found
}

fn at(
    diagnostic: Diagnostic,
    graph: &Graph,
    node: NodeId,
    labels: &[(Place, String)],
) -> Diagnostic {
    diagnostic.at(graph, &Facts::default(), node, labels)
}

fn check_opset(model: &Model) -> Option<Diagnostic> {
    let message = match model.opset() {
        Some(1..=NEWEST_OPSET) => return None,
        Some(opset) => {
            format!("the model has opset {opset}, and onnxsmith knows 1 to {NEWEST_OPSET}")
        }
        None => {
            model
                .graph
                .nodes(BodyId::MAIN)
                .find(|&node| is_default_domain(&model.graph[node].domain))?;
            "the model imports no opset of the default domain".to_owned()
        }
    };
    Some(
        Diagnostic::error("unknown-opset", message).note(
            "if you know the opset that the nodes are written in, give it with --assume-opset",
        ),
    )
}

fn check_definition(graph: &Graph, value: ValueId) -> Option<Diagnostic> {
    let first_use =
        graph[value].uses.first().filter(|_| graph[value].origin == Origin::Undefined)?;
    let name = quote_name(&graph[value].name);
    Some(match *first_use {
        Use::Input(node, index) => {
            let diagnostic =
                Diagnostic::error("undefined-tensor", format!("nothing defines the tensor {name}"));
            at(
                diagnostic,
                graph,
                node,
                &[(Place::Input(index), "no node, input or weight has this name".into())],
            )
        }
        Use::Output(..) => {
            Diagnostic::error("undefined-tensor", format!("nothing defines the output {name}"))
        }
    })
}

fn check_data(graph: &Graph) -> Vec<Diagnostic> {
    const MOST_NAMED: usize = 8;
    let unreadable = |what: String, cause: &str| {
        Diagnostic::error(
            "unreadable-tensor",
            format!("the data of {what} cannot be read: {cause}"),
        )
    };
    let weights = graph.values().filter_map(|value| {
        let cause = graph[value].initializer.as_ref()?.tensor().err()?;
        Some(unreadable(format!("the weight {}", quote_name(&graph[value].name)), cause))
    });
    let attributes = graph.nodes_within(BodyId::MAIN).into_iter().filter_map(|node| {
        let cause = graph[node]
            .attributes
            .iter()
            .flat_map(|attribute| attribute.value.tensors())
            .find_map(|stored| stored.tensor().err())?;
        Some(at(unreadable("an attribute".to_owned(), cause), graph, node, &[]))
    });
    let mut found: Vec<_> = weights.chain(attributes).collect();
    // One missing file takes every weight with it.
    if let Some(more @ 1..) = found.len().checked_sub(MOST_NAMED) {
        found.truncate(MOST_NAMED);
        found[MOST_NAMED - 1].notes.push(format!("{more} more tensors cannot be read either"));
    }
    found
}

/// A name may be defined once among a body and the bodies around it.
fn check_names<'a>(
    graph: &'a Graph,
    body: BodyId,
    visible: &mut HashSet<&'a str>,
    found: &mut Vec<Diagnostic>,
) {
    let duplicate = |value: ValueId| {
        Diagnostic::error(
            "duplicate-name",
            format!("the tensor {} is defined twice", quote_name(&graph[value].name)),
        )
    };
    let weights =
        graph.initializers(body).filter(|&value| graph[value].origin == Origin::Initializer);
    let (mut own, mut added) = (HashSet::new(), Vec::new());
    // ONNX's checker lets a subgraph's inputs and weights hide outer names.
    for value in graph[body].inputs.iter().map(|port| port.value).chain(weights) {
        let name = graph[value].name.as_str();
        found.extend((!own.insert(name)).then(|| duplicate(value)));
        added.extend(visible.insert(name).then_some(name));
    }
    for node in graph.nodes(body) {
        graph[node].bodies().for_each(|inner| check_names(graph, inner, visible, found));
        for &value in graph[node].outputs.iter().flatten() {
            match visible.insert(&graph[value].name) {
                true => added.push(&graph[value].name),
                false => found.push(at(duplicate(value), graph, node, &[])),
            }
        }
    }
    for name in added {
        visible.remove(name);
    }
}

/// ONNX Runtime refuses a graph in which two nodes have one name.
fn rename_namesakes(graph: &mut Graph, body: BodyId) -> Vec<Diagnostic> {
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

fn sort(graph: &mut Graph, body: BodyId) -> Option<Diagnostic> {
    let order = match sorted(graph, body) {
        Ok(order) => order,
        Err(node) => {
            return Some(at(
                Diagnostic::error(
                    "cycle",
                    "the graph has a cycle: this node depends on its own output".into(),
                ),
                graph,
                node,
                &[],
            ));
        }
    };
    let (early, _) = graph.nodes(body).zip(&order).find(|(given, sorted)| given != *sorted)?;
    let diagnostic = at(
        Diagnostic::error("unsorted-nodes", "this node comes before one that it reads from".into()),
        graph,
        early,
        &[],
    );
    graph.reorder(body, &order);
    Some(diagnostic.fixed(FixKind::Exact, "sorted the nodes"))
}
