//! One row times a matrix that is read in place, since packing would cost more than the product.

use crate::simd::{Simd, vectorized};
use crate::{Cpu, Matrix};

const TASK_WORK: usize = 64 * 1024;
/// Rows or columns of the matrix that are read side by side.
const STREAMS: usize = 4;

/// One of the strides of `b` must be 1, and `b` must not be empty.
pub(super) fn multiply(cpu: &Cpu, a: &[f32], b: Matrix, out: &mut [f32]) {
    let task_cols = (TASK_WORK / b.rows).max(b.cols / cpu.threads()).max(1).next_multiple_of(64);
    cpu.for_each_chunk(out, task_cols, |task, out| {
        let b = b.block(0..b.rows, task * task_cols..task * task_cols + out.len());
        if b.col_stride == 1 {
            vectorized!(cpu.backend, simd => sum_rows(simd, a, b, out));
        } else {
            vectorized!(cpu.backend, simd => dot_columns(simd, a, b, out));
        }
    });
}

#[inline(always)]
fn sum_rows<S: Simd>(s: S, a: &[f32], b: Matrix, out: &mut [f32]) {
    out.fill(0.0);
    let (sets, rest) = a.as_chunks::<STREAMS>();
    for (index, factors) in sets.iter().enumerate() {
        add_scaled_rows(s, *factors, &b.data[index * STREAMS * b.row_stride..], b.row_stride, out);
    }
    for (row, &factor) in (sets.len() * STREAMS..).zip(rest) {
        add_scaled_rows(s, [factor], &b.data[row * b.row_stride..], 0, out);
    }
}

#[inline(always)]
fn add_scaled_rows<S: Simd, const N: usize>(
    s: S,
    factors: [f32; N],
    rows: &[f32],
    stride: usize,
    out: &mut [f32],
) {
    assert!((N - 1) * stride + out.len() <= rows.len());
    for (index, out) in out.chunks_mut(S::LANES).enumerate() {
        let mut sum = s.read(out);
        for (row, &factor) in factors.iter().enumerate() {
            // SAFETY: the assertion covers every column of every row.
            let values = unsafe {
                s.load_up_to(rows.as_ptr().add(row * stride + index * S::LANES), out.len())
            };
            sum = s.mul_add(s.splat(factor), values, sum);
        }
        s.write(out, sum);
    }
}

#[inline(always)]
fn dot_columns<S: Simd>(s: S, a: &[f32], b: Matrix, out: &mut [f32]) {
    for (set, out) in out.chunks_mut(STREAMS).enumerate() {
        // A short last set repeats its last column.
        let columns: [&[f32]; STREAMS] = std::array::from_fn(|i| {
            &b.data[(set * STREAMS + i).min(b.cols - 1) * b.col_stride..][..a.len()]
        });
        let mut sums = [s.splat(0.0); STREAMS];
        for (index, a) in a.chunks(S::LANES).enumerate() {
            let factors = s.read(a);
            for (sum, column) in sums.iter_mut().zip(columns) {
                // SAFETY: each column is as long as the whole of `a`.
                let values =
                    unsafe { s.load_up_to(column.as_ptr().add(index * S::LANES), a.len()) };
                *sum = s.mul_add(factors, values, *sum);
            }
        }
        for (out, sum) in out.iter_mut().zip(sums) {
            *out = s.sum_of_lanes(sum);
        }
    }
}
