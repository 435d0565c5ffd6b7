//! One function for each job, and the command line.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use onnxsmith::embedding::{SIMPLIFICATIONS, ask_now, deliver};
use onnxsmith::{Backend, CompileOptions};
use onnxsmith_cli::text;
use pyo3::prelude::*;

use crate::model::Model;
use crate::options::{Options, shapes};
use crate::work::{Findings, detached, findings};

#[pyfunction]
pub(crate) fn check(py: Python, model: &Model, options: Options) -> PyResult<Findings> {
    let options = options.read(py, Some(model))?;
    detached(py, || {
        onnxsmith::check(&model.0, &options).map(|it| findings(&it, text::checked(&it)))
    })
}

#[pyfunction]
pub(crate) fn fix(
    py: Python,
    model: &Model,
    output: Option<PathBuf>,
    options: Options,
) -> PyResult<(Model, Findings)> {
    let (options, output) = (options.read(py, Some(model))?, output.as_deref());
    detached(py, || {
        let (result, mut report) = onnxsmith::fix(&model.0, &options)?;
        let summaries = match options.simplify {
            true => Some([
                onnxsmith::inspect(&model.0, &options.input_shapes)?,
                onnxsmith::inspect(&result, &[])?,
            ]),
            false => None,
        };
        ask_now();
        output.map(|path| deliver(&result, path, &options, &mut report)).transpose()?;
        Ok((Model(result), findings(&report, text::fixed(&report, summaries.as_ref(), output))))
    })
}

/// The simplifications that do more than tidy up.
#[pyfunction]
pub(crate) fn fusions() -> Vec<&'static str> {
    SIMPLIFICATIONS.iter().filter(|rule| rule.fuses).map(|rule| rule.name).collect()
}

#[pyfunction]
pub(crate) fn infer(
    py: Python,
    model: &Model,
    output: Option<PathBuf>,
    input_shapes: Vec<String>,
) -> PyResult<(Model, Findings)> {
    detached(py, || {
        let (result, inference) = onnxsmith::infer(&model.0, &shapes(&input_shapes)?)?;
        output.as_ref().map(|path| result.write(path)).transpose()?;
        Ok((Model(result), findings(&inference, text::inferred(&inference, output.as_deref()))))
    })
}

/// The model with all its inputs, and only those outputs.
#[pyfunction]
pub(crate) fn keep_outputs(py: Python, model: &Model, names: Vec<String>) -> PyResult<Model> {
    let names: Vec<_> = names.iter().map(String::as_str).collect();
    let ports = model.0.inputs();
    let inputs: Vec<_> = ports.iter().map(|port| &*port.name).collect();
    detached(py, || Ok(Model(onnxsmith::extract(&model.0, &inputs, &names)?.0)))
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(crate) struct Compiling {
    to_torch: bool,
    name: Option<String>,
    level: Option<u8>,
    embed: bool,
    main: bool,
    library: bool,
    python: Option<PathBuf>,
}

#[pyfunction]
pub(crate) fn compile(
    py: Python,
    model: &Model,
    folder: PathBuf,
    asked: Compiling,
    options: Options,
) -> PyResult<Findings> {
    let (options, mut how) = (options.read(py, Some(model))?, CompileOptions::default());
    how.backend = if asked.to_torch { Backend::Torch } else { Backend::C };
    (how.name, how.level, how.python) = (asked.name, asked.level, asked.python);
    (how.embed, how.main, how.library) = (asked.embed, asked.main, asked.library);
    detached(py, || {
        let done = onnxsmith::compile(&model.0, folder, &how, &options)?;
        Ok(findings(&done, text::compiled(&done)))
    })
}

/// Runs a command line, and gives its exit code.
#[pyfunction]
pub(crate) fn command(py: Python, words: Vec<OsString>) -> u8 {
    let code = py.detach(|| onnxsmith_cli::main(words));
    (0..=u8::MAX).find(|&number| ExitCode::from(number) == code).unwrap_or(1)
}
