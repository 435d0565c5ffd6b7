//! To PyTorch and from it, for `onnxsmith.torch`.

use std::cell::RefCell;
use std::path::PathBuf;

use onnxsmith::embedding::{self, Failure, Feed, Listing, Module, Ran, Sample, Trace};
use onnxsmith::{Datum, Source, SourceOptions};
use onnxsmith_cli::text;
use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::data::{all_to_plain, from_plain, to_plain};
use crate::model::Model;
use crate::options::Options;
use crate::work::{Findings, detached, findings};

type Plains<'py> = Vec<Bound<'py, PyAny>>;

fn weights<'py>(py: Python<'py>, listing: &Listing) -> PyResult<Bound<'py, PyDict>> {
    let named = PyDict::new(py);
    for (name, tensor) in &listing.weights {
        named.set_item(name, to_plain(py, &tensor.clone().into())?)?;
    }
    Ok(named)
}

fn run(module: &Bound<PyAny>, feed: &Feed) -> PyResult<Ran> {
    let (py, draws) = (module.py(), Vec::from_iter(feed.draws.iter().cloned().map(Datum::from)));
    let ran = module.call1((all_to_plain(py, &feed.inputs)?, all_to_plain(py, &draws)?))?;
    let (outputs, inner): (Plains, Vec<(usize, Bound<PyAny>)>) = ran.extract()?;
    let inner = inner.iter().map(|(index, value)| Ok((*index, from_plain(value)?)));
    Ok((outputs.iter().map(from_plain).collect::<PyResult<_>>()?, inner.collect::<PyResult<_>>()?))
}

/// Calls Python for a verification. An exception such as `KeyboardInterrupt` is no fault of the
/// module's, and is kept for the caller.
fn call<T>(
    kept: &RefCell<Option<PyErr>>,
    work: impl FnOnce(Python) -> PyResult<T>,
) -> Result<T, Failure> {
    Python::attach(|py| {
        work(py).map_err(|error| match error.is_instance_of::<PyException>(py) {
            true => Failure::Wrong(format!("the module raises {error}")),
            false => {
                kept.replace(Some(error));
                Failure::Untried("it was interrupted".to_owned())
            }
        })
    })
}

/// The source, the weights, each step's text, results and depth, the lowered model, and the report.
type Compiled<'py> =
    (String, Bound<'py, PyDict>, Vec<(String, Vec<String>, usize)>, Model, Findings);

/// `start` takes a source and its weights, and gives a function that runs that module.
#[pyfunction]
pub(crate) fn compile_module<'py>(
    py: Python<'py>,
    model: &Model,
    options: Options,
    shows_steps: bool,
    start: Py<PyAny>,
) -> PyResult<Compiled<'py>> {
    let options = options.read(py, Some(model))?;
    let trace = if shows_steps { Trace::Steps } else { Trace::Nothing };
    let (mut listing, lowered, report) = detached(py, || {
        let kept = RefCell::new(None);
        let host = |listing: &Listing| {
            let module =
                call(&kept, |py| start.call1(py, (&listing.source, weights(py, listing)?)))?;
            let kept = &kept;
            Ok(Box::new(move |feed: &Feed| call(kept, |py| run(module.bind(py), feed))) as Module)
        };
        let outcome = embedding::compile_hosted(&model.0, trace, &options, &host);
        if let Some(interruption) = kept.take() {
            return Ok(Err(interruption));
        }
        let (listing, lowered, done) = outcome?;
        Ok(Ok((listing, Model(lowered), findings(&done, text::compiled(&done)))))
    })??;
    let steps = listing.steps.drain(..).map(|it| (it.text, it.results, it.depth)).collect();
    let weights = weights(py, &listing)?;
    Ok((listing.source, weights, steps, lowered, report))
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(crate) struct Reading {
    input_names: Vec<String>,
    output_names: Vec<String>,
    axis_names: Vec<(String, usize, String)>,
    assume_no_nan: bool,
}

/// Each sample has inputs in order, and the outputs that PyTorch computes from them.
#[pyfunction]
pub(crate) fn import_program(
    py: Python,
    archive: PathBuf,
    output: Option<PathBuf>,
    asked: Reading,
    samples: Vec<(Plains, Plains)>,
    options: Options,
) -> PyResult<(Model, Findings)> {
    let (mut options, mut reading) = (options.read(py, None)?, SourceOptions::default());
    (reading.input_names, reading.output_names) = (asked.input_names, asked.output_names);
    (reading.axis_names, reading.assume_no_nan) = (asked.axis_names, asked.assume_no_nan);
    embedding::tie_axes_of_one_name(&mut reading);
    let read =
        |values: &[Bound<PyAny>]| values.iter().map(from_plain).collect::<PyResult<Vec<_>>>();
    let samples = samples.iter().map(|(inputs, outputs)| Ok((read(inputs)?, read(outputs)?)));
    let samples = samples.collect::<PyResult<Vec<_>>>()?;
    detached(py, || {
        let source = Source::read(archive, &reading, &options)?;
        let sample = |(inputs, outputs): &(Vec<Datum>, Vec<Datum>)| Sample {
            inputs: source.inputs().into_iter().map(|it| it.name).zip(inputs.clone()).collect(),
            // Without names they go by position, and one too many is noticed.
            expected: outputs.iter().map(|datum| (String::new(), datum.clone())).collect(),
        };
        embedding::expect_samples(&mut options, samples.iter().map(sample).collect());
        let (result, mut report) = onnxsmith::import(&source, &options)?;
        embedding::ask_now();
        let output = output.as_deref();
        output.map(|path| embedding::deliver(&result, path, &options, &mut report)).transpose()?;
        Ok((Model(result), findings(&report, text::imported(&report, output))))
    })
}
