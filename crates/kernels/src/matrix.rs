//! A strided view of a slice as a matrix.

use crate::buffer::assert_len;
use std::ops::Range;

/// A matrix whose element `(row, col)` is `data[row * row_stride + col * col_stride]`.
#[derive(Clone, Copy, Debug)]
pub struct Matrix<'a> {
    pub(crate) data: &'a [f32],
    pub(crate) rows: usize,
    pub(crate) cols: usize,
    pub(crate) row_stride: usize,
    pub(crate) col_stride: usize,
}

impl<'a> Matrix<'a> {
    /// A row-major matrix. Panics unless `data` has exactly `rows * cols` values.
    #[track_caller]
    pub fn new(data: &'a [f32], rows: usize, cols: usize) -> Self {
        assert_len("the matrix", data, &[rows, cols]);
        Self { data, rows, cols, row_stride: cols, col_stride: 1 }
    }

    /// Strides count values and may be zero. Panics if an element lies outside `data`.
    #[track_caller]
    pub fn strided(
        data: &'a [f32],
        rows: usize,
        cols: usize,
        row_stride: usize,
        col_stride: usize,
    ) -> Self {
        if rows > 0 && cols > 0 {
            let last = (rows - 1)
                .saturating_mul(row_stride)
                .saturating_add((cols - 1).saturating_mul(col_stride));
            assert!(
                last < data.len(),
                "a {rows}x{cols} matrix with strides {row_stride} and {col_stride} \
                 does not fit in {} values",
                data.len()
            );
        }
        Self { data, rows, cols, row_stride, col_stride }
    }

    #[must_use]
    pub fn transposed(self) -> Self {
        let Self { data, rows, cols, row_stride, col_stride } = self;
        Self { data, rows: cols, cols: rows, row_stride: col_stride, col_stride: row_stride }
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn cols(&self) -> usize {
        self.cols
    }

    /// A part that is not empty.
    #[inline]
    pub(crate) fn block(self, rows: Range<usize>, cols: Range<usize>) -> Self {
        assert!(rows.end <= self.rows && cols.end <= self.cols);
        let data = &self.data[rows.start * self.row_stride + cols.start * self.col_stride..];
        Self { data, rows: rows.len(), cols: cols.len(), ..self }
    }
}
