//! Notices when a malformed node may mean that the whole model has the wrong opset stamp.

use onnxsmith_graph::{BodyId, Graph, Model, Node, NodeId, is_default_domain};
use onnxsmith_ops::{AnyToolchain, Builder, Facts, NEWEST_OPSET, Signature};
use onnxsmith_rewrite::Diagnostic;

/// Operators that onnxsmith cannot read, and the opset at which the same node changed its meaning.
const UNREAD_CHANGES: &[(&str, i64)] = &[
    ("DFT", 20),
    ("GroupNormalization", 21),
    ("Hardmax", 13),
    ("LogSoftmax", 13),
    ("RoiAlign", 16),
];

/// The refusal for a model of which every node fits another opset, where one means something else.
///
/// `facts` may be those of the model with its malformed nodes mended.
pub fn second_reading(model: &Model, facts: &Facts) -> Option<Diagnostic> {
    let (graph, stamp) = (&model.graph, model.opset()?);
    let mut nodes = graph.nodes_within(BodyId::MAIN);
    nodes.retain(|&node| is_default_domain(&graph[node].domain));
    let fits = |opset: i64| {
        nodes.iter().all(|&node| {
            Signature::at(&graph[node], opset)
                .and_then(|signature| signature.check_form(&graph[node]))
                .is_ok()
        })
    };
    if fits(stamp) {
        return None;
    }
    (1..=NEWEST_OPSET).rev().filter(|&opset| fits(opset)).find_map(|other| {
        let differs = |&node: &NodeId| Some((node, difference(graph, facts, &graph[node], stamp, other)?));
        let (node, verb) = nodes.iter().find_map(differs)?;
        let operator = &graph[node].op_type;
        let message = format!("the model is stamped with opset {stamp}, but its nodes fit opset {other}, where this {operator} {verb} something else");
        let diagnostic = Diagnostic::error("ambiguous-opset", message)
            .note(format!("if the stamp is wrong, give --assume-opset {other}"))
            .note(format!("if only the malformed nodes are wrong, give --assume-opset {stamp}"));
        Some(diagnostic.at(graph, facts, node, &[]))
    })
}

/// Completes "the node … something else", if its meanings at two opsets are not known to agree.
fn difference(graph: &Graph, facts: &Facts, node: &Node, a: i64, b: i64) -> Option<&'static str> {
    if UNREAD_CHANGES.iter().any(|&(name, opset)| node.is(name) && (a < opset) != (b < opset)) {
        return Some("may compute");
    }
    let is_known = node.inputs.iter().flatten().all(|&input| facts[input].shape.is_some());
    (meaning(graph, facts, node, a)? != meaning(graph, facts, node, b)?).then_some(if is_known {
        "computes"
    } else {
        "may compute"
    })
}

/// The node read at one opset and written at the newest, where equal meanings get equal text.
fn meaning(graph: &Graph, facts: &Facts, node: &Node, opset: i64) -> Option<String> {
    let reading = facts.read(&Node { opset: Some(opset), ..node.clone() });
    let call = reading.call.filter(|_| reading.fault.is_none())?;
    let mut builder = Builder::new(graph, facts, NEWEST_OPSET, &AnyToolchain);
    let operands = builder.operands(&call);
    // A reading that cannot be written for lack of Facts is not shown to be the same.
    let outputs = builder.search(&*call.operator, &operands).map(|(outputs, _)| outputs);
    Some(format!("{outputs:?} {:?}", builder.finish()))
}
