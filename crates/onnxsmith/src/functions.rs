//! A model's own functions and the caller's, which every stage sees inlined.

use onnxsmith_graph::{BodyId, InlineError, Model, Node, is_default_domain};
use onnxsmith_ops::Signature;
use onnxsmith_rewrite::Diagnostic;

use crate::Definitions;

/// Replaces each call by the function's nodes, or says why that cannot be done.
pub(crate) fn inline(model: &mut Model) -> Option<Diagnostic> {
    // A function cannot redefine a standard operator.
    let is_operator = |node: &Node| {
        is_default_domain(&node.domain)
            && node.opset.is_some_and(|opset| Signature::at(node, opset).is_ok())
    };
    let error = model.inline_functions(&is_operator).err()?;
    let code = match error {
        InlineError::Recursive(_) => "recursive-function",
        InlineError::TooLarge | InlineError::TooDeep(_) => "functions-too-large",
        InlineError::BadCall { .. } => "malformed-call",
    };
    Some(Diagnostic::error(code, error.to_string()))
}

/// Replaces PyTorch's ATen nodes, and the operators that the caller defines, by standard nodes.
pub(crate) fn replace_foreign(model: &mut Model, definitions: &Definitions) -> Vec<Diagnostic> {
    let domains = |model: &Model| -> std::collections::HashSet<String> {
        let nodes = model.graph.nodes_within(BodyId::MAIN).into_iter();
        nodes
            .map(|id| &model.graph[id].domain)
            .filter(|it| !is_default_domain(it))
            .cloned()
            .collect()
    };
    let before = domains(model);
    let found = onnxsmith_import::replace_fallbacks(&mut model.graph, &definitions.0);
    if !found.is_empty() {
        let after = domains(model);
        model
            .opsets
            .retain(|import| after.contains(&import.domain) || !before.contains(&import.domain));
    }
    found
}
