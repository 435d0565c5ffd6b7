//! From a tensor to a `TensorProto`, and the layout of the weights file.

use std::collections::HashMap;

use bytes::Bytes;
use onnxsmith_tensor::{DType, Tensor, Text};

use super::message::Message;
use super::schema::{EXTERNAL, entry, sparse_tensor, tensor};
use crate::stored::Source;
use crate::{Extra, Rope, StoredTensor};

/// Smaller tensors stay in the model, where other tools' shape inference looks for them.
const LARGE: usize = 1024;
const PAGE: usize = 4096;
const CACHE_LINE: usize = 64;

/// The contents of the file that holds a model's external data.
#[derive(Default)]
pub(crate) struct Weights {
    pub(crate) data: Rope,
    location: String,
    /// Whether large tensors move here even if their file had them inline.
    takes_inline: bool,
    /// By address and length, so that tied weights are written once.
    offsets: HashMap<(usize, usize), u64>,
}

impl Weights {
    pub(crate) fn new(location: String, takes_inline: bool) -> Weights {
        Weights { location, takes_inline, ..Weights::default() }
    }

    fn takes(&self, stored: &StoredTensor) -> bool {
        let smallest = match stored.source() {
            _ if stored.is_external() => 1,
            Source::Dense(..) if !self.takes_inline => return false,
            _ => LARGE,
        };
        stored.tensor().is_ok_and(|tensor| tensor.bytes().is_some_and(|b| b.len() >= smallest))
    }

    /// Returns the offset.
    fn add(&mut self, bytes: &Bytes) -> u64 {
        *self.offsets.entry((bytes.as_ptr().addr(), bytes.len())).or_insert_with(|| {
            let alignment = if bytes.len() < PAGE { CACHE_LINE } else { PAGE };
            let offset = self.data.align(alignment);
            self.data.push(bytes);
            offset
        })
    }
}

/// An empty `name` keeps the one that the tensor has, if any.
pub(super) fn dense(
    stored: &StoredTensor,
    name: &str,
    weights: Option<&mut Weights>,
) -> Result<Rope, String> {
    let weights = weights.filter(|weights| weights.takes(stored));
    let Source::Dense(fields, _) = stored.source() else {
        return Ok(from_elements(Message::default(), stored.tensor()?, name, weights));
    };
    let mut message = Message::with(fields);
    if weights.is_none() && !stored.is_external() {
        message.name(tensor::NAME, name);
        return Ok(message.finish());
    }
    message.omit(&[tensor::DIMS, tensor::RAW_DATA, tensor::EXTERNAL_DATA, tensor::DATA_LOCATION]);
    message.omit(&[tensor::FLOAT_DATA, tensor::DOUBLE_DATA]);
    message.omit(&[tensor::INT32_DATA, tensor::INT64_DATA, tensor::UINT64_DATA]);
    Ok(from_elements(message, stored.tensor()?, name, weights))
}

pub(crate) fn from_elements(
    mut message: Message,
    contents: &Tensor,
    name: &str,
    weights: Option<&mut Weights>,
) -> Rope {
    contents.shape().iter().for_each(|&size| message.int(tensor::DIMS, size as i64));
    message.int(tensor::DATA_TYPE, contents.dtype().code().into());
    for text in contents.as_slice::<Text>().unwrap_or_default() {
        message.bytes(tensor::STRING_DATA, text);
    }
    message.name(tensor::NAME, name);
    let bytes = contents.shared_bytes();
    if let Some(weights) = weights {
        let (offset, length) = (weights.add(&bytes).to_string(), bytes.len().to_string());
        for (key, value) in
            [("location", &weights.location), ("offset", &offset), ("length", &length)]
        {
            let mut pair = Message::default();
            pair.string(entry::KEY, key);
            pair.string(entry::VALUE, value);
            message.message(tensor::EXTERNAL_DATA, pair.finish());
        }
        message.int(tensor::DATA_LOCATION, EXTERNAL);
    } else if contents.dtype() != DType::String {
        message.shared(tensor::RAW_DATA, &bytes);
    }
    message.finish()
}

/// The `SparseTensorProto` of a tensor that was read from one and has all its data in it.
pub(super) fn sparse(stored: &StoredTensor, name: &str) -> Option<Rope> {
    let Source::Sparse(fields, _) = stored.source() else { return None };
    if stored.is_external() {
        return None;
    }
    let values = Extra::open(fields.list(sparse_tensor::VALUES)).ok()?;
    let mut message = Message::with(fields);
    if values.string(tensor::NAME) != name {
        let mut renamed = Message::with(&values);
        renamed.string(tensor::NAME, name);
        message.message(sparse_tensor::VALUES, renamed.finish());
    }
    Some(message.finish())
}

/// The `SparseTensorProto` of an attribute, which unlike a weight cannot be made dense.
pub(super) fn sparse_attribute(
    stored: &StoredTensor,
    mut weights: Option<&mut Weights>,
) -> Result<Rope, String> {
    let Source::Sparse(fields, files) = stored.source() else {
        return Err("a dense tensor cannot be written as a sparse one".into());
    };
    let mut message = Message::with(fields);
    for number in [sparse_tensor::VALUES, sparse_tensor::INDICES] {
        let part = Extra::open(fields.list(number)).map_err(|error| error.to_string())?;
        let part = StoredTensor::from_source(Source::Dense(part, files.clone()));
        if part.is_external() {
            message.message(number, dense(&part, "", weights.as_deref_mut())?);
        }
    }
    Ok(message.finish())
}
