//! The right-hand side of a product, laid out for the micro-kernel.
//!
//! Columns are cut into panels as wide as a tile, and each panel is stored row by row. The last
//! panel is only as wide as it needs to be, in whole vectors.

use crate::buffer::{AlignedBuffer, volume};
use crate::simd::{Backend, vectorized};
use crate::transpose::copy_matrix;
use crate::{Cpu, Matrix};
use std::fmt;

/// A task packs at least this many columns, so that it reads several cache lines of each row.
const TASK_COLS: usize = 128;
const TASK_VALUES: usize = 32 * 1024;

/// A matrix prepared once for many products, on any [`Cpu`] with the same instruction set.
pub struct PackedMatrix {
    pub(super) buffer: AlignedBuffer,
    pub(super) backend: Backend,
    pub(super) rows: usize,
    pub(super) cols: usize,
}

impl PackedMatrix {
    pub fn new(cpu: &Cpu, matrix: Matrix) -> Self {
        Self::reusing(AlignedBuffer::default(), cpu, matrix)
    }

    pub(super) fn reusing(mut buffer: AlignedBuffer, cpu: &Cpu, matrix: Matrix) -> Self {
        let (Matrix { rows, cols, .. }, backend) = (matrix, cpu.backend);
        let (lanes, panel_width) = backend.widths();
        let packed = buffer.reserve(volume(&[rows, cols.div_ceil(lanes), lanes]));
        let task_cols = (TASK_VALUES / rows.max(1)).max(1).next_multiple_of(TASK_COLS);
        // Follow the source's contiguous direction: across the panels, or down each.
        let band = if matrix.col_stride == 1 { 16 } else { rows };
        cpu.for_each_chunk(packed, rows.saturating_mul(task_cols), |task, panels| {
            for top in (0..rows).step_by(band) {
                let bottom = rows.min(top + band);
                for (index, panel) in panels.chunks_mut(rows * panel_width).enumerate() {
                    let left = task * task_cols + index * panel_width;
                    let block = matrix.block(top..bottom, left..cols.min(left + panel_width));
                    let width = block.cols.next_multiple_of(lanes);
                    let to = &mut panel[top * width..bottom * width];
                    if block.cols < width {
                        to.fill(0.0);
                    }
                    vectorized!(backend, simd => copy_matrix(simd, block, to, width));
                }
            }
        });
        Self { buffer, backend, rows, cols }
    }

    /// Packs a matrix whose columns `fill` writes, so that it never exists as a whole unpacked.
    pub(crate) fn from_columns(
        cpu: &Cpu,
        rows: usize,
        cols: usize,
        fill: impl Fn(usize, &mut [f32]) + Sync,
    ) -> Self {
        let (mut buffer, backend) = (AlignedBuffer::default(), cpu.backend);
        let (lanes, panel_width) = backend.widths();
        let packed = buffer.reserve(volume(&[rows, cols.div_ceil(lanes), lanes]));
        cpu.for_each_chunk(packed, rows.saturating_mul(panel_width), |index, panel| {
            let (mut columns, width) = (vec![0.0; panel.len()], panel.len() / rows);
            for (col, column) in (index * panel_width..cols).zip(columns.chunks_mut(rows)) {
                fill(col, column);
            }
            let block = Matrix::new(&columns, width, rows).transposed();
            vectorized!(backend, simd => copy_matrix(simd, block, panel, width));
        });
        Self { buffer, backend, rows, cols }
    }

    /// The sum of matrices of one size, each times its factor. There must be at least one.
    pub(crate) fn weighted_sum(cpu: &Cpu, terms: &[(&Self, f32)]) -> Self {
        let (&Self { backend, rows, cols, .. }, mut buffer) =
            (terms[0].0, AlignedBuffer::default());
        // A new buffer is full of zeros.
        let sum = buffer.reserve(rows * cols.next_multiple_of(backend.widths().0));
        const RUN: usize = 4096;
        cpu.for_each_chunk(sum, RUN, |index, sum| {
            for &(matrix, factor) in terms {
                let values = &matrix.buffer.values()[index * RUN..];
                sum.iter_mut().zip(values).for_each(|(sum, value)| *sum += factor * value);
            }
        });
        Self { buffer, backend, rows, cols }
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn cols(&self) -> usize {
        self.cols
    }
}

impl fmt::Debug for PackedMatrix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PackedMatrix({}x{})", self.rows, self.cols)
    }
}
