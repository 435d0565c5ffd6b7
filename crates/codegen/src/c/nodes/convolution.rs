//! Convolutions over any number of axes, in plain loops.

use onnxsmith_ops::operators::Geometry;

use super::linear::{Sum, centred};
use super::prelude::*;

/// The input's index on an axis, for an output's index and a tap.
fn pixel(geometry: &Geometry, axis: usize, output: &str, tap: &str) -> String {
    let steps = [geometry.strides[axis], geometry.dilations[axis]].map(|step| step as isize);
    shifted(&offset(&[output, tap], &steps), -geometry.pads_begin[axis])
}

/// Whether some window reaches beyond the input on this axis.
pub(super) fn overhangs(geometry: &Geometry, axis: usize) -> bool {
    let Geometry { input, output, kernel, strides, dilations, pads_begin, .. } = geometry;
    let reach = |count: usize, step: usize| count.saturating_sub(1) as i128 * step as i128;
    let last = reach(output[axis], strides[axis]) + reach(kernel[axis], dilations[axis]);
    pads_begin[axis] > 0 || last - i128::from(pads_begin[axis]) >= input[axis] as i128
}

/// Calls `visit` with each tap of an output's window that lies in the input, and with its pixel.
pub(in crate::c) fn each_tap(
    f: &mut Routine,
    geometry: &Geometry,
    output: &[String],
    visit: impl FnOnce(&mut Routine, &[String], &[String]),
) {
    f.each("k", &geometry.kernel, |f, taps| {
        let (mut pixels, mut conditions) = (Vec::new(), Vec::new());
        for axis in 0..taps.len() {
            pixels.push(pixel(geometry, axis, &output[axis], &taps[axis]));
            if overhangs(geometry, axis) {
                code!(f, "ptrdiff_t p{axis} = {};", pixels[axis]);
                pixels[axis] = format!("p{axis}");
                conditions.push(format!("ox_is_within(p{axis}, {})", geometry.input[axis]));
            }
        }
        f.when(&conditions, |f| visit(f, taps, &pixels));
    });
}

/// The index of the first channel of the other side, for the group of `channel`.
fn group_start(channel: &str, groups: usize, own: usize, other: usize) -> String {
    match (groups, own) {
        (1, _) => "0".to_owned(),
        (_, 1) => offset(&[channel], &[other as isize]),
        _ => format!("{channel} / {own} * {other}"),
    }
}

pub(in crate::c) fn convolve(
    p: &mut Program,
    [input, weights]: [&View; 2],
    bias: Option<&View>,
    geometry: &Geometry,
    out: &View,
) {
    let (depth, mut f) = (weights.shape[1], Routine::default());
    let groups = input.shape[1].checked_div(depth).unwrap_or(1);
    let (x, w, bias) =
        (f.read("x", input), f.read("w", weights), bias.map(|it| f.read("bias", it)));
    let y = f.write("y", out);
    f.each_of(out, |f, i| {
        let sum = Sum::declare(f, input.dtype, &bias.map_or("0".to_owned(), |it| it.at(&i[1..2])));
        let first = group_start(&i[1], groups, out.shape[1] / groups, depth);
        each_tap(f, geometry, &i[2..], |f, taps, pixels| {
            f.each("c", &[depth], |f, c| {
                let channel = offset(&[&first, &c[0]], &[1, 1]);
                let value = x.at(&[&[i[0].clone(), channel], pixels].concat());
                sum.add(f, &value, &w.at(&[&i[1..2], c, taps].concat()));
            });
        });
        sum.store(f, &y.at(i), out.dtype);
    });
    p.call(f);
}

fn geometry(conv: &op::Conv, job: &Job) -> Result<Geometry> {
    conv.window.with_kernel_of(job.facts[1])?.over(&job.inputs[0].shape[2..])
}

pub(super) fn conv(operator: &op::Conv, p: &mut Program, job: &Job) -> Result<Vec<View>> {
    let out = p.make(job.dtype(), job.shape());
    convolve(
        p,
        [&job.inputs[0], &job.inputs[1]],
        job.inputs.get(2),
        &geometry(operator, job)?,
        &out,
    );
    Ok(vec![out])
}

pub(super) fn conv_integer(
    operator: &op::ConvInteger,
    p: &mut Program,
    job: &Job,
) -> Result<Vec<View>> {
    let rank = job.shape().len();
    let order = if p.level == 0 { row_major(rank) } else { channels_last(rank) };
    let [x, w] = [0, 1]
        .map(|side| centred(p, &job.inputs[side], job.inputs.get(side + 2), rank - 1, &order));
    let out = p.make_in(DType::I32, job.shape(), &order);
    convolve(p, [&x, &w], None, &geometry(&operator.conv, job)?, &out);
    Ok(vec![out])
}

/// Each input pixel adds to the pixels that a convolution back to the input would read for it.
pub(super) fn transposed(
    operator: &op::ConvTranspose,
    p: &mut Program,
    job: &Job,
) -> Result<Vec<View>> {
    let (input, weights, dtype, rank) =
        (&job.inputs[0], &job.inputs[1], job.dtype(), job.shape().len());
    let geometry = operator.geometry(job.facts[1], &input.shape[2..], &job.shape()[2..])?;
    let is_fast = p.is_fast_for(dtype) && operator.groups() == 1 && input.len() > 0;
    let out =
        p.make_in(dtype, job.shape(), &if is_fast { channels_last(rank) } else { row_major(rank) });
    let bias =
        job.inputs.get(2).map(|bias| (2..rank).fold(bias.clone(), |view, _| view.unsqueezed(1)));
    p.copy_into(&out, &bias.unwrap_or(View::number(dtype, 0.0)));
    if is_fast {
        steps::spread(p, input, weights, &geometry, &out);
        return Ok(vec![out]);
    }
    let (filters, groups, mut f) = (weights.shape[1], operator.groups(), Routine::default());
    let (x, w, y) = (f.read("x", input), f.read("w", weights), f.write("y", &out));
    f.each("i", &input.shape, |f, i| {
        let first = group_start(&i[1], groups, (input.shape[1] / groups).max(1), filters);
        each_tap(f, &geometry, &i[2..], |f, taps, pixels| {
            f.each("c", &[filters], |f, c| {
                let channel = offset(&[&first, &c[0]], &[1, 1]);
                let place = y.at(&[&[i[0].clone(), channel], pixels].concat());
                code!(f, "{place} += {} * {};", x.at(i), w.at(&[&i[1..2], c, taps].concat()));
            });
        });
    });
    p.call(f);
    Ok(vec![out])
}
