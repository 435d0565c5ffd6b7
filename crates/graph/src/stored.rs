//! A tensor as a model stores it.

use std::fmt;
use std::sync::{Arc, OnceLock};

use onnxsmith_tensor::{DType, Tensor};

use crate::Extra;
use crate::files::external::WeightFiles;
use crate::proto::schema::tensor;
use crate::proto::{elements, sparse};

/// An initializer's or an attribute's tensor. Clones share its data.
#[derive(Clone)]
pub struct StoredTensor(Arc<Stored>);

struct Stored {
    source: Source,
    /// Decoded on first use.
    contents: OnceLock<Result<Tensor, String>>,
}

/// Where a tensor came from. One from a file keeps its whole message, to be written the same way.
pub(crate) enum Source {
    New(Tensor),
    Dense(Extra, Arc<WeightFiles>),
    Sparse(Extra, Arc<WeightFiles>),
}

impl StoredTensor {
    pub fn new(tensor: Tensor) -> StoredTensor {
        Self::from_source(Source::New(tensor))
    }

    pub(crate) fn from_source(source: Source) -> StoredTensor {
        StoredTensor(Arc::new(Stored { source, contents: OnceLock::new() }))
    }

    pub(crate) fn source(&self) -> &Source {
        &self.0.source
    }

    /// The tensor, or why its data cannot be had. Data that is stored as plain bytes is not read.
    pub fn tensor(&self) -> Result<&Tensor, &str> {
        let contents = self.0.contents.get_or_init(|| match self.source() {
            Source::New(tensor) => Ok(tensor.clone()),
            Source::Dense(fields, files) => elements::decode(fields, files),
            Source::Sparse(fields, files) => sparse::densify(fields, files),
        });
        contents.as_ref().map_err(String::as_str)
    }

    /// The element type and the shape that a file states, even if the data cannot be had.
    pub fn stated_form(&self) -> Option<(DType, Vec<usize>)> {
        let Source::Dense(fields, _) = self.source() else { return None };
        let dtype = DType::from_code(fields.int(tensor::DATA_TYPE)?)?;
        Some((dtype, elements::shape(fields, tensor::DIMS).ok()?))
    }

    /// Whether the model's file keeps the data in another file.
    pub fn is_external(&self) -> bool {
        match self.source() {
            Source::New(_) => false,
            Source::Dense(fields, _) => elements::is_external(fields),
            Source::Sparse(fields, _) => sparse::is_external(fields),
        }
    }
}

/// Equality of contents, however they are stored. A tensor without any equals only its clones.
impl PartialEq for StoredTensor {
    fn eq(&self, other: &StoredTensor) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.tensor().is_ok() && self.tensor() == other.tensor()
    }
}

impl fmt::Debug for StoredTensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("StoredTensor").field(&self.tensor()).finish()
    }
}
