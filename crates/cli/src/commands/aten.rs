//! `ops` for an operator of PyTorch.

use std::process::ExitCode;

use onnxsmith::{Error, ErrorKind};
use onnxsmith_import::{Example, Overload, describe, similar_operators};
use serde_json::{Value, json};

use super::Outcome;
use crate::console::Console;

/// The name as in `aten::mv`, if it is spelled as one of PyTorch's.
pub(super) fn qualified(name: &str) -> Option<String> {
    let dotted = name.strip_prefix("torch.ops.").unwrap_or(name).replacen("::", ".", 1);
    let (space, rest) = dotted.split_once('.')?;
    match space {
        "aten" | "torchvision" => Some(format!("{space}::{rest}")),
        "torch" => {
            Some(format!("aten::{}", rest.trim_start_matches("nn.functional.").replace('.', "_")))
        }
        _ => None,
    }
}

pub(super) fn show(name: &str, console: &Console) -> Outcome {
    let operator = describe(name).ok_or_else(|| {
        let hint = match &similar_operators(name)[..] {
            [] => "if it is a custom operator, `import --define` takes its definition".to_owned(),
            near => format!("similar ones are {}", near.join(", ")),
        };
        Error::new(
            ErrorKind::Usage,
            format!("{name:?} is not an operator of ATen or torchvision; {hint}"),
        )
    })?;
    let owner =
        if name.starts_with("aten::") { "an ATen operator" } else { "an operator of torchvision" };
    let mut lines = vec![format!("{} is {owner}.", operator.name)];
    for overload in &operator.overloads {
        lines.push(format!(
            "\n{}{}",
            overload.signature,
            if overload.is_core { "  (Core ATen)" } else { "" }
        ));
        lines.push(format!("  {}", outcome(overload)));
    }
    let overloads: Vec<_> = operator.overloads.iter().map(overload_json).collect();
    console.result(json!({ "name": operator.name, "overloads": overloads }), &lines.join("\n"));
    Ok(ExitCode::SUCCESS)
}

fn outcome(overload: &Overload) -> String {
    match &overload.example {
        _ if !overload.is_imported => {
            "onnxsmith has no import for it; `import --define` takes a definition".to_owned()
        }
        None => "it is imported; what it becomes depends on its arguments".to_owned(),
        Some(example) if example.operators.is_empty() => {
            "it is imported, and needs no node".to_owned()
        }
        Some(Example { operators, first_opset, plain_opset }) => {
            let earlier = (first_opset < plain_opset)
                .then(|| format!(", and is spelled out from opset {first_opset} on"));
            format!(
                "a typical call becomes {}, from opset {plain_opset} on{}",
                operators.join(", "),
                earlier.unwrap_or_default()
            )
        }
    }
}

fn overload_json(overload: &Overload) -> Value {
    json!({
        "signature": overload.signature,
        "core": overload.is_core,
        "imported": overload.is_imported,
        "becomes": overload.example.as_ref().map(|it| &it.operators),
        "first_opset": overload.example.as_ref().map(|it| it.first_opset),
    })
}
