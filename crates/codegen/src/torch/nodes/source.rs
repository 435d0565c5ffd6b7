//! Operators that make a tensor from numbers.

use onnxsmith_ops::operators::Distribution;

use super::super::script::Kind;
use super::prelude::*;

pub(super) fn filled(operator: &op::ConstantOfShape, job: &Job) -> Terms {
    let (number, dtype) = (elements(&operator.value)?.remove(0), operator.value.dtype());
    job.give(format!("torch.full({}, {number}{}, device=device)", job.list(0)?, typed(dtype)?))
}

pub(super) fn range(_: &op::Range, job: &Job) -> Terms {
    let (dtype, start, limit, step) =
        (job.result_type()?, job.number(0)?, job.number(1)?, job.number(2)?);
    // `arange` refuses a limit below the start.
    let is_size = job.fact(1).sizes().is_ok_and(|sizes| sizes.iter().all(Dim::is_non_negative));
    job.give(match dtype == DType::I64 && is_size && start == "0" && step == "1" {
        true => format!("torch.arange({limit}, device=device)"),
        false => format!("_range({start}, {limit}, {step}, {}, device)", torch_type(dtype)?),
    })
}

/// Verification hands the module its draws in the graph's order.
fn draw(job: &Job, expression: String) -> Terms {
    Ok(job.script.set_all(Kind::Pinned, "x", 1, expression).into_iter().map(Term::Code).collect())
}

pub(super) fn random(operator: &op::Random, job: &Job) -> Terms {
    let (function, factor, offset) = match operator.distribution {
        Distribution::Normal { mean, scale } => ("randn", scale, mean),
        Distribution::Uniform { low, high } => ("rand", high - low, low),
    };
    let shape = operator
        .shape
        .as_ref()
        .map_or_else(|| job.tensor(0).map(|x| x + ".shape"), |shape| Ok(list(shape)))?;
    let factor = if factor == 1.0 { String::new() } else { format!(" * {}", real(factor)) };
    let offset = if offset == 0.0 { String::new() } else { format!(" + {}", real(offset)) };
    draw(
        job,
        format!(
            "torch.{function}({shape}{}, device=device){factor}{offset}",
            typed(job.result_type()?)?
        ),
    )
}

pub(super) fn multinomial(operator: &op::Multinomial, job: &Job) -> Terms {
    let (logits, back) = (job.tensor(0)?, conversion(operator.dtype)?);
    draw(
        job,
        format!("{logits}.softmax(-1).multinomial({}, replacement=True){back}", operator.draws),
    )
}
