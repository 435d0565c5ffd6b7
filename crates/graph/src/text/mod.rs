//! ONNX's textual syntax.

mod literal;
pub(crate) mod parse;
mod parse_attribute;
mod parse_value;
pub(crate) mod print;
mod quote;
mod scanner;

use onnxsmith_tensor::DType;

pub use quote::{Quote, quote_node};
pub use scanner::ParseError;

use crate::files::external::WeightFiles;
use crate::{Model, WriteError};

impl Model {
    /// Reads a model in ONNX's textual syntax.
    pub fn parse(text: &str) -> Result<Model, ParseError> {
        parse::model(text, WeightFiles::default())
    }

    /// The model in ONNX's textual syntax. Fails if that cannot express what the model computes.
    pub fn to_text(&self) -> Result<String, WriteError> {
        print::model(self).map_err(|cause| WriteError { path: None, cause })
    }
}

fn starts_type(word: &str) -> bool {
    matches!(word, "undefined" | "seq" | "map" | "optional" | "sparse_tensor" | "opaque")
        || DType::from_name(word).is_some()
}

fn is_float_word(word: &str) -> bool {
    ["inf", "infinity", "nan"].iter().any(|known| word.eq_ignore_ascii_case(known))
}
