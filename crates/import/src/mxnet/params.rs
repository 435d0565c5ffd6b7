//! The `.params` files of `mx.model.save_checkpoint` and `HybridBlock.export`.

use std::collections::HashMap;

use bytes::{Buf, Bytes};
use onnxsmith_tensor::{DType, Tensor, element_count};

const LIST: u64 = 0x112;
/// Arrays start with one of these. Before MXNet 0.11 they started with their rank.
const WITH_LONG_SIZES: u32 = 0xF993_FAC8;
const WITH_STORAGE_TYPE: u32 = 0xF993_FAC9;
const WITH_SCALARS: u32 = 0xF993_FACA;
const MOST_AXES: u32 = 32;

pub(super) fn is_params(file: &[u8]) -> bool {
    file.starts_with(&LIST.to_le_bytes())
}

fn truncated(_: impl Sized) -> String {
    "it is truncated".to_owned()
}

/// The arrays by name, without `arg:` and `aux:`.
pub(super) fn decode(mut file: Bytes) -> Result<HashMap<String, Tensor>, String> {
    if !is_params(&file) {
        let wanted = "an MXNet .params file";
        return Err(
            onnxsmith_graph::mistaken_file(&file, wanted).unwrap_or(format!("it is not {wanted}"))
        );
    }
    take(&mut file, 16)?;
    let count = file.try_get_u64_le().map_err(truncated)?;
    let arrays = (0..count).map(|_| array(&mut file)).collect::<Result<Vec<_>, _>>()?;
    if file.try_get_u64_le().map_err(truncated)? != count {
        return Err("its arrays have no names".to_owned());
    }
    let mut named = HashMap::new();
    for array in arrays {
        let length = file.try_get_u64_le().map_err(truncated)?;
        let name = String::from_utf8_lossy(&take(&mut file, length)?).into_owned();
        let bare = name.strip_prefix("arg:").or(name.strip_prefix("aux:")).unwrap_or(&name);
        named.extend(array.map(|array| (bare.to_owned(), array)));
    }
    Ok(named)
}

pub(super) fn dtype_of_code(code: u32) -> Option<DType> {
    use DType::*;
    [F32, F64, F16, U8, I32, I8, I64, Bool].get(code as usize).copied()
}

fn take(file: &mut Bytes, count: u64) -> Result<Bytes, String> {
    if count > file.len() as u64 { Err(truncated(())) } else { Ok(file.split_to(count as usize)) }
}

/// `None` for an array that was never given a shape.
fn array(file: &mut Bytes) -> Result<Option<Tensor>, String> {
    let word = |file: &mut Bytes| file.try_get_u32_le().map_err(truncated);
    let first = word(file)?;
    if [WITH_STORAGE_TYPE, WITH_SCALARS].contains(&first) && word(file)? != 0 {
        return Err("it holds a sparse array".to_owned());
    }
    let is_marked = (WITH_LONG_SIZES..=WITH_SCALARS).contains(&first);
    let rank = if is_marked { word(file)? } else { first };
    if rank == if first == WITH_SCALARS { u32::MAX } else { 0 } {
        return Ok(None);
    }
    if rank > MOST_AXES {
        return Err(format!("it is damaged: an array has {rank} axes"));
    }
    let size = |_| {
        file.try_get_uint_le(if is_marked { 8 } else { 4 }).map(|it| it as usize).map_err(truncated)
    };
    let shape = (0..rank).map(size).collect::<Result<Vec<_>, _>>()?;
    let _device = take(file, 8)?;
    let code = word(file)?;
    let dtype = dtype_of_code(code).ok_or(format!("an array has the unknown type {code}"))?;
    let length =
        element_count(&shape).and_then(|count| dtype.byte_len(count)).ok_or(truncated(()))?;
    Tensor::from_bytes(dtype, &shape, take(file, length as u64)?)
        .map(Some)
        .map_err(|error| error.to_string())
}
