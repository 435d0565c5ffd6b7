//! The parameters, buffers and constants of an archive.

use std::collections::HashMap;

use bytes::Bytes;
use onnxsmith_ambient::limits::{TENSOR_BYTES, incidental_tensor_bytes};
use onnxsmith_graph::release_mapped;
use onnxsmith_tensor::{DType, Tensor, element_count};

use super::archive::Archive;
use super::pickle;
use super::schema::{Payload, Payloads};
use crate::aten::Layout;

/// A view of a storage, which other weights may share.
#[derive(Clone)]
pub(super) struct Strided {
    pub(super) dtype: DType,
    pub(super) storage: Bytes,
    pub(super) layout: Layout,
}

impl Strided {
    /// The elements in row-major order. Those that lie so are not copied.
    pub(super) fn tensor(&self) -> Result<Tensor, String> {
        let Layout { sizes, strides, offset } = &self.layout;
        let unsigned = |numbers: &[i64]| {
            numbers.iter().map(|&it| usize::try_from(it).ok()).collect::<Option<Vec<_>>>()
        };
        let (Some(shape), Some(strides), Ok(offset)) =
            (unsigned(sizes), unsigned(strides), usize::try_from(*offset))
        else {
            return Err("it has a negative size, stride or offset".to_owned());
        };
        let width = self.dtype.byte_len(1).unwrap_or(1);
        let length = element_count(&shape).and_then(|count| count.checked_mul(width));
        let length = length.filter(|_| shape.len() == strides.len());
        let length =
            length.ok_or_else(|| format!("its shape {sizes:?} does not fit its storage"))?;
        // A view with strides of 0 may be much larger than its storage.
        let most = incidental_tensor_bytes();
        if length > self.storage.len().max(most) {
            return Err(format!("its shape {sizes:?} passes {}", TENSOR_BYTES.at(most)));
        }
        let reach = |last: usize, (size, stride): (&usize, &usize)| {
            last.checked_add(size.saturating_sub(1).checked_mul(*stride)?)
        };
        let last = shape.iter().zip(&strides).try_fold(offset, reach);
        let bytes = match last.filter(|&last| last < self.storage.len() / width) {
            _ if length == 0 => Bytes::new(),
            None => {
                return Err(format!(
                    "it reaches past the {} bytes of its storage",
                    self.storage.len()
                ));
            }
            Some(_) if self.layout.is_contiguous() => {
                self.storage.slice(offset * width..offset * width + length)
            }
            Some(last) => {
                let reached = &self.storage[offset * width..(last + 1) * width];
                let bytes = gathered(reached, &shape, &strides, width);
                release_mapped(reached);
                bytes.into()
            }
        };
        Tensor::from_bytes(self.dtype, &shape, bytes).map_err(|error| error.to_string())
    }
}

/// Copies elements of so many bytes into row-major order. All must lie within the storage.
fn gathered(storage: &[u8], shape: &[usize], strides: &[usize], width: usize) -> Vec<u8> {
    let length = shape.iter().product::<usize>() * width;
    let (mut bytes, mut index, mut at) = (Vec::with_capacity(length), vec![0; shape.len()], 0);
    while bytes.len() < length {
        bytes.extend_from_slice(&storage[at * width..][..width]);
        for axis in (0..shape.len()).rev() {
            if index[axis] + 1 < shape[axis] {
                (index[axis], at) = (index[axis] + 1, at + strides[axis]);
                break;
            }
            (index[axis], at) = (0, at - index[axis] * strides[axis]);
        }
    }
    bytes
}

/// A weight that cannot be read is a fault only if the graph takes it.
pub(super) type Weights = HashMap<String, Result<Strided, String>>;

pub(super) fn read(archive: &Archive, model: &str) -> Result<Weights, String> {
    let mut weights = Weights::new();
    let mut storages = HashMap::new();
    for kind in ["weights", "constants"] {
        let list = format!("data/{kind}/{model}_{kind}_config.json");
        if archive.has(&list) {
            let payloads: Payloads = serde_json::from_slice(&archive.read(&list)?)
                .map_err(|error| format!("{list} is damaged: {error}"))?;
            for (name, payload) in payloads.config {
                let entry = format!("data/{kind}/{}", payload.path_name);
                let storage = storages.entry(entry).or_insert_with_key(|entry| archive.read(entry));
                weights.insert(
                    name,
                    storage.clone().and_then(|storage| of_payload(&payload, storage)),
                );
            }
        }
    }
    // Before PyTorch 2.9, all were in two pickles.
    let pickles = [format!("data/weights/{model}.pt"), format!("data/constants/{model}.pt")];
    let oldest = ["serialized_state_dict.pt", "serialized_constants.pt"];
    for entry in pickles.iter().map(String::as_str).chain(oldest).filter(|entry| archive.has(entry))
    {
        let file = archive.read(entry)?;
        if !file.is_empty() {
            let tensors = pickle::tensors(file).map_err(|cause| format!("{entry}: {cause}"))?;
            weights.extend(tensors.into_iter().map(|(name, tensor)| (name, Ok(tensor))));
        }
    }
    Ok(weights)
}

fn of_payload(payload: &Payload, storage: Bytes) -> Result<Strided, String> {
    if payload.use_pickle {
        return Ok(pickle::tensors(storage)?.pop().ok_or("its pickle holds no tensor")?.1);
    }
    let meta = payload.tensor_meta.as_ref().ok_or("it has no type and shape")?;
    let dtype = meta.dtype().ok_or("it is sparse, or has a type that ONNX lacks")?;
    Ok(Strided { dtype, storage, layout: meta.layout().ok_or("it has no fixed shape")? })
}
