//! Softmax and layer normalisation on vectors.

use onnxsmith_runtime::outline::{LayerNorm, Softmax};

use super::prelude::*;

pub(super) fn softmax(
    p: &mut Program,
    softmax: &Softmax,
    scope: &Scope,
    shape: &[usize],
) -> Option<View> {
    let input =
        scope.floats(&softmax.input).filter(|it| it.shape == shape && !softmax.operator.flatten)?;
    let axis = input.fact().axis(softmax.operator.axis).ok()?;
    let input = p.with_unit_stride(&input, axis);
    let mut others = input.order();
    others.retain(|&other| other != axis);
    let (out, mut f) =
        (p.make_in(DType::F32, shape, &[&others[..], &[axis]].concat()), Routine::default());
    let (x, y) = (f.read("x", &input), f.write("y", &out));
    f.each_in("i", shape, &others, |f, i| {
        code!(
            f,
            "ox_softmax({}, {}, 1, NULL, {}, {});",
            x.pointer(i),
            shape[axis],
            softmax.zeroes_nan,
            y.pointer(i)
        );
    });
    p.call(f);
    Some(out)
}

pub(super) fn layer_norm(
    p: &mut Program,
    norm: &LayerNorm,
    scope: &Scope,
    shape: &[usize],
) -> Option<View> {
    let input = scope.floats(&norm.input).filter(|it| it.shape == shape)?;
    let row = &shape[input.fact().axis(norm.axis).ok()?..];
    let as_row = |parameter: &Option<_>| match parameter {
        Some(operand) => scope.floats(operand)?.broadcast(row).map(Some),
        None => Some(None),
    };
    let [scale, bias] =
        [as_row(&norm.scale)?, as_row(&norm.bias)?].map(|view| Some(p.dense(&view?)));
    let len = row.iter().product::<usize>();
    let rows = p.reshape(&input, &[input.len() / len, len]);
    let (rows, out) = (p.with_unit_stride(&rows, 1), p.make(DType::F32, &rows.shape));
    let mut f = Routine::default();
    let x = f.read("x", &rows);
    let (scale, bias) = (f.optional("scale", scale.as_ref()), f.optional("bias", bias.as_ref()));
    let (y, epsilon) = (f.write("y", &out), float(norm.epsilon));
    f.each("i", &rows.shape[..1], |f, i| {
        code!(
            f,
            "ox_layer_norm({}, {len}, {epsilon}, {scale}, {bias}, {});",
            x.pointer(i),
            y.pointer(i)
        );
    });
    p.call(f);
    Some(p.reshape(&out, shape))
}
