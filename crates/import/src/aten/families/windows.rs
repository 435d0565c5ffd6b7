//! Adaptive pooling, and the windows of an image as columns.

use super::convolution::batched;
use super::prelude::*;

pub(super) const OPERATORS: &[Operator] = &[
    op!("adaptive_avg_pool1d", |c| adaptive_average(c, 1)),
    op!("adaptive_avg_pool2d _adaptive_avg_pool2d", |c| adaptive_average(c, 2)),
    op!("adaptive_avg_pool3d _adaptive_avg_pool3d", |c| adaptive_average(c, 3)),
    op!("adaptive_max_pool1d", |c| adaptive_largest(c, 1)),
    op!("adaptive_max_pool2d", |c| adaptive_largest(c, 2)),
    op!("adaptive_max_pool3d", |c| adaptive_largest(c, 3)),
    op!("im2col", |c| batched(c.x(), 4, |x| {
        let [kernel, dilations, pads, strides] = geometry(c);
        let windows = [1, 0].into_iter().fold(x, |x, at| {
            let axis = at as i64 + 2;
            let padded = x.pad(axis, pads[at], pads[at], 0.0);
            let count =
                (padded.size(axis) - (dilations[at] * (kernel[at] - 1) + 1)) / strides[at] + 1;
            let taps = c.sheet.int(kernel[at]).count_up().append_axes(1) * dilations[at];
            padded.gather(axis, taps + count.count_up() * strides[at])
        });
        windows.swap(3, 4).merge(4, 5).merge(1, 3)
    })),
    op!("col2im", |c| batched(c.x(), 3, |x| {
        let [kernel, dilations, pads, strides] = geometry(c);
        let node = x.node("Col2Im").inputs(&[c.sheet.list(output_sizes(c, 2)), x.ints(&kernel)]);
        node.set("dilations", dilations).set("pads", pads.repeat(2)).set("strides", strides).one()
    })),
];

fn geometry(c: &Call) -> [Vec<i64>; 4] {
    ["kernel_size", "dilation", "padding", "stride"].map(|name| c.per_axis(name, 2, 1))
}

fn output_sizes<'g>(c: &Call<'g>, axes: i64) -> Vec<Term<'g>> {
    match c.sizes("output_size")[..] {
        [only] => vec![only; axes as usize],
        ref all if all.len() == axes as usize => all.to_vec(),
        _ => vec![c.refuse("its output has another rank"); axes as usize],
    }
}

/// Where each of so many windows starts and ends along an axis of that size.
pub(super) fn adaptive_spans<'g>(size: Term<'g>, count: Term<'g>) -> (Term<'g>, Term<'g>) {
    (count.count_up() * size / count, ((count.count_up() + 1) * size + count - 1) / count)
}

/// The positions in each window, in rows of one length, and how many of a row count. The rest
/// repeat the last.
fn adaptive_windows<'g>(size: Term<'g>, count: Term<'g>) -> (Term<'g>, Term<'g>) {
    let (starts, ends) = adaptive_spans(size, count);
    let steps = (ends - starts).largest(&[0], false).count_up();
    ((starts.append_axes(1) + steps).min(ends.append_axes(1) - 1), (ends - starts).append_axes(1))
}

/// The kernel, if equal windows tile the planes.
fn tiling(x: Term, counts: &[Term]) -> Option<Vec<i64>> {
    let kernel = |(axis, count): (i64, &Term)| {
        let (size, count) = (x.dim(axis).number()?, count.known().filter(|&it| it > 0)?);
        (size % count == 0).then_some(size / count)
    };
    (2..).zip(counts).map(kernel).collect()
}

fn in_tiles<'g>(x: Term<'g>, counts: &[Term<'g>], op_type: &str) -> Option<Term<'g>> {
    if counts.iter().all(|count| count.known() == Some(1)) {
        return Some(x.map(&format!("Global{op_type}")));
    }
    let kernel = tiling(x, counts)?;
    let node = x.node(op_type).set("kernel_shape", kernel.clone()).set("strides", kernel.clone());
    Some(if kernel.iter().all(|&size| size == 1) { x } else { node.one() })
}

fn adaptive_average<'g>(c: &Call<'g>, axes: i64) -> Term<'g> {
    let counts = output_sizes(c, axes);
    let along = |x: Term<'g>, (axis, &count): (i64, &Term<'g>)| {
        let (places, lengths) = adaptive_windows(x.size(axis), count);
        let later = x.rank() - 1 - axis;
        let is_repeat = places.positions(1).at_least(lengths).append_axes(later);
        let sums = x.gather(axis, places).unless(is_repeat, 0).sum(&[axis + 1], false);
        sums / lengths.flat().cast_like(x).append_axes(later)
    };
    batched(c.x(), axes + 2, |x| {
        in_tiles(x, &counts, "AveragePool").unwrap_or_else(|| (2..).zip(&counts).fold(x, along))
    })
}

/// The last axis goes first, so that of equal elements the first in row-major order wins.
fn adaptive_largest<'g>(c: &Call<'g>, axes: i64) -> (Term<'g>, Term<'g>) {
    let (x, counts) = (c.x(), output_sizes(c, axes));
    let plane = x.sizes(-axes..0);
    let start =
        (x, plane.reduce("ReduceProd", &[0], true).count_up().reshape(plane).expand_like(x));
    let (values, places) =
        (1..=axes).zip(counts.iter().rev()).fold(start, |(values, places), (back, &count)| {
            let (axis, windows) = (x.axis(-back), adaptive_windows(x.size(-back), count).0);
            let rivals = values.gather(axis, windows);
            let winners = rivals.position_of(true, axis + 1, true);
            let places = places.gather(axis, windows).gather_elements(axis + 1, winners);
            (rivals.largest(&[axis + 1], false), places.squeeze(&[axis + 1]))
        });
    let tiled = (x.rank() == axes + 2).then(|| in_tiles(x, &counts, "MaxPool")).flatten();
    (tiled.unwrap_or(values), places)
}
