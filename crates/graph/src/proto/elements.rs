//! The elements of a `TensorProto`, in whichever field or file it keeps them.

use onnxsmith_tensor::{DType, Tensor, TensorError, element_count};

use super::schema::{EXTERNAL, tensor};
use crate::Extra;
use crate::files::external::WeightFiles;

pub(crate) const SEGMENTED: &str = "tensors that are stored in segments are not supported";

pub(crate) fn is_external(fields: &Extra) -> bool {
    fields.int(tensor::DATA_LOCATION) == Some(EXTERNAL)
}

/// The field that holds elements of a type when `raw_data` does not.
pub(crate) fn typed_field(dtype: DType) -> u32 {
    match dtype {
        DType::F32 | DType::Complex64 => tensor::FLOAT_DATA,
        DType::F64 | DType::Complex128 => tensor::DOUBLE_DATA,
        DType::I64 => tensor::INT64_DATA,
        DType::U32 | DType::U64 => tensor::UINT64_DATA,
        DType::String => tensor::STRING_DATA,
        _ => tensor::INT32_DATA,
    }
}

/// The bits that one entry of an integer field gives. Types of 2 and 4 bits come as whole bytes.
pub(crate) fn entry_bits(dtype: DType) -> usize {
    dtype.bits().filter(|&bits| bits > 4).unwrap_or(8)
}

pub(crate) fn shape(fields: &Extra, number: u32) -> Result<Vec<usize>, String> {
    let dims = fields.ints(number).map_err(|error| format!("its shape is damaged: {error}"))?;
    let shape = dims.iter().map(|&size| usize::try_from(size)).collect::<Result<Vec<_>, _>>();
    shape.map_err(|_| format!("the shape {dims:?} has a negative size"))
}

pub(crate) fn decode(fields: &Extra, files: &WeightFiles) -> Result<Tensor, String> {
    let dtype = match fields.int(tensor::DATA_TYPE) {
        None | Some(0) => return Err("it has no element type".into()),
        Some(code) => DType::from_code(code).ok_or(format!("element type {code} is unknown"))?,
    };
    if fields.has(tensor::SEGMENT) {
        return Err(SEGMENTED.into());
    }
    let shape = shape(fields, tensor::DIMS)?;
    let too_large = || TensorError::TooLarge(shape.clone()).to_string();
    let count = element_count(&shape).ok_or_else(too_large)?;
    let mismatch = |place: &str, error| format!("{place} does not match its shape: {error}");
    if dtype == DType::String {
        if is_external(fields) {
            return Err("strings cannot be stored as external data".into());
        }
        let strings = fields.list(tensor::STRING_DATA).map(|text| text.to_vec()).collect();
        return Tensor::new(&shape, strings).map_err(|error| mismatch("its data", error));
    }
    let length = dtype.byte_len(count).ok_or_else(too_large)?;
    let field = typed_field(dtype);
    let raw = fields.bytes(tensor::RAW_DATA).filter(|raw| !raw.is_empty());
    let (place, bytes) = match raw {
        _ if is_external(fields) => ("its external data", files.data(fields, length)?),
        Some(raw) => ("its raw_data", raw.clone()),
        None if matches!(field, tensor::FLOAT_DATA | tensor::DOUBLE_DATA) => {
            ("its data", fields.floats(field))
        }
        None => ("its data", pack_integers(fields, dtype)?.into()),
    };
    Tensor::from_bytes(dtype, &shape, bytes).map_err(|error| mismatch(place, error))
}

fn pack_integers(fields: &Extra, dtype: DType) -> Result<Vec<u8>, String> {
    let bits = entry_bits(dtype);
    let (mut bytes, mut pending, mut filled) = (Vec::new(), 0u128, 0);
    let pack = |value: i64| {
        let value = if dtype == DType::Bool { (value != 0).into() } else { value };
        pending |= (value as u128 & ((1 << bits) - 1)) << filled;
        filled += bits;
        while filled >= 8 {
            bytes.push(pending as u8);
            (pending, filled) = (pending >> 8, filled - 8);
        }
    };
    let packed = fields.each_int(typed_field(dtype), pack);
    packed.map_err(|error| format!("its data is damaged: {error}"))?;
    bytes.extend((filled > 0).then_some(pending as u8));
    Ok(bytes)
}
