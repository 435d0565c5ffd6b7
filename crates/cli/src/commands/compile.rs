//! `compile`.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, ValueEnum};
use onnxsmith::{Backend, CompileOptions, Model, Options};

use super::{Outcome, fix};
use crate::arguments::{Inputs, Inspect};
use crate::console::Console;
use crate::{tensors, text};

#[derive(Args)]
pub(crate) struct Compile {
    #[command(flatten)]
    subject: Inspect,
    /// The folder for the result
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    /// The language of the result
    #[arg(long, value_enum, default_value = "c")]
    to: Language,
    /// The prefix of the C symbols, or the name of the PyTorch class [default: model, Model]
    #[arg(long)]
    name: Option<String>,
    /// Read the nodes at this opset, whatever the model's stamp says
    #[arg(long, value_name = "N")]
    assume_opset: Option<i64>,
    /// Functions in ONNX's textual syntax that define missing or custom operators (repeatable)
    #[arg(long, value_name = "FILE")]
    define: Vec<PathBuf>,
    #[command(flatten)]
    inputs: Inputs,
    /// Do not run the code and compare it with the model
    #[arg(long, conflicts_with_all = ["strict", "inputs", "input"])]
    no_verify: bool,
    /// Fail if the code cannot be verified
    #[arg(long)]
    strict: bool,
    /// 0: a plain loop nest for each node. 1: fused loops. 2, 3: packed weights and vector kernels [default: 2]
    #[arg(short = 'O', long = "opt-level", value_name = "LEVEL", help_heading = "C")]
    level: Option<u8>,
    /// Put the weights into model.c
    #[arg(long, help_heading = "C")]
    embed: bool,
    /// Also write main.c, which runs the model on raw files
    #[arg(long, help_heading = "C")]
    main: bool,
    /// Also build a shared library, with $CC and $CFLAGS
    #[arg(long, help_heading = "C")]
    lib: bool,
    /// The Python with torch and safetensors that verifies the result [default: python3]
    #[arg(long, value_name = "PROGRAM", help_heading = "PyTorch")]
    python: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Language {
    C,
    #[value(alias = "pytorch")]
    Torch,
}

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
