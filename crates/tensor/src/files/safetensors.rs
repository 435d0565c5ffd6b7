//! Reads and writes the `.safetensors` format.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::io::{self, Write};
use std::path::Path;

use bytes::Bytes;
use safetensors::tensor::{Metadata, TensorInfo};
use safetensors::{Dtype, SafeTensors};

use super::{AtomicFile, FileError, describe_io};
use crate::{DType, Tensor};

const RESERVED: &str = "__metadata__";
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

/// A failure leaves an existing file as it was.
pub fn write_safetensors(path: &Path, tensors: &[(String, Tensor)]) -> Result<(), FileError> {
    let write = |pieces: Vec<Bytes>| -> io::Result<()> {
        let mut file = AtomicFile::create(path)?;
        pieces.iter().try_for_each(|piece| file.write_all(piece))?;
        file.commit()
    };
    let written = encode_safetensors(tensors).and_then(|it| write(it).map_err(describe_io));
    written.map_err(|cause| FileError::new("write", path, cause))
}

/// The contents of a file with these tensors, in pieces that share their elements.
pub fn encode_safetensors(tensors: &[(String, Tensor)]) -> Result<Vec<Bytes>, String> {
    let typed = tensors.iter().map(|(name, tensor)| {
        let found = TYPES.iter().find(|it| it.1 == tensor.dtype());
        let lacks = || format!("safetensors has no type for {}", tensor.dtype());
        Ok((found.ok_or_else(lacks)?.0, name, tensor))
    });
    let mut typed = typed.collect::<Result<Vec<_>, String>>()?;
    let mut names = HashSet::from([RESERVED]);
    if let Some((name, _)) = tensors.iter().find(|(name, _)| !names.insert(name)) {
        return Err(format!("the name {name:?} is taken"));
    }
    // With the widest first, each tensor is aligned.
    typed.sort_by_key(|&(dtype, name, _)| (Reverse(dtype.bitsize()), name));
    let (mut entries, mut pieces, mut end) = (Vec::new(), Vec::new(), 0);
    for (dtype, name, tensor) in typed {
        let (bytes, shape) = (tensor.shared_bytes(), tensor.shape().to_vec());
        let data_offsets = (end, end + bytes.len());
        entries.push((name.clone(), TensorInfo { dtype, shape, data_offsets }));
        end = data_offsets.1;
        pieces.push(bytes);
    }
    let metadata = Metadata::new(None, entries).map_err(|error| error.to_string())?;
    let mut header = serde_json::to_vec(&metadata).map_err(|error| error.to_string())?;
    header.resize(header.len().next_multiple_of(8), b' ');
    pieces.insert(0, [&(header.len() as u64).to_le_bytes(), &header[..]].concat().into());
    Ok(pieces)
}
