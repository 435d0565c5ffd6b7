//! `explain`.

use std::process::ExitCode;

use serde_json::json;

use super::Outcome;
use crate::arguments::Explain;
use crate::console::Console;

pub(crate) fn explain(arguments: &Explain, console: &Console) -> Outcome {
    if let Some(code) = &arguments.rule {
        let text = onnxsmith::explain(code)?;
        console.result(json!({ "code": code, "text": text }), &format!("{code}\n\n{text}"));
        return Ok(ExitCode::SUCCESS);
    }
    let codes = onnxsmith::codes();
    let width = codes.iter().map(|code| code.len()).max().unwrap_or(0);
    let mut lines = Vec::new();
    for code in &codes {
        lines.push(format!("{code:width$}  {}", summary(&onnxsmith::explain(code)?)));
    }
    console.result(json!({ "codes": codes }), &lines.join("\n"));
    Ok(ExitCode::SUCCESS)
}

/// As many words of the first sentence as fit into a line.
fn summary(text: &str) -> String {
    const WIDTH: usize = 70;
    let mut line = String::new();
    for word in text.split_whitespace() {
        if line.len() + word.len() > WIDTH {
            return line + "…";
        }
        line += word;
        if word.ends_with('.') {
            break;
        }
        line += " ";
    }
    line
}
