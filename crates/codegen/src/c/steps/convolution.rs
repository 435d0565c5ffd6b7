//! Convolutions as products over a padded image with its channels last.

use onnxsmith_ops::operators::{Geometry, PadMode};
use onnxsmith_runtime::outline::Product;

use super::super::nodes::each_tap;
use super::super::routine::offset;
use super::linear::{bias, residual};
use super::packing::{Layout, packed, packed_now};
use super::prelude::*;

/// Padding may make an image so many times larger than it and its result, and some more.
const MOST_GROWTH: usize = 8;
const SMALL_IMAGE: usize = 1 << 16;

/// The window over the input, if that gives the whole result.
pub(super) fn geometry(product: &Product, x: &View, shape: &[usize]) -> Option<Geometry> {
    let weights = product.weights.shape();
    (x.rank() == weights.len() && x.shape[1] == weights[1] * product.groups).then_some(())?;
    let geometry = product.window.as_ref()?.over(&x.shape[2..]).ok()?;
    (shape == [&[x.shape[0], weights[0]], &geometry.output[..]].concat()).then_some(geometry)
}

/// The zeros before each axis of the input, and the shape that holds every window.
fn padding(x: &View, geometry: &Geometry) -> Option<(Vec<usize>, Vec<usize>)> {
    let Geometry { output, kernel, strides, dilations, pads_begin, .. } = geometry;
    let (mut before, mut shape) = (vec![0; x.rank()], x.shape.clone());
    for axis in 0..output.len() {
        let last = ((output[axis] - 1).checked_mul(strides[axis])?)
            .checked_add((kernel[axis] - 1).checked_mul(dilations[axis])?)?;
        before[axis + 2] = usize::try_from(pads_begin[axis]).ok()?;
        shape[axis + 2] = (shape[axis + 2] + before[axis + 2]).max(last + 1);
    }
    let len = shape.iter().try_fold(1usize, |len, &size| len.checked_mul(size))?;
    let useful = x.len() + x.shape[0] * x.shape[1] * output.iter().product::<usize>();
    (len <= MOST_GROWTH * useful + SMALL_IMAGE).then_some((before, shape))
}

fn layout(x: &View, geometry: &Geometry, [depth, columns]: [usize; 2]) -> Layout {
    let mut layout = Layout::of_rows(1, 0, [depth, columns]);
    layout.rows[0] = (x.shape[0], x.strides[0]);
    for (axis, place) in (0..geometry.output.len()).rev().zip([1, 0]) {
        // A step that is never taken may be huge.
        let along = |count: usize, step: usize| {
            (count, if count == 1 { 0 } else { step as isize * x.strides[axis + 2] })
        };
        layout.rows[place + 1] = along(geometry.output[axis], geometry.strides[axis]);
        layout.taps[place] = along(geometry.kernel[axis], geometry.dilations[axis]);
    }
    layout
}

pub(super) fn print(
    p: &mut Program,
    product: &Product,
    scope: &Scope,
    shape: &[usize],
) -> Option<View> {
    let (x, weights) = (scope.floats(&product.input)?, View::from(product.weights.clone()));
    let geometry = geometry(product, &x, shape).filter(|it| (1..=2).contains(&it.output.len()))?;
    let ((before, padded), residual) = (padding(&x, &geometry)?, residual(product, scope)?);
    let (order, channels, depth) = (channels_last(x.rank()), shape[1], weights.shape[1]);
    let is_depthwise = depth == 1 && product.groups == channels && channels > 1;
    let groups = if is_depthwise { 1 } else { product.groups };
    let filters = weights.rearranged(&order)?.permuted(&order);
    let filters = filters.reshaped(&[groups, channels / groups, weights.len() / channels])?;
    let filters = packed_now(&filters.transposed(), product.epilogue.scale.as_deref())?;

    let x = if padded == x.shape {
        p.with_unit_stride(&x, 1)
    } else {
        let room = p.make_in(DType::F32, &padded, &order);
        p.pad_into(&room, &x, &before, PadMode::Constant, &View::number(DType::F32, 0.0));
        room
    };
    let residual = residual.map(|view| p.dense_in(&view, &order));
    let (out, mut f) = (p.make_in(DType::F32, shape, &order), Routine::default());
    let mut layout = layout(&x, &geometry, [depth, channels / groups]);
    layout.out_step = channels as isize;
    // Taps that lie side by side make one longer run.
    if !is_depthwise && layout.taps[1].1 == depth as isize {
        (layout.depth, layout.taps[1]) = (depth * layout.taps[1].0, (1, 0));
    }
    let activation = layout.absorb(product.epilogue.activation);
    f.read("x", &x);
    f.read("w", &filters);
    let (bias, residual) =
        (f.optional("bias", bias(product).as_ref()), f.optional("residual", residual.as_ref()));
    f.write("y", &out);
    layout.declare(&mut f, "layout");
    f.each("group", &[groups], |f, group| {
        let part = |name: &str, step: usize| match &*offset(group, &[step as isize]) {
            offset if offset == "0" || name == "NULL" => name.to_owned(),
            offset => format!("&{name}[{offset}]"),
        };
        let [bias, residual, y] = [&bias, &residual, "y"].map(|name| part(name, layout.columns));
        let operands = format!(
            "{}, {}, {bias}, {residual}, {y}",
            part("x", depth),
            part("w", filters.shape[1])
        );
        match is_depthwise {
            true => code!(f, "ox_depthwise(&layout, {operands});"),
            false => code!(f, "ox_product(&layout, {}, {operands});", out.len() / channels),
        }
    });
    p.call(f);
    activation.into_iter().for_each(|activation| p.activate_in_place(&out, activation));
    Some(out)
}

/// Adds a transposed convolution of one group to `out`, whose channels are last. It multiplies a line
/// of the input by all taps, and adds each where it lands.
pub(in crate::c) fn spread(
    p: &mut Program,
    input: &View,
    weights: &View,
    geometry: &Geometry,
    out: &View,
) {
    let (last, [depth, filters]) = (input.rank() - 1, [weights.shape[0], weights.shape[1]]);
    let by_tap = weights.permuted(&channels_last(input.rank()));
    let (columns, width) = (weights.len() / depth, input.shape[last]);
    let matrix = p.reshape(&by_tap, &[depth, columns]);
    let (matrix, input) = (packed(p, &matrix), p.with_unit_stride(input, 1));
    let mut f = Routine::default();
    let x = f.read("x", &input);
    f.read("w", &matrix);
    let line = f.write("line", &p.make(DType::F32, &[&[width], &by_tap.shape[1..]].concat()));
    let y = f.write("y", out);
    Layout::of_rows(width, input.strides[last], [depth, columns]).declare(&mut f, "layout");
    let outer: Vec<_> = [0].into_iter().chain(2..last).collect();
    f.each_in("i", &input.shape, &outer, |f, i| {
        code!(f, "ox_product(&layout, {width}, {}, w, NULL, NULL, line);", x.pointer(i));
        f.each("j", &[width], |f, j| {
            each_tap(f, geometry, &replaced(i, last, &j[0])[2..], |f, taps, pixels| {
                f.each_vector(filters, |f, lanes| {
                    let c = ["c".to_owned()];
                    let (from, to) = (
                        line.pointer(&[j, taps, &c].concat()),
                        y.pointer(&[&i[..1], &c, pixels].concat()),
                    );
                    lanes.store(f, &to, &format!("{} + {}", lanes.load(&to), lanes.load(&from)));
                });
            });
        });
    });
    p.call(f);
}
