//! Maxima and means over windows.

use onnxsmith_ops::operators::{Pooling, Window};

use super::convolution::{any_pads, each, even, pads, settings};
use super::layout::amounts;
use super::prelude::*;
use super::reduction::over;

/// The arguments after the data, for a window with these pads.
fn arguments(window: &Window, pads: &[i64], rounds_up: bool) -> Result<String> {
    let settings = settings(window, pads, 1)?;
    // A pool's stride is by default its kernel's size.
    let stride = if settings.contains("stride") { "" } else { ", stride=1" };
    Ok(format!(
        "{}{stride}{settings}{}",
        per_axis(window.kernel()),
        unless("False", "ceil_mode", flag(rounds_up))
    ))
}

pub(super) fn pool(operator: &op::Pool, job: &Job) -> Terms {
    let (window, fact, dtype) = (&operator.window, job.fact(0), job.dtype(0)?);
    let whole = if window.is_same() { window.clone() } else { window.with_overhang_padded() };
    let (axes, rounds_up) = (window.kernel().len(), pads(&whole, fact) != pads(window, fact));
    let is_short =
        |pads: &Vec<i64>| pads.iter().zip(window.kernel()).all(|(pad, size)| 2 * pad <= *size);
    let own_pads = pads(window, fact).and_then(|pads| even(&pads)).filter(is_short);
    let (mut x, back) = match dtype.is_float() {
        true => (job.tensor(0)?, String::new()),
        false => (job.set(job.tensor(0)? + ".float()"), conversion(dtype)?),
    };
    match (operator.pooling, own_pads) {
        (Pooling::Max, own_pads) => {
            let arguments = match own_pads {
                Some(pads) => arguments(window, &pads, rounds_up)?,
                None => {
                    x = job.set(format!(
                        "F.pad({x}, {}, value=-math.inf)",
                        any_pads(&whole, fact, &x)
                    ));
                    arguments(window, &[0], false)?
                }
            };
            job.give(format!("F.max_pool{axes}d({x}, {arguments}){back}"))
        }
        (Pooling::MaxWithIndices { column_major }, Some(pads)) if dtype.is_float() => {
            let pooled = job.set(format!(
                "F.max_pool{axes}d({x}, {}, return_indices=True)",
                arguments(window, &pads, rounds_up)?
            ));
            job.give_all(
                2,
                format!(
                    "_with_offsets({x}, *{pooled}{})",
                    unless("False", "column_major", flag(column_major))
                ),
            )
        }
        (Pooling::MaxWithIndices { .. }, _) => Err(job.lacks("with indices and such pads")),
        // In three dimensions PyTorch wants the kernel to fit without the pads.
        (Pooling::Average { count_padding }, Some(pads))
            if each(window, Window::dilation).iter().all(|&it| it == 1) && axes < 3 =>
        {
            let counts = unless(
                "True",
                "count_include_pad",
                flag(count_padding || pads.iter().all(|&pad| pad == 0)),
            );
            job.give(format!(
                "F.avg_pool{axes}d({x}, {}{counts})",
                arguments(window, &pads, rounds_up)?
            ))
        }
        (Pooling::Average { count_padding }, _) => {
            settings(window, &[0], 1)?;
            let [stride, dilation] =
                [Window::stride, Window::dilation].map(|measure| list(each(window, measure)));
            let beyond: Vec<_> = (0..axes)
                .map(|axis| (0, whole.explicit_pads(axis).1 - window.explicit_pads(axis).1))
                .collect();
            let rest = unless("[]", "overhang", amounts(&beyond))
                + &unless("False", "counts_pads", flag(count_padding));
            job.give(format!(
                "_average_pool({x}, {}, {stride}, {dilation}, {}{rest})",
                list(window.kernel()),
                any_pads(window, fact, &x)
            ))
        }
    }
}

pub(super) fn global(operator: &op::GlobalPool, job: &Job) -> Terms {
    match job.fact(0).rank()? {
        ..=2 => job.pass_on(),
        rank => over(operator.reduction, job, &job.tensor(0)?, &list(2..rank), true),
    }
}

pub(super) fn unpool(_: &op::MaxUnpool, job: &Job) -> Terms {
    let fixed =
        || job.outputs[0].fixed_shape().map(list).ok_or_else(|| job.lacks("of a dynamic size"));
    let shape = job.inputs.get(2).map_or_else(fixed, |_| job.list(2))?;
    job.give(format!("_unpool({}, {}, {shape})", job.tensor(0)?, job.tensor(1)?))
}
