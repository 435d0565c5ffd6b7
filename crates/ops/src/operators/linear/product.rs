//! The matrix product under MatMul, Gemm and the convolutions.

use onnxsmith_kernels::{Cpu, Matrix};
use onnxsmith_tensor::Number;

use crate::operators::prelude::*;

/// A type in which products are summed.
pub(crate) trait Accumulator: Number {
    fn plus(self, other: Self) -> Self;

    /// `out = a * b`, for row-major matrices with `[rows, depth, columns]`.
    fn product(cpu: &Cpu, a: &[Self], b: &[Self], sizes: [usize; 3], out: &mut [Self]);
}

impl Accumulator for f32 {
    fn plus(self, other: f32) -> f32 {
        self + other
    }

    fn product(
        cpu: &Cpu,
        a: &[f32],
        b: &[f32],
        [rows, depth, columns]: [usize; 3],
        out: &mut [f32],
    ) {
        onnxsmith_kernels::matmul(
            cpu,
            Matrix::new(a, rows, depth),
            Matrix::new(b, depth, columns),
            out,
        );
    }
}

macro_rules! plain_accumulators {
    ($($type:ty: $add:expr, $multiply:expr;)*) => {$(
        impl Accumulator for $type {
            fn plus(self, other: Self) -> Self {
                $add(self, other)
            }

            fn product(_: &Cpu, a: &[Self], b: &[Self], [rows, depth, columns]: [usize; 3], out: &mut [Self]) {
                out.fill(Self::default());
                for (row, k) in (0..rows).flat_map(|row| (0..depth).map(move |k| (row, k))) {
                    for (sum, &b) in out[row * columns..][..columns].iter_mut().zip(&b[k * columns..]) {
                        *sum = $add(*sum, $multiply(a[row * depth + k], b));
                    }
                }
            }
        }
    )*};
}

plain_accumulators! {
    f64: std::ops::Add::add, std::ops::Mul::mul;
    i64: i64::wrapping_add, i64::wrapping_mul;
}

/// Evaluates `$body` with `$T` as the [`Accumulator`] for an element type, and casts the result back.
macro_rules! accumulating {
    ($dtype:expr, $T:ident => $body:expr) => {{
        let wide = match $dtype {
            DType::F64 => DType::F64,
            dtype if dtype.is_float() => DType::F32,
            _ => DType::I64,
        };
        let result: Result<Tensor> = dispatch!([F32 f32, F64 f64, I64 i64], wide, $T => $body, else Err(walk::unsupported(wide)));
        result.and_then(|tensor| Ok(tensor.cast($dtype)?))
    }};
}

pub(crate) use accumulating;

/// The product of two stacks of matrices, of rank 2 or more, whose leading axes broadcast.
pub(crate) fn stacked_product(cpu: &Cpu, a: &Tensor, b: &Tensor) -> Result<Tensor> {
    accumulating!(a.dtype(), T => stacked::<T>(cpu, a, b))
}

fn stacked<T: Accumulator>(cpu: &Cpu, a: &Tensor, b: &Tensor) -> Result<Tensor> {
    let (Some((a_stack, &[rows, depth])), Some((b_stack, &[_, columns]))) =
        (a.shape().split_last_chunk(), b.shape().split_last_chunk())
    else {
        return Err(fault!(Operands, "a matrix needs two axes"));
    };
    let rank = a_stack.len().max(b_stack.len());
    let size = |stack: &[usize], axis: usize| {
        (axis + stack.len()).checked_sub(rank).map_or(1, |axis| stack[axis])
    };
    let stack: Vec<usize> =
        (0..rank).map(|axis| size(a_stack, axis).max(size(b_stack, axis))).collect();
    let shape = [&stack[..], &[rows, columns]].concat();

    let (a, b) = (a.cast(T::DTYPE)?, b.cast(T::DTYPE)?);
    let (a, b) = (a.read_once::<T>()?, b.read_once::<T>()?);
    let mut out = vec![T::default(); shape.iter().product()];
    if b_stack.iter().all(|&size| size == 1) {
        T::product(cpu, &a, &b, [out.len() / columns, depth, columns], &mut out);
    } else {
        let [a_indices, b_indices] = [a_stack, b_stack]
            .map(|own| walk::offsets(&stack, &walk::broadcast_strides(own, rank)));
        for ((out, i), j) in out.chunks_exact_mut(rows * columns).zip(a_indices).zip(b_indices) {
            T::product(
                cpu,
                &a[i * rows * depth..][..rows * depth],
                &b[j * depth * columns..][..depth * columns],
                [rows, depth, columns],
                out,
            );
        }
    }
    Ok(Tensor::new(&shape, out)?)
}

/// Checks that the summed axes of the first two operands have one size.
pub(crate) fn check_depth(a: &Dim, b: &Dim) -> Result<()> {
    if a.differs(b) {
        let fault =
            fault!(Operands, "a matrix with {a} columns cannot be multiplied by one with {b} rows");
        return Err(fault.at_input(1, format!("{b} rows")).at_input(0, format!("{a} columns")));
    }
    Ok(())
}
