//! Reads PyTorch's and MXNet's models as ONNX graphs.
//!
//! Every reader writes at one opset, and leaves other opsets and targets to the conversion.

mod aten;
mod define;
mod describe;
mod fallback;
mod findings;
mod mxnet;
mod pt2;
mod sheet;

use std::path::Path;

use onnxsmith_graph::{Model, ReadError};
use onnxsmith_rewrite::Diagnostic;
use onnxsmith_tensor::Tensor;

pub use define::Definitions;
pub use describe::{AtenOperator, Example, Overload, describe, similar_operators};
pub use fallback::replace_fallbacks;
pub use mxnet::{ShapeOf, read as read_mxnet};
pub use pt2::read as read_pt2;

/// A framework's model as ONNX.
pub struct Imported {
    /// It is incomplete if a diagnostic is an error.
    pub model: Model,
    pub diagnostics: Vec<Diagnostic>,
    /// The inputs with which it was traced, in order, if the file has them.
    pub sample: Option<Vec<Tensor>>,
}

#[derive(Debug)]
pub enum Failure {
    File(ReadError),
    /// An option does not fit the model.
    Usage(String),
}

fn unreadable(path: &Path, cause: impl ToString) -> Failure {
    Failure::File(ReadError { path: Some(path.to_owned()), cause: cause.to_string() })
}
