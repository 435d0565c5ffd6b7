//! Element types, numbers and conversions, as C spells them.

use onnxsmith_tensor::{DType, Tensor};

/// Floats of 16 bits are only stored and converted.
pub(super) fn c_type(dtype: DType) -> Option<&'static str> {
    Some(match dtype {
        DType::F32 => "float",
        DType::F64 => "double",
        DType::Bool => "bool",
        DType::I8 => "int8_t",
        DType::I16 => "int16_t",
        DType::I32 => "int32_t",
        DType::I64 => "int64_t",
        DType::U8 => "uint8_t",
        DType::U16 | DType::F16 | DType::BF16 => "uint16_t",
        DType::U32 => "uint32_t",
        DType::U64 => "uint64_t",
        _ => return None,
    })
}

pub(super) fn type_of(dtype: DType) -> &'static str {
    c_type(dtype).expect("types are checked before a node is printed")
}

pub(super) fn size_of(dtype: DType) -> usize {
    dtype.byte_len(1).unwrap_or(1)
}

pub(super) fn is_half(dtype: DType) -> bool {
    matches!(dtype, DType::F16 | DType::BF16)
}

pub(super) fn is_signed(dtype: DType) -> bool {
    dtype.integer_range().is_some_and(|(lowest, _)| lowest < 0)
}

/// The type in which integer arithmetic wraps and is never undefined.
pub(super) fn wrapping_type(dtype: DType) -> &'static str {
    if size_of(dtype) == 8 { "uint64_t" } else { "uint32_t" }
}

/// The name of a function of libm for this type.
pub(super) fn libm(name: &str, dtype: DType) -> String {
    format!("{name}{}", if dtype == DType::F32 { "f" } else { "" })
}

pub(super) fn real(value: impl Into<f64>, dtype: DType) -> String {
    let value = value.into();
    match if dtype == DType::F32 { f64::from(value as f32) } else { value } {
        value if value.is_nan() => "NAN".to_owned(),
        f64::INFINITY => "INFINITY".to_owned(),
        f64::NEG_INFINITY => "-INFINITY".to_owned(),
        value if dtype == DType::F32 => format!("{:?}f", value as f32),
        value => format!("{value:?}"),
    }
}

pub(super) fn float(value: f32) -> String {
    real(value, DType::F32)
}

pub(super) fn integer(value: i128) -> String {
    match i64::try_from(value) {
        Ok(i64::MIN) => "INT64_MIN".to_owned(),
        Ok(value) => value.to_string(),
        Err(_) => format!("{value}u"),
    }
}

/// The least and the greatest value of a type.
pub(super) fn extremes(dtype: DType) -> [String; 2] {
    match dtype.is_float() {
        true => [f64::NEG_INFINITY, f64::INFINITY].map(|it| real(it, dtype)),
        false => <[i128; 2]>::from(dtype.integer_range().unwrap_or((0, 1))).map(integer),
    }
}

/// One element of a constant, as it is stored.
pub(super) fn element(tensor: &Tensor, index: usize) -> String {
    let (dtype, size, mut bytes) = (tensor.dtype(), size_of(tensor.dtype()), [0; 8]);
    bytes[..size].copy_from_slice(&tensor.bytes().unwrap_or_default()[index * size..][..size]);
    let (bits, unused) = (u64::from_le_bytes(bytes), 64 - 8 * size);
    match dtype {
        DType::F32 => float(f32::from_bits(bits as u32)),
        DType::F64 => real(f64::from_bits(bits), dtype),
        DType::Bool => (bits != 0).to_string(),
        _ if is_signed(dtype) => integer(((bits << unused) as i64 >> unused).into()),
        _ => integer(bits.into()),
    }
}

/// Converts a variable. Floats saturate in an integer type, and NaN gives 0.
pub(super) fn cast(x: &str, from: DType, to: DType) -> String {
    match (from, to) {
        _ if from == to => x.to_owned(),
        (DType::F16, _) => cast(&format!("ox_from_half({x}, 10)"), DType::F64, to),
        (DType::BF16, _) => cast(&format!("ox_from_half({x}, 7)"), DType::F64, to),
        (_, DType::F16) => format!("ox_to_half((double){x}, 10)"),
        (_, DType::BF16) => format!("ox_to_half((double){x}, 7)"),
        (_, DType::Bool) => format!("{x} != 0"),
        (_, DType::U64) if from.is_float() => format!("ox_to_unsigned((double){x})"),
        _ if from.is_float() && to.is_integer() => {
            let [lowest, highest] = extremes(to);
            format!("({})ox_to_integer((double){x}, {lowest}, {highest})", type_of(to))
        }
        _ => format!("({}){x}", type_of(to)),
    }
}

/// A name from the model, made harmless for a comment or a string.
pub(super) fn harmless(name: &str) -> String {
    let keep = |c: char| if c.is_ascii_alphanumeric() || " ./:-".contains(c) { c } else { '_' };
    name.chars().take(120).map(keep).collect()
}

pub(super) fn list<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// The words of some code that could be identifiers.
pub(super) fn words(code: &str) -> impl Iterator<Item = &str> {
    code.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}
