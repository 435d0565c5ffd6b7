//! The right-hand side of a product, laid out for the micro-kernel.
//!
//! Columns are cut into panels as wide as a tile, and each panel is stored row by row. The last
//! panel is only as wide as it needs to be, in whole vectors.

use super::crossed::CrossedColumns;
use crate::buffer::{AlignedBuffer, SharedOutput, volume};
use crate::simd::{Backend, FLOATS, Factors, Simd, vectorized};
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
    /// A product of integers names its own.
    pub(super) factors: Factors,
    pub(super) rows: usize,
    pub(super) cols: usize,
    /// If this is set, the columns are scaled.
    pub(super) crossed: Option<CrossedColumns>,
}

fn buffer_for(cpu: &Cpu, rows: usize, cols: usize) -> AlignedBuffer {
    let lanes = cpu.backend.widths().0;
    AlignedBuffer::for_weights(cpu, volume(&[rows, cols.div_ceil(lanes), lanes]))
}

impl PackedMatrix {
    pub fn new(cpu: &Cpu, matrix: Matrix) -> Self {
        Self::reusing(buffer_for(cpu, matrix.rows, matrix.cols), cpu, matrix)
    }

    /// Makes products faster on some processors. Their rounding is then relative to the lengths of
    /// a row and a column.
    #[must_use]
    pub fn for_many_uses(self, cpu: &Cpu) -> Self {
        self.crossed_if_faster(cpu, 1)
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
        Self { buffer, backend, factors: FLOATS, rows, cols, crossed: None }
    }

    /// Packs a matrix whose columns `fill` writes, so that it never exists as a whole unpacked.
    pub(crate) fn from_columns(
        cpu: &Cpu,
        rows: usize,
        cols: usize,
        fill: impl Fn(usize, &mut [f32]) + Sync,
    ) -> Self {
        let (mut buffer, backend) = (buffer_for(cpu, rows, cols), cpu.backend);
        let (lanes, panel_width) = backend.widths();
        let packed = buffer.reserve(volume(&[rows, cols.div_ceil(lanes), lanes]));
        cpu.for_each_chunk(packed, rows.saturating_mul(panel_width), |index, panel| {
            let (mut columns, width) = (vec![0.0; rows * lanes], panel.len() / rows);
            for left in (0..width).step_by(lanes) {
                for (col, column) in (index * panel_width + left..).zip(columns.chunks_mut(rows)) {
                    if col < cols { fill(col, column) } else { column.fill(0.0) }
                }
                let block = Matrix::new(&columns, lanes, rows).transposed();
                vectorized!(backend, simd => copy_matrix(simd, block, &mut panel[left..], width));
            }
        });
        Self { buffer, backend, factors: FLOATS, rows, cols, crossed: None }
    }

    /// For each list of factors, the matrix of the weighted sums of `terms`, which has the sizes
    /// `[cols, rows, N]`.
    pub(crate) fn weighted_sums<const N: usize>(
        cpu: &Cpu,
        terms: &[f32],
        [rows, cols]: [usize; 2],
        factors: &[[f32; N]],
    ) -> Vec<Self> {
        let (backend, (lanes, panel_width)) = (cpu.backend, cpu.backend.widths());
        let mut buffers: Vec<_> = factors.iter().map(|_| buffer_for(cpu, rows, cols)).collect();
        let len = rows * cols.next_multiple_of(lanes);
        let starts: Vec<_> =
            buffers.iter_mut().map(|it| SharedOutput::new(it.reserve(len))).collect();
        cpu.for_each(cols.div_ceil(panel_width), |panel| {
            let left = panel * panel_width;
            let own = Matrix::new(terms, cols, rows * N).block(left..cols.min(left + panel_width), 0..rows * N);
            let width = own.rows.next_multiple_of(lanes);
            let mut turned = vec![0.0; rows * N * width];
            vectorized!(backend, s => {
                copy_matrix(s, own.transposed(), &mut turned, width);
                for (factors, start) in factors.iter().zip(&starts) {
                    // SAFETY: this is the panel's own part of a buffer of `len` values.
                    let out = unsafe { std::slice::from_raw_parts_mut(start.start().add(left * rows), rows * width) };
                    weigh_rows(s, &turned, factors, width, out);
                }
            });
        });
        buffers
            .into_iter()
            .map(|buffer| Self { buffer, backend, factors: FLOATS, rows, cols, crossed: None })
            .collect()
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn cols(&self) -> usize {
        self.cols
    }
}

/// Each row of `out` is the weighted sum of `N` rows of `terms`. Rows are whole vectors.
#[inline(always)]
fn weigh_rows<S: Simd, const N: usize>(
    s: S,
    terms: &[f32],
    factors: &[f32; N],
    width: usize,
    out: &mut [f32],
) {
    for (terms, out) in terms.chunks_exact(N * width).zip(out.chunks_exact_mut(width)) {
        for (index, out) in out.chunks_exact_mut(S::LANES).enumerate() {
            let mut sum = s.splat(0.0);
            for (row, &factor) in factors.iter().enumerate() {
                let term = s.read(&terms[row * width + index * S::LANES..][..S::LANES]);
                sum = s.mul_add(term, s.splat(factor), sum);
            }
            s.write(out, sum);
        }
    }
}

impl fmt::Debug for PackedMatrix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PackedMatrix({}x{})", self.rows, self.cols)
    }
}
