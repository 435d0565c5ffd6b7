//! `import`.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;
use onnxsmith::{Error, ErrorKind, Source, SourceOptions};

use super::{Outcome, fix};
use crate::arguments::Fix;
use crate::console::Console;
use crate::{tensors, text};

#[derive(Args)]
pub(crate) struct Import {
    #[command(flatten)]
    fix: Fix,
    /// MXNet's weights [default: the one model-NNNN.params beside the symbol file]
    #[arg(long, value_name = "FILE")]
    params: Option<PathBuf>,
    /// The framework's own outputs for --inputs, by name or in order: an .npz, .npy or .safetensors file
    #[arg(long, value_name = "PATH", conflicts_with = "no_verify")]
    expected: Option<PathBuf>,
    /// New names for the inputs, in order
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    input_names: Vec<String>,
    /// Names for the outputs, in order [default: output_0,output_1,…]
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    output_names: Vec<String>,
    /// The name of a dynamic axis, as in image:0=batch (repeatable)
    #[arg(long, value_name = "INPUT:AXIS=NAME", value_parser = axis_name)]
    dynamic_axis: Vec<(String, usize, String)>,
    /// Leave out the nodes that make a maximum or a sort treat NaN as PyTorch does
    #[arg(long)]
    assume_no_nan: bool,
}

pub(crate) fn import(arguments: &Import, console: &Console) -> Outcome {
    if arguments.fix.report.is_some() {
        let message = "--report compares two ONNX models, and an import starts from none; `onnxsmith view` draws the result";
        return Err(Error::new(ErrorKind::Usage, message));
    }
    let mut options = fix::options(&arguments.fix)?;
    let mut reading = SourceOptions::default();
    reading.params = arguments.params.clone();
    reading.input_names = arguments.input_names.clone();
    reading.output_names = arguments.output_names.clone();
    reading.axis_names = arguments.dynamic_axis.clone();
    reading.assume_no_nan = arguments.assume_no_nan;
    let source = Source::read(&arguments.fix.check.subject.model, &reading, &options)?;
    source.check()?;
    if arguments.fix.inputs.are_given() {
        options.inputs = tensors::read_inputs(&arguments.fix.inputs, &source.inputs(), console)?;
    }
    if let Some(path) = &arguments.expected {
        options.expected = tensors::read_expected(path, &source.outputs())?;
    }
    let output = arguments.fix.output.as_deref().filter(|_| !arguments.fix.dry_run);
    let report = match output {
        Some(output) => onnxsmith::import_file(&source, output, &options)?,
        None => onnxsmith::import(&source, &options)?.1,
    };
    let closing = format!("{}: {}", fix::written(output), text::import_outline(&report));
    console.findings(true, &report, (&report.diagnostics, output.is_some()), &closing);
    Ok(ExitCode::SUCCESS)
}

fn axis_name(word: &str) -> Result<(String, usize, String), &'static str> {
    let parts = word.rsplit_once('=').and_then(|(axis, name)| Some((axis.rsplit_once(':')?, name)));
    let is_word = |name: &str| {
        name.starts_with(char::is_alphabetic)
            && name.chars().all(|c| c.is_alphanumeric() || c == '_')
    };
    let named = parts.filter(|it| is_word(it.1));
    let parsed = named
        .and_then(|((input, axis), name)| Some((input.into(), axis.parse().ok()?, name.into())));
    parsed.ok_or("it takes an input, an axis and a word, as in image:0=batch")
}
