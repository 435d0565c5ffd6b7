//! Products whose factors are rounded to bfloat16, and summed as floats.
//!
//! Two neighbours along the depth share the 32 bits of a float, and go through the same packing and
//! blocking.

use super::{KEPT_VALUES, multiply_matrix};
use crate::buffer::AlignedBuffer;
use crate::quantize::to_words;
use crate::simd::BFLOATS;
use crate::{Cpu, Epilogue, Matrix, PackedMatrix};
use std::cell::Cell;

thread_local! {
    static ROUNDED: Cell<AlignedBuffer> = Cell::default();
}

/// To the nearest, and to even at a tie. It has no branch, so that loops over it are vectorised.
#[inline(always)]
fn round(value: f32) -> u16 {
    let bits = value.to_bits();
    let nearest = bits.wrapping_add(0x7fff + (bits >> 16 & 1));
    ((if value.is_nan() { f32::NAN.to_bits() } else { nearest }) >> 16) as u16
}

/// Writes rows of `len` values as rows of pairs. An odd row ends in a zero.
pub(crate) fn round_rows(cpu: &Cpu, values: &[f32], len: usize, out: &mut [f32]) {
    to_words(cpu, values, len, out, round);
}

/// Lends `body` what [`round_rows`] makes of the values.
pub(crate) fn with_rounded(cpu: &Cpu, values: &[f32], len: usize, body: impl FnOnce(&[f32])) {
    let mut buffer = ROUNDED.take();
    let pairs = buffer.reserve(values.len() / len.max(1) * len.div_ceil(2));
    round_rows(cpu, values, len, pairs);
    body(pairs);
    if buffer.values().len() <= KEPT_VALUES {
        ROUNDED.set(buffer);
    }
}

impl PackedMatrix {
    /// Declares that the values are pairs from [`round_rows`].
    pub(crate) fn of_bfloats(self) -> Self {
        assert!(self.backend.has_bfloats(), "the processor has no bfloat16 products");
        Self { factors: BFLOATS, ..self }
    }
}

/// Like a [`PackedMatrix`], in half the memory. It needs a [`Cpu`] that
/// [rounds factors](Cpu::rounds_factors).
#[derive(Debug)]
pub struct RoundedMatrix {
    pairs: PackedMatrix,
    rows: usize,
}

impl RoundedMatrix {
    pub fn new(cpu: &Cpu, matrix: Matrix) -> Self {
        let Matrix { data, rows, cols, row_stride, col_stride } = matrix;
        let depth = rows.div_ceil(2);
        let pairs = if row_stride == 1 {
            PackedMatrix::from_columns(cpu, depth, cols, |col, column| {
                round_rows(cpu, &data[col * col_stride..][..rows], rows, column);
            })
        } else {
            let mut pairs = crate::zeros(depth * cols);
            cpu.for_each_chunk(&mut pairs, cols, |index, pairs| {
                // The first of a pair is its low half.
                for row in 2 * index..rows.min(2 * index + 2) {
                    let (values, shift) = (&data[row * row_stride..], 16 * (row % 2));
                    let insert = |(pair, &value): (&mut f32, &f32)| {
                        *pair = f32::from_bits(pair.to_bits() | u32::from(round(value)) << shift);
                    };
                    cpu.vectorized(
                        #[inline(always)]
                        || match col_stride {
                            1 => pairs.iter_mut().zip(values).for_each(insert),
                            _ => {
                                let values = (0..cols).map(|col| &values[col * col_stride]);
                                pairs.iter_mut().zip(values).for_each(insert);
                            }
                        },
                    );
                }
            });
            PackedMatrix::new(cpu, Matrix::new(&pairs, depth, cols))
        };
        Self { pairs: pairs.of_bfloats(), rows }
    }
}

/// Like [`matmul_packed`](super::matmul_packed) for the row-major `a`, which has `rows` rows.
pub fn matmul_rounded(
    cpu: &Cpu,
    (a, rows): (&[f32], usize),
    b: &RoundedMatrix,
    out: &mut [f32],
    epilogue: &Epilogue,
) {
    with_rounded(cpu, Matrix::new(a, rows, b.rows).data, b.rows, |pairs| {
        multiply_matrix(cpu, Matrix::new(pairs, rows, b.pairs.rows), &b.pairs, out, None, epilogue);
    });
}
