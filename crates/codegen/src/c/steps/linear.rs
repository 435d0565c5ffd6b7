//! Matrix products on the tiled kernel.

use onnxsmith_runtime::outline::Product;

use super::packing::{Layout, pack, packed, packed_now, room_for};
use super::prelude::*;

/// The weights, with a column for each output.
pub(super) fn matrix(product: &Product, weights: View) -> View {
    weights.permuted(&[1 - product.output_axis, product.output_axis])
}

/// The number of rows in the input, if the product of those is the whole result.
pub(super) fn row_count(x: &View, matrix: &View, shape: &[usize]) -> Option<usize> {
    let (&depth, leading) = x.shape.split_last()?;
    let rows = leading.iter().product::<usize>();
    (depth == matrix.shape[0]
        && depth > 0
        && rows * matrix.shape[1] == shape.iter().product::<usize>())
    .then_some(rows)
}

/// The addend of the epilogue, if it has one, stretched to its sum.
pub(super) fn residual(product: &Product, scope: &Scope) -> Option<Option<View>> {
    match &product.epilogue.residual {
        Some((addend, sum)) => scope.floats(addend)?.broadcast(&scope.shape_of(*sum)?).map(Some),
        None => Some(None),
    }
}

pub(super) fn bias(product: &Product) -> Option<View> {
    Some(Tensor::vector(product.epilogue.bias.clone()?).into())
}

pub(super) fn print(
    p: &mut Program,
    product: &Product,
    scope: &Scope,
    shape: &[usize],
) -> Option<View> {
    let (x, matrix) =
        (scope.floats(&product.input)?, matrix(product, product.weights.clone().into()));
    let (rows, residual) = (row_count(&x, &matrix, shape)?, residual(product, scope)?);
    let weights = packed_now(&matrix.unsqueezed(0), product.epilogue.scale.as_deref())?;
    let x = p.reshape(&x, &[rows, matrix.shape[0]]);
    let (x, residual) = (p.with_unit_stride(&x, 1), residual.map(|view| p.dense(&view)));
    let (out, mut f) = (p.make(DType::F32, shape), Routine::default());
    let mut layout = Layout::of_rows(rows, x.strides[0], [matrix.shape[0], matrix.shape[1]]);
    let activation = layout.absorb(product.epilogue.activation);
    f.read("x", &x);
    f.read("w", &weights);
    let (bias, residual) =
        (f.optional("bias", bias(product).as_ref()), f.optional("residual", residual.as_ref()));
    f.write("y", &out);
    layout.declare(&mut f, "layout");
    code!(f, "ox_product(&layout, {rows}, x, w, {bias}, {residual}, y);");
    p.call(f);
    activation.into_iter().for_each(|activation| p.activate_in_place(&out, activation));
    Some(out)
}

/// MatMul of operands with two axes or more, into a row-major result. Nothing is empty.
pub(in crate::c) fn stacked_product(p: &mut Program, a: &View, b: &View, out: &View) {
    let (stack, last) = (&out.shape[..out.rank() - 2], out.rank() - 1);
    let (a, b) = (p.with_unit_stride(a, a.rank() - 1).stacked(stack), b.stacked(stack));
    let (rows, sizes, mut f) =
        (a.shape[last - 1], [a.shape[last], b.shape[last]], Routine::default());
    let left = f.read("a", &a);
    let right = if b.strides[..stack.len()].iter().all(|&stride| stride == 0) {
        f.read("w", &packed(p, &b.permuted(&[last - 1, last])));
        None
    } else {
        f.write("w", &room_for(p, &b));
        Some(f.read("b", &b))
    };
    let y = f.write("y", out);
    Layout::of_rows(rows, a.strides[last - 1], sizes).declare(&mut f, "layout");
    f.each("i", stack, |f, i| {
        right.iter().for_each(|right| pack(f, &b, &right.pointer(i), "w"));
        code!(
            f,
            "ox_product(&layout, {rows}, {}, w, NULL, NULL, {});",
            left.pointer(i),
            y.pointer(i)
        );
    });
    p.call(f);
}
