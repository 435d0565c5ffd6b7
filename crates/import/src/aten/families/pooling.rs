//! Pooling with a fixed kernel, and its inverse.

use super::convolution::batched;
use super::prelude::*;

pub(super) const OPERATORS: &[Operator] = &[
    op!("max_pool1d", |c| largest(c, 1, 1)[0]),
    op!("max_pool2d", |c| largest(c, 2, 1)[0]),
    op!("max_pool3d", |c| largest(c, 3, 1)[0]),
    op!("max_pool1d_with_indices", |c| largest(c, 1, 2)),
    op!("max_pool2d_with_indices", |c| largest(c, 2, 2)),
    op!("max_pool3d_with_indices", |c| largest(c, 3, 2)),
    op!("avg_pool1d", |c| average(c, 1)),
    op!("avg_pool2d", |c| average(c, 2)),
    op!("avg_pool3d", |c| average(c, 3)),
    op!("max_unpool2d", |c| unpooled(c, 2)),
    op!("max_unpool3d", |c| unpooled(c, 3)),
];

/// The kernel, the strides and the padding.
pub(super) fn window(c: &Call, axes: i64) -> [Vec<i64>; 3] {
    let kernel = c.per_axis("kernel_size", axes, 1);
    let strides =
        if c.ints("stride").is_empty() { kernel.clone() } else { c.per_axis("stride", axes, 1) };
    [kernel, strides, c.per_axis("padding", axes, 0)]
}

fn pooled<'g>(c: &Call<'g>, x: Term<'g>, op_type: &str, outputs: usize) -> Vec<Term<'g>> {
    let [kernel, strides, pads] = window(c, x.rank() - 2);
    let dilations = c.per_axis("dilation", x.rank() - 2, 1);
    let counts_padding = c.flag("count_include_pad") && pads.iter().any(|&pad| pad != 0);
    (x.node(op_type)
        .set("kernel_shape", kernel)
        .set("strides", strides)
        .set("pads", pads.repeat(2)))
    .set_if(dilations.iter().any(|&it| it != 1), "dilations", dilations)
    .set_if(c.flag("ceil_mode"), "ceil_mode", true)
    .set_if(counts_padding, "count_include_pad", true)
    .many(outputs)
}

fn largest<'g>(c: &Call<'g>, axes: i64, outputs: usize) -> Vec<Term<'g>> {
    let x = c.x().at_rank(axes + 2);
    let mut results = pooled(c, x, "MaxPool", 1);
    if outputs == 2 {
        // A node of its own, so that it is pruned if nothing reads the positions. ONNX counts
        // them over the whole tensor, and PyTorch within each plane.
        let places = pooled(c, x, "MaxPool", 2)[1];
        results.push(places.modulo(x.count(&(2..axes + 2).collect::<Vec<_>>())));
    }
    let lacks_batch = c.x().rank() < x.rank();
    results.into_iter().map(|it| if lacks_batch { it.squeeze(&[0]) } else { it }).collect()
}

fn average<'g>(c: &Call<'g>, axes: i64) -> Term<'g> {
    batched(c.x(), axes + 2, |x| {
        let means = pooled(c, x, "AveragePool", 1)[0];
        if !c.has("divisor_override") {
            return means;
        }
        let counts =
            (0..axes).map(|axis| divisors(c, axes, axis, (x, means)).append_axes(axes - 1 - axis));
        counts.fold(means, |sums, count| sums * count.cast_like(x)) / c.float("divisor_override")
    })
}

/// Where each window along one of the pooled axes starts, and where it ends within the padding.
pub(super) fn spans<'g>(
    c: &Call<'g>,
    axes: i64,
    axis: i64,
    (input, output): (Term<'g>, Term<'g>),
) -> (Term<'g>, Term<'g>) {
    let [kernel, stride, pad] = window(c, axes).map(|each| each[axis as usize]);
    let starts = output.size(axis - axes).count_up() * stride - pad;
    (starts, (starts + kernel).min(input.size(axis - axes) + pad))
}

/// How many elements each of those windows counts.
pub(super) fn divisors<'g>(
    c: &Call<'g>,
    axes: i64,
    axis: i64,
    tensors: (Term<'g>, Term<'g>),
) -> Term<'g> {
    let (starts, ends) = spans(c, axes, axis, tensors);
    match c.flag("count_include_pad") {
        true => ends - starts,
        false => ends.min(tensors.0.size(axis - axes)) - starts.max(0),
    }
}

fn unpooled<'g>(c: &Call<'g>, axes: i64) -> Term<'g> {
    // They only serve to check the output's size.
    c.ignore(&["stride", "padding"]);
    into_planes((c.tensor("indices"), c.x()), axes, c.shape("output_size"), "none")
}

/// Scatters values into planes of zeros, by their positions within a plane.
pub(super) fn into_planes<'g>(
    (places, values): (Term<'g>, Term<'g>),
    axes: i64,
    plane: Term<'g>,
    reduction: &str,
) -> Term<'g> {
    let outer = values.sizes(0..values.rank() - axes);
    let zeros = values
        .number(0.0)
        .expand(values.sheet.list([outer, plane.reduce("ReduceProd", &[0], true)]));
    zeros
        .scatter(-1, (places.merge(-axes, -1), values.merge(-axes, -1)), reduction)
        .regroup(&[outer, plane])
}
