//! Numbers, lists and element types as Python text.

use std::fmt::Display;

use onnxsmith_ops::{Result, fault};
use onnxsmith_tensor::{DType, Tensor};

pub(super) fn torch_type(dtype: DType) -> Result<&'static str> {
    Ok(match dtype {
        DType::Bool => "torch.bool",
        DType::U8 => "torch.uint8",
        DType::U16 => "torch.uint16",
        DType::U32 => "torch.uint32",
        DType::U64 => "torch.uint64",
        DType::I8 => "torch.int8",
        DType::I16 => "torch.int16",
        DType::I32 => "torch.int32",
        DType::I64 => "torch.int64",
        DType::F16 => "torch.float16",
        DType::BF16 => "torch.bfloat16",
        DType::F32 => "torch.float32",
        DType::F64 => "torch.float64",
        _ => return Err(fault!(Unsupported, "PyTorch does not compute with {dtype}")),
    })
}

/// The argument that makes a new tensor one of this type, after a comma.
pub(super) fn typed(dtype: DType) -> Result<String> {
    Ok(if dtype == DType::F32 { String::new() } else { format!(", dtype={}", torch_type(dtype)?) })
}

/// The method call that converts to this type.
pub(super) fn conversion(dtype: DType) -> Result<String> {
    Ok(match dtype {
        DType::Bool => ".bool()".to_owned(),
        DType::I32 => ".int()".to_owned(),
        DType::I64 => ".long()".to_owned(),
        DType::F32 => ".float()".to_owned(),
        DType::F64 => ".double()".to_owned(),
        _ => format!(".to({})", torch_type(dtype)?),
    })
}

pub(super) fn flag(holds: bool) -> &'static str {
    if holds { "True" } else { "False" }
}

fn double(number: f64) -> String {
    match number {
        f64::INFINITY => "math.inf".to_owned(),
        f64::NEG_INFINITY => "-math.inf".to_owned(),
        _ if number.is_nan() => "math.nan".to_owned(),
        _ => format!("{number:?}"),
    }
}

/// The fewest digits that give this number in single precision.
pub(super) fn real(number: f32) -> String {
    match number {
        // Their fewest digits lie beyond them, which PyTorch refuses.
        f32::MAX => "torch.finfo(torch.float32).max".to_owned(),
        f32::MIN => "torch.finfo(torch.float32).min".to_owned(),
        _ if number.is_finite() => format!("{number:?}"),
        _ => double(number.into()),
    }
}

pub(super) fn elements(tensor: &Tensor) -> Result<Vec<String>> {
    Ok(match tensor.dtype() {
        DType::Bool => tensor.to_vec()?.into_iter().map(|it| flag(it).to_owned()).collect(),
        DType::F64 => tensor.to_vec()?.into_iter().map(double).collect(),
        DType::U64 => tensor.to_vec::<u64>()?.iter().map(u64::to_string).collect(),
        dtype if dtype.is_float() => tensor.to_vec()?.into_iter().map(real).collect(),
        _ => tensor.to_vec::<i64>()?.iter().map(i64::to_string).collect(),
    })
}

pub(super) fn joined(items: impl IntoIterator<Item = impl Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

pub(super) fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    format!("[{}]", joined(items))
}

pub(super) fn tuple(items: &[impl Display]) -> String {
    format!("({}{})", joined(items), if items.len() == 1 { "," } else { "" })
}

/// One number if it is the same for every axis, and else a tuple.
pub(super) fn per_axis(numbers: &[i64]) -> String {
    match numbers {
        [first, others @ ..] if others.iter().all(|other| other == first) => first.to_string(),
        _ => tuple(numbers),
    }
}

/// A keyword argument after a comma, unless it has its default.
pub(super) fn unless(default: &str, name: &str, value: impl Display) -> String {
    let value = value.to_string();
    if value == default { String::new() } else { format!(", {name}={value}") }
}
