//! Matrix products.

mod bfloat;
mod blocks;
mod crossed;
mod depth;
mod driver;
mod integers;
mod pack;
mod tile;
mod vector;

pub use bfloat::{RoundedMatrix, matmul_rounded};
pub(crate) use bfloat::{round_rows, with_rounded};
pub use blocks::{BlockWeights, PackedBlocks, matmul_blocks};
pub(crate) use depth::BLOCK_DEPTH;
pub(crate) use driver::{Block, Rows, multiply};
pub(crate) use integers::{Integers, Remainder};
pub use pack::PackedMatrix;
pub(crate) use tile::add_step;

use crate::buffer::{AlignedBuffer, assert_len, odd_lines};
use crate::simd::{Backend, vectorized};
use crate::transpose::copy_matrix;
use crate::{Cpu, Epilogue, Matrix};
use std::cell::Cell;

/// A thread keeps its packing buffer between products only up to this many values.
const KEPT_VALUES: usize = 4 << 20;

thread_local! {
    static PACKING: Cell<AlignedBuffer> = Cell::default();
}

/// Writes `a * b`, through the epilogue, to the row-major `out`.
pub fn matmul_packed(cpu: &Cpu, a: Matrix, b: &PackedMatrix, out: &mut [f32], epilogue: &Epilogue) {
    multiply_matrix(cpu, a, b, out, None, epilogue);
}

/// [`multiply`] for a left-hand side that is a plain matrix.
pub(crate) fn multiply_matrix(
    cpu: &Cpu,
    a: Matrix,
    b: &PackedMatrix,
    out: &mut [f32],
    integers: Option<Integers>,
    epilogue: &Epilogue,
) {
    assert_eq!(a.cols, b.rows, "the inner sizes of the product differ");
    let rows = MatrixRows { matrix: a, backend: cpu.backend };
    multiply(cpu, &rows, b, out, (0, b.cols), integers, epilogue);
}

/// Writes `a * b` to the row-major `out`. If `b` is used again, [`matmul_packed`] is faster.
pub fn matmul(cpu: &Cpu, a: Matrix, b: Matrix, out: &mut [f32]) {
    assert_eq!(a.cols, b.rows, "the inner sizes of the product differ");
    assert_len("the output", out, &[a.rows, b.cols]);
    if out.is_empty() || a.cols == 0 {
        return out.fill(0.0);
    }
    if a.rows == 1 && a.col_stride == 1 && (b.col_stride == 1 || b.row_stride == 1) {
        return vector::multiply(cpu, &a.data[..a.cols], b, out);
    }
    let packed = PackedMatrix::reusing(PACKING.take(), cpu, b);
    matmul_packed(cpu, a, &packed, out, &Epilogue::default());
    if packed.buffer.values().len() <= KEPT_VALUES {
        PACKING.set(packed.buffer);
    }
}

struct MatrixRows<'a> {
    matrix: Matrix<'a>,
    backend: Backend,
}

// SAFETY: each pointer is to a row of the block, in the matrix or in a copy.
unsafe impl Rows for MatrixRows<'_> {
    fn count(&self) -> usize {
        self.matrix.rows
    }

    fn runs(&self) -> usize {
        1
    }

    fn run_len(&self) -> usize {
        self.matrix.cols
    }

    fn locate(&self, block: &Block, spare: &mut AlignedBuffer, starts: &mut [*const f32]) {
        let source = self.matrix.block(block.rows.clone(), block.part.clone());
        let (values, stride) = if source.col_stride != 1 {
            let stride = odd_lines(source.cols);
            let copy = spare.reserve(source.rows * stride);
            vectorized!(self.backend, simd => copy_matrix(simd, source, copy, stride));
            (&*copy, stride)
        } else {
            (source.data, source.row_stride)
        };
        for (row, start) in starts.iter_mut().enumerate() {
            *start = values.as_ptr().wrapping_add(row * stride);
        }
    }
}
