//! The memory behind a view. Sharing it allocates nothing, as sharing a tensor would.

use std::sync::Arc;

use bytes::Bytes;
use onnxsmith_tensor::{DType, Tensor, element_count};

use crate::buffers::Buffer;

#[derive(Clone)]
pub(crate) enum Storage {
    /// An input, a constant, or a result of the interpreter.
    Tensor(Arc<Tensor>),
    Floats(Buffer),
    /// So many unsigned bytes, four to a value.
    Bytes(Buffer, usize),
}

impl Storage {
    pub(crate) fn dtype(&self) -> DType {
        match self {
            Storage::Tensor(tensor) => tensor.dtype(),
            Storage::Floats(_) => DType::F32,
            Storage::Bytes(..) => DType::U8,
        }
    }

    pub(crate) fn floats(&self) -> Option<&[f32]> {
        match self {
            Storage::Tensor(tensor) => tensor.as_slice().ok(),
            Storage::Floats(buffer) => Some(buffer),
            Storage::Bytes(..) => None,
        }
    }

    /// Strings have none.
    pub(crate) fn bytes(&self) -> Option<&[u8]> {
        match self {
            Storage::Tensor(tensor) => tensor.bytes(),
            Storage::Floats(buffer) => Some(bytemuck::cast_slice(buffer)),
            Storage::Bytes(buffer, len) => Some(&bytemuck::cast_slice(buffer)[..*len]),
        }
    }

    /// A tensor that shares the elements, if the shape holds them all.
    pub(crate) fn to_tensor(&self, shape: &[usize]) -> Option<Tensor> {
        match self {
            Storage::Tensor(tensor) => tensor.reshape(shape).ok(),
            Storage::Floats(buffer) if element_count(shape) != Some(buffer.len()) => None,
            _ => Tensor::from_bytes(self.dtype(), shape, Bytes::from_owner(self.clone())).ok(),
        }
    }
}

impl AsRef<[u8]> for Storage {
    fn as_ref(&self) -> &[u8] {
        self.bytes().unwrap_or_default()
    }
}
