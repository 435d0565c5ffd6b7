//! `import`.

use std::process::ExitCode;

use onnxsmith::{Error, ErrorKind, Source, SourceOptions};

use super::{Outcome, fix};
use crate::arguments::Import;
use crate::console::Console;
use crate::{tensors, text};

pub(crate) fn import(arguments: &Import, console: &Console) -> Outcome {
    if arguments.fix.report.is_some() {
        let message = "--report compares two ONNX models, and an import starts from none; `onnxsmith view` draws the result";
        return Err(Error::new(ErrorKind::Usage, message));
    }
    let mut options = fix::options_without_inputs(&arguments.fix)?;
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
