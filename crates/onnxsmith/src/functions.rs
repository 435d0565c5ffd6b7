//! A model's own functions, which every stage sees inlined.

use onnxsmith_graph::{InlineError, Model, Node, is_default_domain};
use onnxsmith_ops::Signature;
use onnxsmith_rewrite::Diagnostic;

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
        InlineError::TooLarge => "functions-too-large",
        InlineError::BadCall { .. } => "malformed-call",
    };
    Some(Diagnostic::error(code, error.to_string()))
}
