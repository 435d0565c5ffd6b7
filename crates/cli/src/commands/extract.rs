//! `extract`.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;
use onnxsmith::Model;

use super::Outcome;
use crate::console::Console;
use crate::files::spare_the_model;
use crate::render::{self, count, plain};

#[derive(Args)]
#[command(
    override_usage = "onnxsmith extract <MODEL> [--from <TENSOR>...] [--to <TENSOR>...] --output <FILE>"
)]
pub(crate) struct Extract {
    /// An .onnx file, or one as text: .onnxtxt, .json or .txtpb
    model: PathBuf,
    /// The tensors that become the inputs [default: the model's own]
    #[arg(long, value_name = "TENSOR", num_args = 1..)]
    from: Vec<String>,
    /// The tensors that become the outputs [default: the model's own]
    #[arg(long, value_name = "TENSOR", num_args = 1..)]
    to: Vec<String>,
    /// Where the part goes
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
}

pub(crate) fn extract(arguments: &Extract, console: &Console) -> Outcome {
    let model = Model::read(&arguments.model)?;
    spare_the_model((&model, &arguments.model), &arguments.output)?;
    let [from, to] =
        [&arguments.from, &arguments.to].map(|it| Vec::from_iter(it.iter().map(String::as_str)));
    let (part, extraction) = onnxsmith::extract(&model, &from, &to)?;
    part.write(&arguments.output)?;
    let mut lines: Vec<_> = extraction.warnings.iter().map(|it| render::warning(it)).collect();
    lines.push(plain(&format!(
        "wrote {}: {}",
        arguments.output.display(),
        count(extraction.nodes, "node")
    )));
    for (role, ports) in [("input", &extraction.inputs), ("output", &extraction.outputs)] {
        lines.extend(ports.iter().map(|it| plain(&format!("  {role:<8}{}", render::port(it)))));
    }
    console.outcome(&extraction, &lines.join("\n"));
    Ok(ExitCode::SUCCESS)
}
