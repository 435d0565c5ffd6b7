//! Matrix products.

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
