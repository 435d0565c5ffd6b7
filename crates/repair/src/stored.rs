//! Faults of the tensors that a model stores.

use onnxsmith_graph::{AttributeValue, BodyId, Graph, StoredTensor, quote_name};
use onnxsmith_rewrite::{Diagnostic, FixKind, Severity};

use crate::structure::at;

/// One missing file takes every weight with it.
const MOST_NAMED: usize = 8;

pub(crate) fn check(graph: &mut Graph) -> Vec<Diagnostic> {
    let mut found = Vec::new();
    for value in graph.values().collect::<Vec<_>>() {
        let Some(stored) = &graph[value].initializer else { continue };
        let what = || format!("the weight {}", quote_name(&graph[value].name));
        // To ONNX's type inference it is a sparse tensor, which no standard operator takes.
        let is_read = stored.is_sparse() && !graph[value].uses.is_empty();
        let flaw = stored.flaw().or(is_read
            .then_some("it is sparse, and is read as a dense tensor, which onnx.checker refuses"));
        let Some((mut diagnostic, mended)) = examine(stored, flaw, what) else { continue };
        if stored.flaw().is_none() && mended.is_some() {
            diagnostic.severity = Severity::Warning;
        }
        found.push(diagnostic);
        mended.into_iter().for_each(|mended| graph.set_initializer(value, mended));
    }
    for id in graph.nodes_within(BodyId::MAIN) {
        for position in 0..graph[id].attributes.len() {
            let AttributeValue::Tensor(stored) = &graph[id].attributes[position].value else {
                continue;
            };
            let Some((diagnostic, mended)) =
                examine(stored, stored.flaw(), || "an attribute".into())
            else {
                continue;
            };
            found.push(at(diagnostic, graph, id, &[]));
            if let Some(mended) = mended {
                let mut node = graph[id].clone();
                node.attributes[position].value = AttributeValue::Tensor(mended.into());
                graph.amend_node(id, node);
            }
        }
    }
    let (mut blocking, others): (Vec<_>, Vec<_>) = found.into_iter().partition(Diagnostic::blocks);
    let more = blocking.len().saturating_sub(MOST_NAMED);
    blocking.truncate(MOST_NAMED);
    if let Some(last) = blocking.last_mut() {
        last.notes.extend((more > 0).then(|| format!("{more} more tensors cannot be read either")));
        last.notes.push(
            "put any weights files beside the model under their own names, or export it again"
                .into(),
        );
    }
    blocking.into_iter().chain(others).collect()
}

/// What is wrong with a tensor, and the tensor to store in its place.
fn examine(
    stored: &StoredTensor,
    flaw: Option<&str>,
    what: impl Fn() -> String,
) -> Option<(Diagnostic, Option<StoredTensor>)> {
    match stored.tensor() {
        Err(cause) => {
            let report =
                if stored.is_beyond_limits() { Diagnostic::warning } else { Diagnostic::error };
            let message = format!("the data of {} cannot be read: {cause}", what());
            Some((report("unreadable-tensor", message), None))
        }
        Ok(tensor) => {
            let message = format!("{} is stored wrongly: {}", flaw.map(|_| what())?, flaw?);
            let diagnostic = Diagnostic::error("malformed-tensor", message);
            let diagnostic = match stored.is_sparse() {
                true => diagnostic.fixed(FixKind::Exact, "stored it as a dense tensor"),
                false => {
                    diagnostic.fixed(FixKind::Assumed, "the data that ONNX Runtime reads is meant")
                }
            };
            Some((diagnostic, Some(StoredTensor::new(tensor.clone()))))
        }
    }
}
