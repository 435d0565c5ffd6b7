//! `infer`.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;
use onnxsmith::Model;

use super::Outcome;
use crate::arguments::Inspect;
use crate::console::Console;
use crate::text;

#[derive(Args)]
pub(crate) struct Infer {
    #[command(flatten)]
    subject: Inspect,
    /// Where the result goes; it may be the model itself
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
}

pub(crate) fn infer(arguments: &Infer, console: &Console) -> Outcome {
    let model = Model::read(&arguments.subject.model)?;
    let (inferred, inference) = onnxsmith::infer(&model, &arguments.subject.input_shapes)?;
    inferred.write(&arguments.output)?;
    console.outcome(&inference, &text::inferred(&inference, Some(&arguments.output)));
    Ok(ExitCode::SUCCESS)
}
