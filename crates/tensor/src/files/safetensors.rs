//! Reads and writes the `.safetensors` format.

use std::path::Path;

use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};

use super::{FileError, describe_io};
use crate::{DType, Tensor};

const TYPES: &[(Dtype, DType)] = &[
    (Dtype::BOOL, DType::Bool),
    (Dtype::U8, DType::U8),
    (Dtype::I8, DType::I8),
    (Dtype::U16, DType::U16),
    (Dtype::I16, DType::I16),
    (Dtype::U32, DType::U32),
    (Dtype::I32, DType::I32),
    (Dtype::U64, DType::U64),
    (Dtype::I64, DType::I64),
    (Dtype::F16, DType::F16),
    (Dtype::BF16, DType::BF16),
    (Dtype::F32, DType::F32),
    (Dtype::F64, DType::F64),
    (Dtype::C64, DType::Complex64),
    (Dtype::F8_E4M3, DType::F8E4M3Fn),
    (Dtype::F8_E5M2, DType::F8E5M2),
    (Dtype::F8_E8M0, DType::F8E8M0),
];

/// The tensors of a file, sorted by name.
pub fn read_safetensors(path: &Path) -> Result<Vec<(String, Tensor)>, FileError> {
    let read = || {
        let bytes = std::fs::read(path).map_err(describe_io)?;
        let file = SafeTensors::deserialize(&bytes)
            .map_err(|error| format!("it is not a safetensors file: {error}"))?;
        let mut views = file.tensors();
        views.sort_by(|(a, _), (b, _)| a.cmp(b));
        let tensors = views.into_iter().map(|(name, view)| {
            let &(_, dtype) = TYPES.iter().find(|it| it.0 == view.dtype()).ok_or_else(|| {
                format!("{name:?} has the type {:?}, which is not supported", view.dtype())
            })?;
            let tensor = Tensor::from_bytes(dtype, view.shape(), view.data().to_vec());
            Ok((name.clone(), tensor.map_err(|error| format!("{name:?}: {error}"))?))
        });
        tensors.collect::<Result<_, String>>()
    };
    read().map_err(|cause| FileError::new("read", path, cause))
}

/// The contents of a file with these tensors.
pub fn encode_safetensors(tensors: &[(String, Tensor)]) -> Result<Vec<u8>, String> {
    let views = tensors.iter().map(|(name, tensor)| {
        let dtype = TYPES.iter().find(|it| it.1 == tensor.dtype());
        let (&(dtype, _), bytes) = dtype
            .zip(tensor.bytes())
            .ok_or_else(|| format!("safetensors has no type for {}", tensor.dtype()))?;
        let view = TensorView::new(dtype, tensor.shape().to_vec(), bytes);
        Ok((name, view.map_err(|error| format!("{name:?}: {error}"))?))
    });
    let views = views.collect::<Result<Vec<_>, String>>()?;
    safetensors::serialize(views, None).map_err(|error| error.to_string())
}
