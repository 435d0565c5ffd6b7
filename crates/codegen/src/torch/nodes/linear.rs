//! Matrix products, and attention.

use super::prelude::*;

pub(super) fn matmul(_: &op::MatMul, job: &Job) -> Terms {
    job.give(format!("{} @ {}", job.tensor(0)?, job.tensor(1)?))
}

pub(super) fn matmul_integer(_: &op::MatMulInteger, job: &Job) -> Terms {
    let zeros = job.named("a_zero", 2)? + &job.named("b_zero", 3)?;
    job.give(format!("_matmul_integer({}, {}{zeros})", job.tensor(0)?, job.tensor(1)?))
}

pub(super) fn gemm(operator: &op::Gemm, job: &Job) -> Terms {
    let is_scaled = operator.alpha != 1.0 || operator.beta != 1.0;
    job.require(!is_scaled || job.dtype(0)?.is_float(), "that scales integers")?;
    job.require(
        [0, 1].iter().all(|&operand| job.fact(operand).rank().unwrap_or(2) == 2),
        "of other than matrices",
    )?;
    let side = |operand, is_transposed| -> Result<String> {
        Ok(job.tensor(operand)? + if is_transposed { ".T" } else { "" })
    };
    let (a, b) = (side(0, operator.transpose_a)?, side(1, operator.transpose_b)?);
    let factors =
        unless("1.0", "beta", real(operator.beta)) + &unless("1.0", "alpha", real(operator.alpha));
    job.give(match job.inputs.get(2) {
        Some(_) => format!("torch.addmm({}, {a}, {b}{factors})", job.tensor(2)?),
        None if operator.alpha == 1.0 => format!("{a} @ {b}"),
        None => format!("{a} @ {b} * {}", real(operator.alpha)),
    })
}

pub(super) fn einsum(operator: &op::Einsum, job: &Job) -> Terms {
    job.require(job.dtype(0)?.is_float() || job.dtype(0)? == DType::I64, "of narrow integers")?;
    let operands =
        job.inputs.iter().map(|value| job.script.tensor(value)).collect::<Result<Vec<_>>>()?;
    // The parser lets only letters, commas, dots and the arrow through.
    job.give(format!(
        "torch.einsum(\"{}\", {})",
        operator.equation.text.replace(' ', ""),
        joined(operands)
    ))
}

pub(super) fn determinant(_: &op::Det, job: &Job) -> Terms {
    job.require(job.dtype(0)?.bits() >= Some(32), "in half precision")?;
    job.give(format!("torch.linalg.det({})", job.tensor(0)?))
}

/// With a mask it stays spelled out: releases of PyTorch differ on a query that sees no key.
pub(super) fn attention(operator: &op::Attention, job: &Job) -> Terms {
    let is_plain = job.inputs.iter().count() == 3
        && operator.outputs == 1
        && operator.softcap == 0.0
        && operator.scale.is_none_or(|scale| scale > 0.0)
        && operator.left_window.or(operator.right_window).is_none()
        && operator.softmax_type.is_none();
    job.require(is_plain, "with a mask, a cache, a window or a softmax of its own")?;
    let (query, key) = (job.fact(0).dims()?, job.fact(1).dims()?);
    job.require(query.len() == 4 && query[1] == key[1], "whose heads are merged or shared")?;
    let dtype = job.dtype(0)?;
    job.require(job.dtype(2)? == dtype, "of two types")?;
    // PyTorch would round the softmax's weights to half precision, which doubles the error.
    let (widen, narrow) = match dtype.bits() {
        Some(16) => (".float()", conversion(dtype)?),
        _ => ("", String::new()),
    };
    let operands = (0..3).map(|index| Ok(job.tensor(index)? + widen));
    let operands = joined(operands.collect::<Result<Vec<_>>>()?);
    let causal = if operator.is_causal { ", is_causal=True" } else { "" };
    let scale = unless("None", "scale", operator.scale.map_or("None".to_owned(), real));
    job.give(format!("F.scaled_dot_product_attention({operands}{causal}{scale}){narrow}"))
}
