//! `diff`, with a model or with a device's tensors.

use std::path::PathBuf;

use onnxsmith::{DiffOptions, Tensor};
use onnxsmith_cli::{read_dump, text};
use pyo3::prelude::*;

use crate::data;
use crate::model::Model;
use crate::options::shapes;
use crate::work::{Findings, detached, exception, findings};

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(crate) struct Comparing<'py> {
    inputs: Option<Bound<'py, PyAny>>,
    input_shapes: Vec<String>,
    tolerance: Option<f64>,
    channels_last: bool,
}

impl Comparing<'_> {
    fn read(self, py: Python, model: &Model) -> PyResult<DiffOptions> {
        let mut options = DiffOptions::default();
        if let Some(given) = &self.inputs {
            options.inputs = data::feed(model, given)?;
        }
        options.input_shapes = shapes(&self.input_shapes).map_err(|error| exception(py, error))?;
        (options.tolerance, options.channels_last) = (self.tolerance, self.channels_last);
        Ok(options)
    }
}

#[derive(FromPyObject)]
pub(crate) enum Dump<'py> {
    Stored(PathBuf),
    Given(Vec<(String, Bound<'py, PyAny>)>),
}

#[pyfunction]
pub(crate) fn diff(py: Python, a: &Model, b: &Model, asked: Comparing) -> PyResult<Findings> {
    let options = asked.read(py, a)?;
    detached(py, || {
        onnxsmith::diff(&a.0, &b.0, &options).map(|it| findings(&it, text::compared(&it)))
    })
}

#[pyfunction]
pub(crate) fn diff_dump(
    py: Python,
    model: &Model,
    dump: Dump,
    asked: Comparing,
) -> PyResult<Findings> {
    let options = asked.read(py, model)?;
    let tensors: Vec<(String, Tensor)> = match dump {
        Dump::Stored(path) => detached(py, || read_dump(&path))?,
        Dump::Given(arrays) => {
            let read = |(name, plain)| Ok((name, data::tensor_of(&plain)?));
            arrays.into_iter().map(read).collect::<PyResult<_>>()?
        }
    };
    detached(py, || {
        let diff = onnxsmith::diff_dump(&model.0, &tensors, &options)?;
        Ok(findings(&diff, text::compared_with_dump(&diff)))
    })
}
