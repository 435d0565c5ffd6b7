//! What the Python package needs beyond the public API. None of it is stable.

#![allow(missing_docs)]

use std::path::Path;

pub use onnxsmith_codegen::torch::{Listing, Trace};
pub use onnxsmith_kernels::interrupt::{ask_now, interruptible};
pub use onnxsmith_rewrite::simplify::SIMPLIFICATIONS;
pub use onnxsmith_verify::{Failure, Feed};

pub use crate::compile::hosted::{Host, Module, Ran, compile_hosted};
use crate::{Datum, Error, Model, Options, Report, SourceOptions};

/// Inputs, and the outputs that a framework computes from them.
#[derive(Clone, Debug)]
pub struct Sample {
    pub inputs: Vec<(String, Datum)>,
    pub expected: Vec<(String, Datum)>,
}

pub fn expect_samples(options: &mut Options, samples: Vec<Sample>) {
    options.samples = samples;
}

pub fn tie_axes_of_one_name(options: &mut SourceOptions) {
    options.ties_axes = true;
}

/// A script often writes a file again while it still uses the model, which a map would not survive.
pub fn read_copy(path: &Path) -> Result<Model, Error> {
    onnxsmith_graph::Model::read_copy(path).map(Model).map_err(Error::file)
}

pub fn contents(model: &Model) -> &onnxsmith_graph::Model {
    &model.0
}

/// Writes a result with all that belongs beside it, and completes its report.
pub fn deliver(
    model: &Model,
    path: &Path,
    options: &Options,
    report: &mut Report,
) -> Result<(), Error> {
    crate::deliver::deliver((path, path), model, &[], options, report)
}
