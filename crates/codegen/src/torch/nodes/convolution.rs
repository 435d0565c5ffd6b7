//! Convolutions, and the padding that they share with pools.

use onnxsmith_ops::ensure;
use onnxsmith_ops::operators::Window;

use super::layout::amounts;
use super::prelude::*;

type Pads = Vec<(i64, i64)>;

pub(super) fn each(window: &Window, measure: impl Fn(&Window, usize) -> i64) -> Vec<i64> {
    (0..window.kernel().len()).map(|axis| measure(window, axis)).collect()
}

/// Before and after each spatial axis, unless they depend on a size that is not known.
pub(in crate::torch) fn pads(window: &Window, x: &Fact) -> Option<Pads> {
    let along = |axis: usize| {
        let (stride, size) =
            (window.stride(axis), x.dims().ok().and_then(|dims| dims.get(axis + 2)?.number()));
        let last_step = if stride == 1 { 1 } else { (size? - 1).rem_euclid(stride) + 1 };
        Some(window.split_pad((window.reach(axis) - last_step).max(0)))
    };
    (0..window.kernel().len())
        .map(|axis| if window.is_same() { along(axis) } else { Some(window.explicit_pads(axis)) })
        .collect()
}

/// The pads as `F.pad` takes them, whatever the sizes of `x`.
pub(super) fn any_pads(window: &Window, fact: &Fact, x: &str) -> String {
    pads(window, fact).map(|pads| amounts(&pads)).unwrap_or_else(|| {
        let (reach, stride) =
            (list(each(window, Window::reach)), list(each(window, Window::stride)));
        format!(
            "_same_pads({x}, {reach}, {stride}{})",
            unless("True", "upper", flag(window.split_pad(1).1 == 1))
        )
    })
}

pub(in crate::torch) fn even(pads: &[(i64, i64)]) -> Option<Vec<i64>> {
    pads.iter().map(|&(before, after)| (before == after).then_some(before)).collect()
}

/// The keyword arguments that the layers and the functions share.
pub(in crate::torch) fn settings(window: &Window, pads: &[i64], groups: usize) -> Result<String> {
    ensure!(
        (1..=3).contains(&window.kernel().len()),
        Unsupported,
        "PyTorch has no windows over more than three axes"
    );
    let [stride, dilation] =
        [Window::stride, Window::dilation].map(|measure| per_axis(&each(window, measure)));
    Ok([
        unless("1", "stride", stride),
        unless("0", "padding", per_axis(pads)),
        unless("1", "dilation", dilation),
        unless("1", "groups", groups),
    ]
    .concat())
}

pub(super) fn conv(operator: &op::Conv, job: &Job) -> Terms {
    let (window, mut x) = (operator.window.with_kernel_of(job.fact(1))?, job.tensor(0)?);
    let inner = pads(&window, job.fact(0)).and_then(|pads| even(&pads)).unwrap_or_else(|| {
        x = job.set(format!("F.pad({x}, {})", any_pads(&window, job.fact(0), &x)));
        vec![0]
    });
    let arguments = job.named("bias", 2)? + &settings(&window, &inner, operator.groups)?;
    job.give(format!("F.conv{}d({x}, {}{arguments})", window.kernel().len(), job.tensor(1)?))
}

fn cuts(operator: &op::ConvTranspose, window: &Window, x: &Fact) -> Vec<Option<(i64, i64)>> {
    let size = |axis: usize| {
        x.dims().ok().and_then(|dims| dims.get(axis + 2).cloned()).unwrap_or_else(Dim::unknown)
    };
    (0..window.kernel().len()).map(|axis| operator.cut(window, axis, &size(axis))).collect()
}

/// The keyword arguments, if PyTorch's can say what is cut off and added.
pub(in crate::torch) fn transposed_settings(
    operator: &op::ConvTranspose,
    window: &Window,
    x: &Fact,
) -> Option<String> {
    let cuts = even(&cuts(operator, window, x).into_iter().collect::<Option<Pads>>()?)?;
    let added = each(window, |_, axis| operator.output_padding(axis));
    added
        .iter()
        .enumerate()
        .all(|(axis, &it)| it < window.stride(axis).max(window.dilation(axis)))
        .then_some(())?;
    Some(
        settings(window, &cuts, operator.groups()).ok()?
            + &unless("0", "output_padding", per_axis(&added)),
    )
}

pub(super) fn transposed(operator: &op::ConvTranspose, job: &Job) -> Terms {
    let window = operator.window(job.fact(1))?;
    let axes = window.kernel().len();
    let call = format!("F.conv_transpose{axes}d({}, {}", job.tensor(0)?, job.tensor(1)?);
    if let Some(settings) = transposed_settings(operator, &window, job.fact(0)) {
        return job.give(format!("{call}{}{settings})", job.named("bias", 2)?));
    }
    let change = |(axis, cut): (usize, Option<(i64, i64)>)| match cut {
        Some((before, after)) => Some((-before, operator.output_padding(axis) - after)),
        None => {
            let [from, to] = [job.fact(0), &job.outputs[0]]
                .map(|fact| fact.dims().ok()?.get(axis + 2)?.number());
            Some((0, to? - (from? - 1) * window.stride(axis) - window.reach(axis)))
        }
    };
    let changes: Option<Pads> =
        cuts(operator, &window, job.fact(0)).into_iter().enumerate().map(change).collect();
    let changes = changes.ok_or_else(|| job.lacks("whose pads depend on a dynamic size"))?;
    let full = job.set(format!("{call}{})", settings(&window, &[0], operator.groups())?));
    let bias = job.inputs.get(2).map(|_| job.tensor(2)).transpose()?;
    let bias = bias.map_or(String::new(), |bias| format!(" + {bias}[:{}]", ", None".repeat(axes)));
    job.give(format!("F.pad({full}, {}){bias}", amounts(&changes)))
}
