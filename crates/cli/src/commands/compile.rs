//! `compile`.

use std::process::ExitCode;

use onnxsmith::{Backend, CompileOptions, Model, Options};

use super::{Outcome, fix};
use crate::arguments::{Compile, Language};
use crate::console::Console;
use crate::{tensors, text};

pub(crate) fn compile(arguments: &Compile, console: &Console) -> Outcome {
    let model = Model::read(&arguments.subject.model)?;
    let mut options = Options::default();
    options.input_shapes = arguments.subject.input_shapes.clone();
    options.assume_opset = arguments.assume_opset;
    options.verify = fix::verification(arguments.no_verify, arguments.strict);
    arguments.define.iter().try_for_each(|path| options.definitions.add_file(path))?;
    if arguments.inputs.are_given() {
        options.inputs = tensors::read_inputs(&arguments.inputs, &model.inputs(), console)?;
    }
    let mut how = CompileOptions::default();
    how.backend = match arguments.to {
        Language::C => Backend::C,
        Language::Torch => Backend::Torch,
    };
    (how.name, how.python) = (arguments.name.clone(), arguments.python.clone());
    (how.level, how.embed) = (arguments.level, arguments.embed);
    (how.main, how.library) = (arguments.main, arguments.lib);
    let done = onnxsmith::compile(&model, &arguments.output, &how, &options)?;
    console.outcome(&done, &text::compiled(&done));
    Ok(ExitCode::SUCCESS)
}
