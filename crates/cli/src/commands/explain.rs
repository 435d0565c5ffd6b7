//! `explain`.

use std::io::{self, Read};
use std::process::ExitCode;

use clap::Args;
use onnxsmith::{Error, ErrorKind};
use serde_json::json;

use super::Outcome;
use crate::console::Console;
use crate::messages::{Explanation, recognise};
use crate::render::{plain, wrapped};

#[derive(Args)]
pub(crate) struct Explain {
    /// A pasted message, - to read one from standard input, or a code such as mixed-index-types [default: list the codes]
    #[arg(value_name = "MESSAGE")]
    words: Vec<String>,
}

pub(crate) fn explain(arguments: &Explain, console: &Console) -> Outcome {
    let pasted = match arguments.words.join(" ") {
        _ if arguments.words.is_empty() => return list_codes(console),
        dash if dash == "-" => read_log()?,
        words => words,
    };
    let code = pasted.trim();
    let unknown_code = match onnxsmith::explain(code) {
        Ok(text) => {
            console.result(json!({ "code": code, "text": text }), &format!("{code}\n\n{text}"));
            return Ok(ExitCode::SUCCESS);
        }
        Err(error) => error,
    };
    let explanations = recognise(&pasted);
    if explanations.is_empty() {
        let advice =
            "this message is not known; `onnxsmith check MODEL --target NAME` may find its cause";
        let is_message = code.contains(char::is_whitespace);
        return Err(if is_message { Error::new(ErrorKind::Run, advice) } else { unknown_code });
    }
    let paragraphs: Vec<_> = explanations.iter().map(paragraph).collect();
    console.result(json!({ "explanations": explanations }), &paragraphs.join("\n\n"));
    Ok(ExitCode::SUCCESS)
}

fn read_log() -> Result<String, Error> {
    const MOST_BYTES: u64 = 64 << 20;
    let mut bytes = Vec::new();
    let read = io::stdin().take(MOST_BYTES).read_to_end(&mut bytes);
    read.map_err(|error| Error::new(ErrorKind::File, format!("standard input: {error}")))?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

fn paragraph(Explanation { tool, cause, commands, code }: &Explanation) -> String {
    let mut lines = vec![format!("A message of {tool}"), wrapped(&plain(cause), "  ")];
    lines.extend(commands.iter().map(|command| format!("  run: {}", plain(command))));
    lines.extend(code.iter().map(|code| format!("  more: onnxsmith explain {code}")));
    lines.join("\n")
}

fn list_codes(console: &Console) -> Outcome {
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
    for word in text.trim_start_matches("A warning.").split_whitespace() {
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
