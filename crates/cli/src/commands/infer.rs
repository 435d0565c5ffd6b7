//! `infer`.

use std::process::ExitCode;

use onnxsmith::Model;

use super::Outcome;
use crate::arguments::Infer;
use crate::console::Console;
use crate::render;

pub(crate) fn infer(arguments: &Infer, console: &Console) -> Outcome {
    let model = Model::read(&arguments.subject.model)?;
    let (inferred, inference) = onnxsmith::infer(&model, &arguments.subject.input_shapes)?;
    inferred.write(&arguments.output)?;
    let path = render::plain(&arguments.output.to_string_lossy());
    let closing = format!(
        "wrote {path}: {} of {} known",
        inference.known,
        render::count(inference.values, "shape")
    );
    console.findings(true, &inference, (&inference.diagnostics, true), &closing);
    Ok(ExitCode::SUCCESS)
}
