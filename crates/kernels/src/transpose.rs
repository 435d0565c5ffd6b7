//! Copies that change a matrix's layout.

use crate::buffer::{SharedOutput, assert_len};
use crate::simd::{Simd, prefetch, vectorized};
use crate::{Cpu, Matrix};

/// Values in a block, of which the input and the output both fit in L1.
const BLOCK_VALUES: usize = 4096;
const BLOCK_SIDE: usize = 64;
const BLOCKS_PER_TASK: usize = 8;
/// The processor does not foresee short rows that lie far apart.
const ROWS_AHEAD: usize = 12;

/// Writes the transpose of the row-major `rows` by `cols` matrix `input` to `out`.
pub fn transpose(cpu: &Cpu, input: &[f32], rows: usize, cols: usize, out: &mut [f32]) {
    let source = Matrix::new(input, rows, cols).transposed();
    assert_len("the output", out, &[cols, rows]);
    if rows <= 1 || cols <= 1 {
        return out.copy_from_slice(input);
    }
    let height = cols.min(BLOCK_VALUES / rows.min(BLOCK_SIDE));
    let width = rows.min(BLOCK_VALUES / cols.min(BLOCK_SIDE));
    let across = rows.div_ceil(width);
    let blocks = cols.div_ceil(height) * across;
    let out = SharedOutput::new(out);
    cpu.for_each(blocks.div_ceil(BLOCKS_PER_TASK), |task| {
        for index in (task * BLOCKS_PER_TASK..blocks).take(BLOCKS_PER_TASK) {
            let (top, left) = (index / across * height, index % across * width);
            let block = source.block(top..cols.min(top + height), left..rows.min(left + width));
            let to = out.start().wrapping_add(top * rows + left);
            // SAFETY: the blocks are disjoint parts of `out`, whose length was checked.
            vectorized!(cpu.backend, simd => unsafe { copy_raw(simd, block, to, rows) });
        }
    });
}

/// Copies a matrix that is not empty into rows that start `stride` apart.
#[inline(always)]
pub(crate) fn copy_matrix<S: Simd>(simd: S, from: Matrix, to: &mut [f32], stride: usize) {
    // With a stride of zero, a matrix can be larger than any memory.
    let len = (from.rows - 1).saturating_mul(stride).saturating_add(from.cols);
    assert!(len <= to.len(), "the copy does not fit");
    // SAFETY: checked on the line above.
    unsafe { copy_raw(simd, from, to.as_mut_ptr(), stride) }
}

/// # Safety
/// `to` must have room for the rows of `from`, `stride` apart.
#[inline(always)]
unsafe fn copy_raw<S: Simd>(simd: S, from: Matrix, to: *mut f32, stride: usize) {
    let Matrix { data, rows, cols, row_stride, col_stride } = from;
    let from = data.as_ptr();
    // SAFETY: every access is to an element `(row, col)` below `(rows, cols)`. `Matrix` guarantees
    // those on one side, and the caller on the other.
    unsafe {
        if col_stride == 1 {
            for row in 0..rows {
                for vector in 0..cols.div_ceil(S::LANES) {
                    let col = vector * S::LANES;
                    prefetch(from.wrapping_add((row + ROWS_AHEAD) * row_stride + col));
                    let values = simd.load_up_to(from.add(row * row_stride + col), cols - col);
                    simd.store_up_to(to.add(row * stride + col), cols - col, values);
                }
            }
        } else if row_stride == 1 && rows >= 8 && cols >= 8 {
            // The last square of each direction overlaps the one before it.
            for row in (0..rows.div_ceil(8)).map(|square| (square * 8).min(rows - 8)) {
                for col in (0..cols.div_ceil(8)).map(|square| (square * 8).min(cols - 8)) {
                    simd.transpose_8x8(
                        from.add(col * col_stride + row),
                        col_stride,
                        to.add(row * stride + col),
                        stride,
                    );
                }
            }
        } else if row_stride == 1 && stride == cols && cols == 3 {
            // The planes of a colour image, in a loop that the compiler vectorises.
            let [red, green, blue] = [0, 1, 2].map(|col| &data[col * col_stride..][..rows]);
            let pixels = std::slice::from_raw_parts_mut(to.cast::<[f32; 3]>(), rows);
            for row in 0..rows {
                pixels[row] = [red[row], green[row], blue[row]];
            }
        } else if rows > cols {
            for col in 0..cols {
                for row in 0..rows {
                    *to.add(row * stride + col) = *from.add(row * row_stride + col * col_stride);
                }
            }
        } else {
            for row in 0..rows {
                for col in 0..cols {
                    *to.add(row * stride + col) = *from.add(row * row_stride + col * col_stride);
                }
            }
        }
    }
}
