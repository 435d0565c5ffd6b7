//! What names resolve to, and edits.

use std::collections::BTreeSet;

use onnxsmith_graph::{BodyId, Graph, Model, NodeId, Origin, Use, ValueId};

fn parse(text: &str) -> (Graph, Vec<NodeId>) {
    let graph = Model::parse(text).unwrap().graph;
    let nodes = graph.nodes_within(BodyId::MAIN);
    assert_uses_are_right(&graph);
    (graph, nodes)
}

fn named(graph: &Graph, name: &str) -> ValueId {
    graph.values().find(|&value| graph[value].name == name).unwrap()
}

fn assert_uses_are_right(graph: &Graph) {
    let nodes = graph.nodes_within(BodyId::MAIN);
    let mut expected = BTreeSet::new();
    for &node in &nodes {
        let inputs = graph[node].inputs.iter().enumerate();
        expected.extend(inputs.filter_map(|(i, value)| Some(((*value)?, Use::Input(node, i)))));
    }
    for body in nodes.iter().flat_map(|&node| graph[node].bodies()).chain([BodyId::MAIN]) {
        let outputs = graph[body].outputs.iter().enumerate();
        expected.extend(outputs.map(|(i, port)| (port.value, Use::Output(body, i))));
    }
    let listed = graph.values().flat_map(|v| graph[v].uses.iter().map(move |&used| (v, used)));
    assert_eq!(listed.collect::<BTreeSet<_>>(), expected);
}

#[test]
fn a_name_means_its_latest_definition_or_else_a_later_one() {
    let (graph, nodes) = parse("g (x) => (a) { b = A(a) a = B(x) a = C(a) c = D(a) }");
    let source = |index: usize| graph.producer(graph[nodes[index]].input(0).unwrap());
    assert_eq!([0, 2, 3].map(source), [1, 1, 2].map(|index| Some(nodes[index])));
    assert_eq!(graph.producer(graph.main().outputs[0].value), Some(nodes[2]));
}

#[test]
fn inputs_weights_and_stale_names() {
    let (graph, _) = parse("g (float w) => (k) <float w = {1}, float k = {2}, float stale> {}");
    let origins: Vec<_> = graph.values().map(|value| graph[value].origin).collect();
    assert_eq!(origins, [Origin::Input, Origin::Initializer, Origin::Undefined]);
    assert_eq!(graph.required_inputs().count(), 0);
    assert_eq!(graph.value_info(BodyId::MAIN).count(), 1);
}

#[test]
fn subgraphs_capture_and_shadow() {
    let (graph, nodes) = parse(
        "g (x, s, early) => (y) {
            y = Loop() <body = b (s) => (r) {
                r = If(s) <then_branch = t () => (x) { u = Sum(late, lost, early) early = Neg(u) }>
            }>
            late = Neg(x)
        }",
    );
    assert_eq!(graph.reads(nodes[0]), ["x", "early", "late", "lost"].map(|n| named(&graph, n)));
    assert!(graph[named(&graph, "s")].uses.is_empty());
    let lost = &graph[named(&graph, "lost")];
    assert_eq!((lost.origin, lost.body), (Origin::Undefined, BodyId::MAIN));
    assert_eq!(graph[graph.body_of(nodes[2])].owner, Some(nodes[1]));
}

#[test]
fn edits_keep_use_lists_and_reach_the_file() {
    let (mut graph, nodes) = parse(
        "g (x) => (y) <float copy> {
            copy = Identity(x)
            dead = If(x) <then_branch = t () => (copy) { u = Neg(copy) }>
            y = If(copy) <then_branch = t () => (v) { v = Add(copy, copy) }>
        }",
    );
    graph.remove_node(nodes[1]);
    assert_uses_are_right(&graph);
    graph.replace_uses(named(&graph, "copy"), named(&graph, "x"));
    graph.remove_node(nodes[0]);
    assert_uses_are_right(&graph);
    assert_eq!(graph.fresh_name("copy"), "copy_2");
    let expected = "g (x) => (y) { y = If(x) <then_branch = t () => (v) { v = Add(x, x) }> }";
    let edited = Model { graph, ..Model::default() };
    assert_eq!(edited.to_bytes(), Model::parse(expected).unwrap().to_bytes());
}

#[test]
fn a_weight_that_is_removed_and_set_again_is_listed_once() {
    let (mut graph, _) = parse("g () => () <float w = {1}> {}");
    let value = named(&graph, "w");
    let stored = graph[value].initializer.clone().unwrap();
    graph.remove_value(value);
    graph.set_initializer(value, stored);
    assert_eq!(graph.initializers(BodyId::MAIN).count(), 1);
}
