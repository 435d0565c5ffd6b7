//! `diff`.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{ArgGroup, Args};
use onnxsmith::{DiffOptions, InputShape, Model, Sameness};
use serde::Serialize;

use super::Outcome;
use crate::arguments::Inputs;
use crate::console::{Console, MODEL_HAS_ERRORS};
use crate::tensors::{read_dump, read_inputs};
use crate::text::{compared, compared_with_dump};

#[derive(Args)]
#[command(group(ArgGroup::new("other").args(["b", "against"]).required(true)))]
#[command(
    override_usage = "onnxsmith diff [OPTIONS] <A> <B>\n       onnxsmith diff [OPTIONS] <A> --against <DUMP>"
)]
pub(crate) struct Diff {
    /// The model that counts as right
    a: PathBuf,
    /// The model to compare with it
    b: Option<PathBuf>,
    /// The tensors that a device computed: an .npz or .safetensors file, or a folder of .npy files
    #[arg(long, value_name = "DUMP")]
    against: Option<PathBuf>,
    #[command(flatten)]
    inputs: Inputs,
    /// The shape of an input that is generated, as in image=1x3x224x224 (repeatable)
    #[arg(long = "input-shape", value_name = "NAME=SHAPE", conflicts_with_all = ["inputs", "input", "against"])]
    input_shapes: Vec<InputShape>,
    /// How far floats may be off, as a share of their tensor's largest magnitude [default: 2e-4, and 5e-3 for float16]
    #[arg(long, value_name = "SHARE")]
    tolerance: Option<f64>,
    /// The dump holds tensors of rank 4 as NHWC
    #[arg(long, conflicts_with = "b")]
    channels_last: bool,
}

pub(crate) fn diff(arguments: &Diff, console: &Console) -> Outcome {
    let a = Model::read(&arguments.a)?;
    let mut options = DiffOptions::default();
    options.inputs = read_inputs(&arguments.inputs, &a.inputs(), console)?;
    options.input_shapes = arguments.input_shapes.clone();
    options.tolerance = arguments.tolerance;
    options.channels_last = arguments.channels_last;
    if let Some(dump) = &arguments.against {
        let diff = onnxsmith::diff_dump(&a, &read_dump(dump)?, &options)?;
        return Ok(show(diff.verdict, &diff, &compared_with_dump(&diff), console));
    }
    let b = Model::read(arguments.b.as_ref().expect("the group requires one of the two"))?;
    let diff = onnxsmith::diff(&a, &b, &options)?;
    Ok(show(diff.verdict, &diff, &compared(&diff), console))
}

fn show(verdict: Sameness, body: impl Serialize, text: &str, console: &Console) -> ExitCode {
    match console.is_json() {
        true => console.findings(verdict.is_same(), body, (&[], false), ""),
        false => console.result(body, text),
    }
    if verdict.is_same() { ExitCode::SUCCESS } else { ExitCode::from(MODEL_HAS_ERRORS) }
}
