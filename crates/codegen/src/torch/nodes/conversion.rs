//! Casts and quantisation.

use onnxsmith_ops::operators::Granularity;

use super::prelude::*;

pub(super) fn cast(operator: &op::Cast, job: &Job) -> Terms {
    let (from, to) = (job.dtype(0)?, operator.to);
    let may_overflow =
        from.is_float() && to.is_integer() && !matches!(to, DType::I32 | DType::I64 | DType::U64);
    match from == to {
        true => job.pass_on(),
        false if may_overflow => {
            job.give(format!("_saturate({}, {})", job.tensor(0)?, torch_type(to)?))
        }
        false => job.give(job.tensor(0)? + &conversion(to)?),
    }
}

pub(super) fn reinterpret(operator: &op::BitCast, job: &Job) -> Terms {
    job.require(
        operator.to != DType::Bool && operator.to.bits() == job.dtype(0)?.bits(),
        "between these types",
    )?;
    job.give(format!("{}.view({})", job.tensor(0)?, torch_type(operator.to)?))
}

/// The scale and any zero point, ready to broadcast.
fn scale_and_zero(granularity: Granularity, job: &Job) -> Result<String> {
    let spread = |operand: usize| match (granularity, job.fact(operand).rank()?) {
        (_, 0) => job.tensor(operand),
        _ if job.fact(operand).fixed_len() == Some(1) => Ok(job.tensor(operand)? + ".reshape(())"),
        (Granularity::Slices { axis }, _) => {
            let later = job.fact(0).rank()? - 1 - job.fact(0).axis(axis)?;
            Ok(job.tensor(operand)?
                + &if later == 0 {
                    String::new()
                } else {
                    format!("[:{}]", ", None".repeat(later))
                })
        }
        _ => Err(job.lacks("in blocks")),
    };
    Ok(format!("{}, {}", spread(1)?, job.inputs.get(2).map_or(Ok("0".to_owned()), |_| spread(2))?))
}

pub(super) fn quantize(operator: &op::QuantizeLinear, job: &Job) -> Terms {
    let to = job.result_type()?;
    let is_single =
        [job.dtype(0)?, job.dtype(1)?, operator.precision.unwrap_or(DType::F32)] == [DType::F32; 3];
    job.require(is_single && to.bits() <= Some(16), "in this precision")?;
    job.give(format!(
        "_quantize({}, {}, {})",
        job.tensor(0)?,
        scale_and_zero(operator.granularity, job)?,
        torch_type(to)?
    ))
}

pub(super) fn dequantize(operator: &op::DequantizeLinear, job: &Job) -> Terms {
    job.require([job.dtype(1)?, job.result_type()?] == [DType::F32; 2], "in this precision")?;
    job.give(format!(
        "_dequantize({}, {})",
        job.tensor(0)?,
        scale_and_zero(operator.granularity, job)?
    ))
}

pub(super) fn quantize_dynamically(_: &op::DynamicQuantizeLinear, job: &Job) -> Terms {
    job.give_all(3, format!("_quantize_dynamically({})", job.tensor(0)?))
}
