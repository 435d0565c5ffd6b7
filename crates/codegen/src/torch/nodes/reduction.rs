//! Reductions, running totals and orderings.

use onnxsmith_ops::operators::Reduction;

use super::prelude::*;

pub(super) fn reduce(operator: &op::Reduce, job: &Job) -> Terms {
    let (x, keeps) = (job.tensor(0)?, operator.keep_axes);
    let every = job.fact(0).rank().map_or(format!("list(range({x}.dim()))"), |rank| list(0..rank));
    let count = job.inputs.get(1).map_or(Some(0), |axes| axes.fact.fixed_len());
    let axes = match (count, operator.empty_means_none) {
        (Some(0), true) => {
            return over(
                operator.reduction,
                job,
                &job.set(format!("{x}.unsqueeze(-1)")),
                "-1",
                false,
            );
        }
        (Some(0), false) => every,
        (Some(1), _) => job.number(1)?,
        (Some(_), _) => job.list(1)?,
        (None, false) => format!("{} or {every}", job.list(1)?),
        (None, true) => return Err(job.lacks("whose list of axes may be empty")),
    };
    over(operator.reduction, job, &x, &axes, keeps)
}

/// `axes` is a number or a list. `x` has the sizes of the job's first operand.
pub(super) fn over(reduction: Reduction, job: &Job, x: &str, axes: &str, keeps: bool) -> Terms {
    use Reduction::*;
    let (dtype, how) =
        (job.dtype(0)?, format!("{axes}{}", unless("False", "keepdim", flag(keeps))));
    let has_elements = job.fact(0).dims().is_ok_and(|dims| dims.iter().all(Dim::is_positive));
    // Integers have no roots, and a sum of halves may overflow where its logarithm does not.
    let is_inexact =
        !matches!(dtype, DType::F32 | DType::F64) && matches!(reduction, L2 | LogSum | LogSumExp);
    let x = if is_inexact { &job.set(format!("{x}.double()")) } else { x };
    let total = match reduction {
        Max if has_elements => return job.give(format!("{x}.amax({how})")),
        Min if has_elements => return job.give(format!("{x}.amin({how})")),
        Max | Min => {
            return job.give(format!("_extreme({x}, {how}, largest={})", flag(reduction == Max)));
        }
        Mean if !dtype.is_float() => format!("_integer_mean({x}, {how})"),
        Mean => format!("{x}.mean({how})"),
        Sum => format!("{x}.sum({how})"),
        Prod => format!("_product({x}, {how})"),
        L1 => format!("{x}.abs().sum({how})"),
        L2 => format!("torch.linalg.vector_norm({x}, 2, {how})"),
        SumSquare => format!("{x}.square().sum({how})"),
        LogSum => format!("{x}.sum({how}).log()"),
        LogSumExp => format!("{x}.logsumexp({how})"),
    };
    job.give(total + &if is_inexact { conversion(dtype)? } else { back_from_long(dtype)? })
}

/// PyTorch sums integers of every type as int64.
fn back_from_long(dtype: DType) -> Result<String> {
    if dtype.is_float() || dtype == DType::I64 { Ok(String::new()) } else { conversion(dtype) }
}

pub(super) fn position(operator: &op::ArgExtreme, job: &Job) -> Terms {
    let (x, axis, keeps) =
        (job.tensor(0)?, operator.axis, unless("False", "keepdim", flag(operator.keep_axis)));
    let method = format!("{}({axis}{keeps})", if operator.largest { "argmax" } else { "argmin" });
    job.give(match operator.last {
        true => format!("{x}.shape[{axis}] - 1 - {x}.flip({axis}).{method}"),
        false => format!("{x}.{method}"),
    })
}

pub(super) fn top(operator: &op::TopK, job: &Job) -> Terms {
    let largest = unless("True", "largest", flag(operator.largest));
    job.give_all(
        2,
        format!("_topk({}, {}, dim={}{largest})", job.tensor(0)?, job.number(1)?, operator.axis),
    )
}

fn running(job: &Job, method: &str, neutral: u8, exclusive: bool, reverse: bool) -> Terms {
    let (mut x, axis) = (job.tensor(0)?, job.number(1)?);
    let flip = if reverse { format!(".flip({axis})") } else { String::new() };
    x += &flip;
    if exclusive {
        x = format!("_delay({x}, {axis}, first={neutral})");
    }
    job.give(format!("{x}.{method}({axis}){flip}{}", back_from_long(job.dtype(0)?)?))
}

pub(super) fn running_sum(operator: &op::CumSum, job: &Job) -> Terms {
    running(job, "cumsum", 0, operator.exclusive, operator.reverse)
}

pub(super) fn running_product(operator: &op::CumProd, job: &Job) -> Terms {
    running(job, "cumprod", 1, operator.exclusive, operator.reverse)
}
