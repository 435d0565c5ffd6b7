//! Products of 8-bit numbers, summed as integers. The weights stay bytes where they can.

use onnxsmith_ops::operators::Arithmetic;
use onnxsmith_runtime::outline::{IntegerInput, Integers, Link, Product};

use super::super::nodes::{centred, convolve, multiply};
use super::chain::{apply, then};
use super::prelude::*;
use super::{convolution, linear};

/// The weights less their zero points.
fn centred_weights(product: &Product, zeros: &[i16]) -> Option<View> {
    let (shape, mut weights) = (product.weights.shape(), product.weights.to_vec::<i16>().ok()?);
    let run = shape[product.output_axis + 1..].iter().product();
    for (run, zero) in weights.chunks_mut(run).zip(zeros.iter().cycle()) {
        run.iter_mut().for_each(|weight| *weight -= zero);
    }
    let are_bytes = weights.iter().all(|&weight| i8::try_from(weight).is_ok());
    let weights = Tensor::new(shape, weights).ok()?;
    Some(if are_bytes { weights.cast(DType::I8).ok()? } else { weights }.into())
}

pub(super) fn print(
    p: &mut Program,
    product: &Product,
    scope: &Scope,
    shape: &[usize],
) -> Option<View> {
    let Integers { input, zeros, scales } = product.integers.as_ref()?;
    let (x, weights) = (scope.view(&product.input)?, centred_weights(product, zeros)?);
    let (channels, residual) =
        (weights.shape[product.output_axis], linear::residual(product, scope)?);
    let (zero, factor) = match input {
        IntegerInput::Grid { .. } => (None, None),
        IntegerInput::Bytes { zero, scale, .. } => {
            let single = |operand| scope.view(operand).filter(|view| view.len() == 1);
            let factor =
                scope.floats(scale).filter(|it| it.len() == 1 || it.shape == [channels])?;
            (zero.as_ref().map_or(Some(None), |zero| single(zero).map(Some))?, Some(factor))
        }
    };
    let centre = |p: &mut Program, order: &[usize]| match *input {
        IntegerInput::Bytes { .. } => centred(p, &x, zero.as_ref(), 0, order),
        IntegerInput::Grid { step, .. } => {
            let counts = p.make_in(DType::I16, &x.shape, order);
            let count = format!("(int16_t)(v0 / {} + copysignf(0.5f, v0))", float(step));
            p.map_into(&counts, std::slice::from_ref(&x), |_, _| count);
            counts
        }
    };
    // With the depth innermost on both sides, compilers vectorise the sums.
    let (sums, later) = if product.window.is_some() {
        let (geometry, order) =
            (convolution::geometry(product, &x, shape)?, channels_last(x.rank()));
        let weights = weights.rearranged(&order)?;
        let (x, sums) = (centre(p, &order), p.make_in(DType::I32, shape, &order));
        convolve(p, [&x, &weights], None, &geometry, &sums);
        (sums, shape.len() - 2)
    } else {
        let matrix = linear::matrix(product, weights).rearranged(&[1, 0])?;
        let rows = linear::row_count(&x, &matrix, shape)?;
        let x = centre(p, &row_major(x.rank()));
        let x = p.reshape(&x, &[rows, matrix.shape[0]]);
        (multiply(p, &x, &matrix, DType::I32, &[rows, channels]), 0)
    };
    let per_channel = |list: &Vec<f32>| {
        (0..later).fold(View::from(Tensor::vector(list.clone())), |view, _| view.unsqueezed(1))
    };
    let epilogue = &product.epilogue;
    let factor = factor.map(|view| if view.len() == 1 { view.permuted(&[]) } else { view });
    let factors = [
        (scales != &[1.0]).then(|| per_channel(scales)),
        factor,
        epilogue.scale.as_ref().map(per_channel),
    ];
    let addends = [
        epilogue.bias.as_ref().map(per_channel),
        residual.map(|view| p.reshape(&view, &sums.shape)),
    ];
    let links: Vec<_> = (factors.into_iter().flatten().map(|view| then(Arithmetic::Mul, view)))
        .chain(addends.into_iter().flatten().map(|view| then(Arithmetic::Add, view)))
        .chain(epilogue.activation.map(Link::Activate))
        .collect();
    let floats =
        p.map(DType::F32, &sums.shape, std::slice::from_ref(&sums), |_, _| "(float)v0".to_owned());
    let out = apply(p, floats, &links, &sums.shape);
    Some(p.reshape(&out, shape))
}
