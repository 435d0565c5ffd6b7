//! The backward operators of Core ATen.

use super::convolution::Sweep;
use super::normalization::{in_groups, last_axes};
use super::pooling::{divisors, into_planes, spans};
use super::prelude::*;
use super::windows::adaptive_spans;

pub(super) const OPERATORS: &[Operator] = &[
    op!("_adaptive_avg_pool2d_backward", |c| {
        [-2, -1].into_iter().fold(c.x(), |gradient, axis| {
            let size = c.tensor("self").size(axis);
            let (starts, ends) = adaptive_spans(size, gradient.size(axis));
            spread(gradient, axis, size, (starts, ends), ends - starts)
        })
    }),
    op!("avg_pool2d_backward", |c| {
        c.ignore(&["ceil_mode"]);
        let tensors = (c.tensor("self"), c.x());
        let spread = (0..2).fold(c.x(), |gradient, axis| {
            let counts = divisors(c, 2, axis, tensors);
            let counts = if c.has("divisor_override") { counts.filled(1.0) } else { counts };
            spread(gradient, axis - 2, tensors.0.size(axis - 2), spans(c, 2, axis, tensors), counts)
        });
        spread / c.float_or("divisor_override", 1.0)
    }),
    op!("max_pool2d_with_indices_backward", |c| {
        // The positions say all that these would.
        c.ignore(&["kernel_size", "stride", "padding", "dilation", "ceil_mode"]);
        into_planes((c.tensor("indices"), c.x()), 2, c.tensor("self").sizes(-2..0), "add")
    }),
    op!("embedding_dense_backward", |c| {
        let (indices, rows) =
            (c.tensor("indices").long().flat().append_axes(1), c.size("num_weights"));
        let gradient = c.x().regroup(&[indices.size(0), c.x().size(-1)]);
        let collect = |items: Term<'g>| {
            let zeros = items.number(0.0).expand(c.sheet.list([rows, items.size(1)]));
            zeros.scatter_rows((indices, items), "add")
        };
        let sums = collect(gradient.unless(indices.equal(c.size("padding_idx")), 0));
        if c.flag("scale_grad_by_freq") {
            sums / collect(indices.filled(1.0).cast_like(sums)).max(1)
        } else {
            sums
        }
    }),
    op!("convolution_backward", |c| {
        c.ignore(&["bias_sizes", "output_padding"]);
        let (gradient, x, weight) = (c.x(), c.tensor("input"), c.tensor("weight"));
        let sweep = Sweep::of(c, weight);
        let (of_input, of_weight) = match c.flag("transposed") {
            true => (
                cut_to(sweep.apply(gradient, weight, None, None), x),
                kernel_gradient(&sweep, gradient, x, weight),
            ),
            false => (
                input_gradient(&sweep, gradient, weight, x),
                kernel_gradient(&sweep, x, gradient, weight),
            ),
        };
        masked(c, [of_input, of_weight, gradient.sum(&gradient.other_axes(&[1]), false)])
    }),
    op!("native_layer_norm_backward", |c| {
        c.ignore(&["bias"]);
        let (gradient, axes, inverse) = (c.x(), last_axes(c), c.tensor("rstd"));
        let normal = (c.tensor("input") - c.tensor("mean")) * inverse;
        let scaled = c.maybe("weight").map_or(gradient, |weight| gradient * weight);
        let batch = gradient.other_axes(&axes);
        masked(
            c,
            [
                through_norm(scaled, normal, &axes) * inverse,
                (gradient * normal).sum(&batch, false),
                gradient.sum(&batch, false),
            ],
        )
    }),
    op!("native_group_norm_backward", |c| {
        c.ignore(&["N", "C", "HxW"]);
        let (gradient, groups) = (c.x(), c.size("group"));
        let [mean, inverse] = ["mean", "rstd"].map(|name| c.tensor(name).append_axes(1));
        let normal = (in_groups(c.tensor("input"), groups) - mean) * inverse;
        let scaled = c
            .maybe("weight")
            .map_or(gradient, |weight| gradient * weight.append_axes(gradient.rank() - 2));
        let of_input = (through_norm(in_groups(scaled, groups), normal, &[2]) * inverse)
            .reshape(gradient.shape());
        let others = gradient.other_axes(&[1]);
        masked(
            c,
            [
                of_input,
                (gradient * normal.reshape(gradient.shape())).sum(&others, false),
                gradient.sum(&others, false),
            ],
        )
    }),
];

fn masked<'g>(c: &Call<'g>, results: [Term<'g>; 3]) -> Vec<Value<'g>> {
    let wanted = results.into_iter().zip(c.per_axis("output_mask", 3, 1));
    wanted
        .map(|(result, is_wanted)| if is_wanted == 0 { Value::None } else { result.into() })
        .collect()
}

/// Shares each element out over its window of an axis of that size.
fn spread<'g>(
    gradient: Term<'g>,
    axis: i64,
    size: Term<'g>,
    (starts, ends): (Term<'g>, Term<'g>),
    counts: Term<'g>,
) -> Term<'g> {
    let is_within = starts.append_axes(1).at_most(size.count_up())
        & ends.append_axes(1).greater(size.count_up());
    let shares = is_within.cast_like(gradient) / counts.append_axes(1).cast_like(gradient);
    gradient.swap(axis, -1).matmul(shares).swap(axis, -1)
}

fn through_norm<'g>(gradient: Term<'g>, normal: Term<'g>, axes: &[i64]) -> Term<'g> {
    gradient - gradient.mean(axes, true) - normal * (gradient * normal).mean(axes, true)
}

fn cut_to<'g>(x: Term<'g>, model: Term<'g>) -> Term<'g> {
    (2..x.rank()).fold(x, |x, axis| x.slice(axis, 0, model.size(axis)))
}

/// The transposed convolution, made long enough for any input that gives this output.
fn input_gradient<'g>(
    sweep: &Sweep,
    gradient: Term<'g>,
    weight: Term<'g>,
    x: Term<'g>,
) -> Term<'g> {
    let extra = sweep.strides.iter().map(|stride| stride - 1).collect();
    cut_to(sweep.apply(gradient, weight, None, Some(extra)), x)
}

/// A convolution of the input with the output's gradient, in which batch and channels change roles.
fn kernel_gradient<'g>(
    sweep: &Sweep,
    x: Term<'g>,
    gradient: Term<'g>,
    weight: Term<'g>,
) -> Term<'g> {
    let groups = x.ints(&[sweep.groups]);
    let images = x.replace_axes(1, 1, &[groups, x.size(1) / groups]).swap(0, 2).merge(1, 2);
    let swapped = Sweep {
        strides: sweep.dilations.clone(),
        dilations: sweep.strides.clone(),
        ..sweep.clone()
    };
    cut_to(swapped.apply(images, gradient.swap(0, 1), None, None).swap(0, 1), weight)
}
