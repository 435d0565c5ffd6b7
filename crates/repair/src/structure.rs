//! Faults of the graph as a whole: of its fields, its order and its definitions.

use onnxsmith_graph::{
    Attribute, AttributeValue, BodyId, Graph, Model, Node, NodeId, Origin, Use, ValueId, quote_name,
};
use onnxsmith_ops::{Facts, Place};
use onnxsmith_rewrite::{Diagnostic, FixKind};

use crate::order::sorted;
use crate::outputs::pass_through;
use crate::{annotations, names, stored};

/// Reports what is wrong with the model's structure, and mends what it can. Unless it reports a
/// `cycle`, the nodes are sorted afterwards.
pub fn check_structure(model: &mut Model) -> Vec<Diagnostic> {
    let mut found = Vec::new();
    if let Some(key) = model.drop_repeated_metadata() {
        let message = format!("the metadata has the key {} twice", quote_name(&key));
        found.push(
            Diagnostic::error("duplicate-metadata", message)
                .fixed(FixKind::Exact, "kept the last entry"),
        );
    }
    if model.mend_text() {
        let message = "a name, a doc string or metadata is not UTF-8".to_owned();
        let description = "mended the names, and dropped the other text";
        found.push(Diagnostic::error("invalid-text", message).fixed(FixKind::Exact, description));
    }
    if model.graph.main().name.is_empty() {
        model.graph.rename_body(BodyId::MAIN, "main");
        found.push(
            Diagnostic::error("unnamed-graph", "the graph has no name".into())
                .fixed(FixKind::Exact, "named it `main`"),
        );
    }
    if model.graph.main().outputs.is_empty() {
        let diagnostic = Diagnostic::error("no-outputs", "the model has no outputs".into());
        found.push(diagnostic.note("list the tensors that you need among the graph's outputs"));
    }
    let opset = model.opset();
    found.extend(check_graph(&mut model.graph, opset));
    found.extend(names::check_interface(&model.graph));
    found.extend(annotations::check_inputs(&mut model.graph));
    found
}

/// The checks that a model and a function share.
pub(crate) fn check_graph(graph: &mut Graph, opset: Option<i64>) -> Vec<Diagnostic> {
    let mut found: Vec<_> =
        graph.values().filter_map(|value| check_definition(graph, value)).collect();
    found.extend(stored::check(graph));
    let doubts = names::doubts(graph);
    for body in graph.all_bodies() {
        found.extend(sort(graph, body));
        found.extend(names::rename_namesakes(graph, body));
        if let Some(owner) = graph[body].owner {
            found.extend(name_subgraph(graph, body, owner));
            found.extend(copy_captured_outputs(graph, body, owner, opset));
        }
    }
    found.extend(names::rename_duplicates(graph, &doubts));
    for node in graph.nodes_within(BodyId::MAIN) {
        found.extend(check_attribute_fields(graph, node));
    }
    found
}

pub(crate) fn at(
    diagnostic: Diagnostic,
    graph: &Graph,
    node: NodeId,
    labels: &[(Place, String)],
) -> Diagnostic {
    diagnostic.at(graph, &Facts::default(), node, labels)
}

fn check_definition(graph: &Graph, value: ValueId) -> Option<Diagnostic> {
    let first_use =
        graph[value].uses.first().filter(|_| graph[value].origin == Origin::Undefined)?;
    let name = quote_name(&graph[value].name);
    let diagnostic = match *first_use {
        Use::Input(node, index) => at(
            Diagnostic::error("undefined-tensor", format!("nothing defines the tensor {name}")),
            graph,
            node,
            &[(Place::Input(index), "no node, input or weight has this name".into())],
        ),
        Use::Output(..) => {
            Diagnostic::error("undefined-tensor", format!("nothing defines the output {name}"))
        }
    };
    Some(
        diagnostic.note(
            "if an edit removed or renamed what gave it, connect its readers to another tensor",
        ),
    )
}

fn name_subgraph(graph: &mut Graph, body: BodyId, owner: NodeId) -> Option<Diagnostic> {
    let holds_it = |attribute: &&Attribute| attribute.value.bodies().contains(&body);
    let holder =
        graph[owner].attributes.iter().find(holds_it).filter(|_| graph[body].name.is_empty());
    let name = holder?.name.clone();
    graph.rename_body(body, &name);
    let diagnostic = Diagnostic::error("unnamed-graph", "a subgraph has no name".into());
    let diagnostic = at(diagnostic, graph, owner, &[(Place::Attribute(name), String::new())]);
    Some(diagnostic.fixed(FixKind::Exact, "named it after its attribute"))
}

fn copy_captured_outputs(
    graph: &mut Graph,
    body: BodyId,
    owner: NodeId,
    opset: Option<i64>,
) -> Vec<Diagnostic> {
    let mut found = Vec::new();
    for index in 0..graph[body].outputs.len() {
        let value = &graph[graph[body].outputs[index].value];
        if value.body == body || value.origin == Origin::Undefined {
            continue;
        }
        let name = value.name.clone();
        let message = format!("a subgraph returns {}, which it does not define", quote_name(&name));
        let diagnostic = at(Diagnostic::error("captured-output", message), graph, owner, &[]);
        found.push(diagnostic.fixed(FixKind::Exact, "passed it through an Identity"));
        let (copy, name) = (
            Node { op_type: "Identity".into(), opset, ..Node::default() },
            graph.fresh_name(&name),
        );
        pass_through(graph, body, index, copy, name);
    }
    found
}

fn check_attribute_fields(graph: &mut Graph, id: NodeId) -> Option<Diagnostic> {
    let is_flawed = |attribute: &&Attribute| attribute.lacks_type() || attribute.has_stray_values();
    let (kind, message, description) =
        match graph[id].attributes.iter().find(is_flawed)?.lacks_type() {
            true => {
                (FixKind::Exact, "an attribute does not state its type", "stated that of its value")
            }
            false => (
                FixKind::Assumed,
                "an attribute has values of several types",
                "the stated type holds",
            ),
        };
    let (mut node, mut labels) = (graph[id].clone(), Vec::new());
    for attribute in node.attributes.iter_mut().filter(|attribute| is_flawed(&&**attribute)) {
        labels.push((Place::Attribute(attribute.name.clone()), String::new()));
        let value = std::mem::replace(&mut attribute.value, AttributeValue::Other);
        *attribute = Attribute::new(&attribute.name, value);
    }
    graph.amend_node(id, node);
    let diagnostic = Diagnostic::error("malformed-attribute", message.into());
    Some(at(diagnostic, graph, id, &labels).fixed(kind, description))
}

fn sort(graph: &mut Graph, body: BodyId) -> Option<Diagnostic> {
    let order = match sorted(graph, body) {
        Ok(order) => order,
        Err(node) => {
            return Some(at(
                Diagnostic::error(
                    "cycle",
                    "the graph has a cycle: this node depends on its own output".into(),
                )
                .note("connect it to the tensor that it read before the graph was edited"),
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
