//! `infer`.

use std::process::ExitCode;

use onnxsmith::Model;

use super::Outcome;
use crate::arguments::Infer;
use crate::console::Console;
use crate::text;

pub(crate) fn infer(arguments: &Infer, console: &Console) -> Outcome {
    let model = Model::read(&arguments.subject.model)?;
    let (inferred, inference) = onnxsmith::infer(&model, &arguments.subject.input_shapes)?;
    inferred.write(&arguments.output)?;
    console.outcome(&inference, &text::inferred(&inference, Some(&arguments.output)));
    Ok(ExitCode::SUCCESS)
}
