//! PyTorch's element types, and the type that an operation on several gives.

use onnxsmith_tensor::DType::{self, *};

use super::Value;

/// The numbering of `c10::ScalarType`.
pub(crate) fn of_c10_code(code: i64) -> Option<DType> {
    const FIRST: [DType; 8] = [U8, I8, I16, I32, I64, F16, F32, F64];
    match code {
        9 => Some(Complex64),
        10 => Some(Complex128),
        11 => Some(Bool),
        15 => Some(BF16),
        _ => FIRST.get(usize::try_from(code).ok()?).copied(),
    }
}

/// The type of each part of a complex number.
pub(crate) fn real_part(dtype: DType) -> DType {
    match dtype {
        Complex64 => F32,
        Complex128 => F64,
        real => real,
    }
}

pub(crate) fn is_complex(dtype: DType) -> bool {
    real_part(dtype) != dtype
}

fn category(dtype: DType) -> u8 {
    u8::from(dtype != Bool) + u8::from(dtype.is_float())
}

fn promote(a: DType, b: DType) -> DType {
    match (a, b) {
        (U8, I8) | (I8, U8) => I16,
        (F16, BF16) | (BF16, F16) => F32,
        _ => std::cmp::max_by_key(a, b, |&it| (category(it), it.bits())),
    }
}

/// Tensors with axes decide, then those without, then numbers. A later group has a say only if it
/// is of a higher category: boolean, integer, float.
pub(crate) fn common<'a, 'g: 'a>(
    values: impl IntoIterator<Item = &'a Value<'g>>,
    float: DType,
) -> DType {
    let mut groups = [None; 3];
    for value in values {
        let (group, dtype) = match value {
            Value::Tensor(term) | Value::Complex(term, _) => {
                (usize::from(term.rank() == 0), term.dtype())
            }
            Value::Number(term) if !term.is_float() => (2, term.dtype()),
            Value::Number(_) | Value::Float(_) => (2, float),
            Value::Int(_) => (2, I64),
            Value::Bool(_) => (2, Bool),
            _ => continue,
        };
        groups[group] = Some(groups[group].map_or(dtype, |other| promote(other, dtype)));
    }
    let higher = |first, later| if category(later) > category(first) { later } else { first };
    groups.into_iter().flatten().reduce(higher).unwrap_or(float)
}

/// The distance from 1 to the next float.
pub(crate) fn epsilon(dtype: DType) -> f64 {
    match dtype {
        F64 => f64::EPSILON,
        F16 => 2f64.powi(-10),
        BF16 => 2f64.powi(-7),
        _ => f32::EPSILON.into(),
    }
}

pub(crate) fn largest_float(dtype: DType) -> f64 {
    match dtype {
        F64 => f64::MAX,
        F16 => 65504.0,
        BF16 => onnxsmith_tensor::bf16::MAX.into(),
        _ => f32::MAX.into(),
    }
}
