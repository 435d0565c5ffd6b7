//! Reads `.safetensors` files.

use std::path::Path;

use onnxsmith::{DType, Tensor};
use onnxsmith_tensor::files::describe_io;
use safetensors::{Dtype, SafeTensors};

/// The tensors of a file, sorted by name.
pub(crate) fn read_safetensors(path: &Path) -> Result<Vec<(String, Tensor)>, String> {
    let read = || {
        let bytes = std::fs::read(path).map_err(describe_io)?;
        let file = SafeTensors::deserialize(&bytes)
            .map_err(|error| format!("it is not a safetensors file: {error}"))?;
        let mut views = file.tensors();
        views.sort_by(|(a, _), (b, _)| a.cmp(b));
        let tensors = views.into_iter().map(|(name, view)| {
            let dtype = element_type(view.dtype()).ok_or_else(|| {
                format!("{name:?} has the type {:?}, which is not supported", view.dtype())
            })?;
            let tensor = Tensor::from_bytes(dtype, view.shape(), view.data().to_vec());
            Ok((name.clone(), tensor.map_err(|error| format!("{name:?}: {error}"))?))
        });
        tensors.collect::<Result<_, String>>()
    };
    read().map_err(|cause| format!("cannot read {}: {cause}", path.display()))
}

fn element_type(dtype: Dtype) -> Option<DType> {
    Some(match dtype {
        Dtype::BOOL => DType::Bool,
        Dtype::U8 => DType::U8,
        Dtype::I8 => DType::I8,
        Dtype::U16 => DType::U16,
        Dtype::I16 => DType::I16,
        Dtype::U32 => DType::U32,
        Dtype::I32 => DType::I32,
        Dtype::U64 => DType::U64,
        Dtype::I64 => DType::I64,
        Dtype::F16 => DType::F16,
        Dtype::BF16 => DType::BF16,
        Dtype::F32 => DType::F32,
        Dtype::F64 => DType::F64,
        Dtype::C64 => DType::Complex64,
        Dtype::F8_E4M3 => DType::F8E4M3Fn,
        Dtype::F8_E5M2 => DType::F8E5M2,
        Dtype::F8_E8M0 => DType::F8E8M0,
        _ => return None,
    })
}
