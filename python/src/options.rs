//! The options that the jobs share, from the dataclass in `_options.py`.

use std::path::PathBuf;

use onnxsmith::{DType, Error, InputShape, Verify};
use pyo3::prelude::*;

use crate::data;
use crate::model::Model;
use crate::work::detached;

#[derive(FromPyObject)]
pub(crate) struct Options {
    target: Option<String>,
    opset: Option<i64>,
    assume_opset: Option<i64>,
    input_shapes: Vec<String>,
    dtype: Option<String>,
    convert_io: bool,
    simplify: bool,
    ignore: Vec<String>,
    define: Vec<PathBuf>,
    verify: bool,
    strict: bool,
    inputs: Option<Py<PyAny>>,
}

pub(crate) fn shapes(texts: &[String]) -> Result<Vec<InputShape>, Error> {
    texts.iter().map(|text| text.parse()).collect()
}

impl Options {
    /// The inputs are for `model`, and need it.
    pub(crate) fn read(self, py: Python, model: Option<&Model>) -> PyResult<onnxsmith::Options> {
        let mut options = onnxsmith::Options::default();
        if let Some((given, model)) = self.inputs.as_ref().zip(model) {
            options.inputs = data::feed(model, given.bind(py))?;
        }
        (options.opset, options.assume_opset) = (self.opset, self.assume_opset);
        (options.convert_io, options.simplify) = (self.convert_io, self.simplify);
        options.dtype = self.dtype.as_deref().and_then(DType::from_name);
        options.ignore = self.ignore;
        options.verify = match (self.verify, self.strict) {
            (false, _) => Verify::Skip,
            (_, true) => Verify::Require,
            _ => Verify::Try,
        };
        detached(py, || {
            options.target = self.target.as_deref().map(str::parse).transpose()?;
            options.input_shapes = shapes(&self.input_shapes)?;
            self.define.iter().try_for_each(|path| options.definitions.add_file(path))?;
            Ok(options)
        })
    }
}
