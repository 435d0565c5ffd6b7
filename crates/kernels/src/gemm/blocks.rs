//! Products with weights of a few bits, which have a scale and a zero point for each block of a column.
//!
//! The codes that follow each other in a column share the 32 bits of a float, and are packed like one.

// Indices of constant range are what lets the compiler keep the arrays in registers.
#![allow(clippy::needless_range_loop)]

use super::{MatrixRows, PACKING, PackedMatrix, multiply};
use crate::buffer::assert_len;
use crate::simd::{FLOATS, Simd, prefetch, vectorized};
use crate::{Cpu, Epilogue, Matrix, activate_in_place};
use std::ops::Range;

/// Up to so many rows, decoding the weights for each row is faster than storing them decoded.
const FEW_ROWS: usize = 3;
/// So many decoded weights stay in L2.
const STRIP_VALUES: usize = 96 * 1024;
const TASK_WEIGHTS: usize = 128 * 1024;
/// In values.
const PREFETCH_DISTANCE: usize = 512;

/// A weight is `(code - zero) * scale`. All three are stored column by column.
pub struct BlockWeights<'a> {
    /// Each column fills whole blocks, from the lowest bits of each byte on.
    pub codes: &'a [u8],
    /// 2, 4 or 8.
    pub bits: usize,
    pub depth: usize,
    /// A multiple of 16.
    pub block: usize,
    pub scales: &'a [f32],
    pub zeros: &'a [f32],
}

/// Weights prepared once for any [`Cpu`] with the same instruction set.
pub struct PackedBlocks {
    /// For each block a row of scales, one of zero points, and the rows of codes.
    packed: PackedMatrix,
    bits: usize,
    depth: usize,
    block: usize,
}

impl PackedBlocks {
    pub fn new(cpu: &Cpu, weights: &BlockWeights) -> Self {
        let &BlockWeights { codes, bits, depth, block, scales, zeros } = weights;
        assert!([2, 4, 8].contains(&bits) && depth > 0 && block > 0 && block.is_multiple_of(16));
        let (blocks, words) = (depth.div_ceil(block), block * bits / 32);
        let cols = scales.len() / blocks;
        assert_len("the zero points", zeros, &[cols, blocks]);
        let codes = codes.as_chunks().0;
        assert_eq!(codes.len(), cols * blocks * words, "the codes do not fill the blocks");
        let packed = PackedMatrix::from_columns(cpu, blocks * (2 + words), cols, |col, column| {
            for (at, out) in (col * blocks..).zip(column.chunks_exact_mut(2 + words)) {
                (out[0], out[1]) = (scales[at], zeros[at]);
                for (word, &bytes) in out[2..].iter_mut().zip(&codes[at * words..]) {
                    *word = f32::from_le_bytes(bytes);
                }
            }
        });
        Self { packed, bits, depth, block }
    }

    pub fn rows(&self) -> usize {
        self.depth
    }

    pub fn cols(&self) -> usize {
        self.packed.cols
    }

    /// The rows of the panel that starts at a column, and their length.
    #[inline(always)]
    fn panel<S: Simd>(&self, left: usize) -> (&[f32], usize) {
        let width = (self.cols() - left).next_multiple_of(S::LANES).min(S::LANES * S::TILE_VECTORS);
        (&self.packed.buffer.values()[left * self.packed.rows..][..width * self.packed.rows], width)
    }

    /// Writes one row's products with the columns from `first` on. The row fills whole blocks.
    #[inline(always)]
    fn multiply_row<S: Simd>(&self, s: S, row: &[f32], first: usize, out: &mut [f32]) {
        for (index, out) in out.chunks_mut(S::LANES * S::TILE_VECTORS).enumerate() {
            let (panel, width) = self.panel::<S>(first + index * S::LANES * S::TILE_VECTORS);
            match width / S::LANES {
                4 => self.multiply_part::<S, 4>(s, row, panel, (width, 0), out),
                2 => self.multiply_part::<S, 2>(s, row, panel, (width, 0), out),
                _ => {
                    for (v, out) in out.chunks_mut(S::LANES).enumerate() {
                        self.multiply_part::<S, 1>(s, row, panel, (width, v * S::LANES), out);
                    }
                }
            }
        }
    }

    #[inline(always)]
    fn multiply_part<S: Simd, const VECTORS: usize>(
        &self,
        s: S,
        row: &[f32],
        panel: &[f32],
        (width, left): (usize, usize),
        out: &mut [f32],
    ) {
        let (per_word, mut totals) = (32 / self.bits, [s.splat(0.0); VECTORS]);
        let blocks = panel.chunks_exact((2 + self.block / per_word) * width);
        for (rows, factors) in blocks.zip(row.chunks_exact(self.block)) {
            let zeros = read::<S, VECTORS>(s, &rows[width + left..]);
            let mut sums = [s.splat(0.0); VECTORS];
            for word in 0..factors.len() >> per_word.ilog2() {
                let codes = &rows[(2 + word) * width + left..];
                for v in 0..VECTORS {
                    prefetch(codes.as_ptr().wrapping_add(PREFETCH_DISTANCE + v * S::LANES));
                }
                let codes = read::<S, VECTORS>(s, codes);
                for (place, &factor) in factors[word * per_word..][..per_word].iter().enumerate() {
                    for v in 0..VECTORS {
                        let weight = s.sub(self.code(s, codes[v], place), zeros[v]);
                        sums[v] = s.mul_add(s.splat(factor), weight, sums[v]);
                    }
                }
            }
            let scales = read::<S, VECTORS>(s, &rows[left..]);
            for v in 0..VECTORS {
                totals[v] = s.mul_add(sums[v], scales[v], totals[v]);
            }
        }
        for v in 0..VECTORS {
            s.write(&mut out[v * S::LANES..], totals[v]);
        }
    }

    #[inline(always)]
    fn code<S: Simd>(&self, s: S, word: S::Vector, place: usize) -> S::Vector {
        s.integers_to_floats(s.bit_field(word, (place * self.bits) as u32, (1 << self.bits) - 1))
    }

    /// Writes the panel that starts at a column as floats.
    #[inline(always)]
    fn decode<S: Simd>(&self, s: S, left: usize, out: &mut [f32]) {
        let ((panel, width), per_word) = (self.panel::<S>(left), 32 / self.bits);
        let blocks = panel.chunks_exact((2 + self.block / per_word) * width);
        for (rows, out) in blocks.zip(out.chunks_mut(self.block * width)) {
            for (word, out) in out.chunks_mut(per_word * width).enumerate() {
                for col in (0..width / S::LANES).map(|v| v * S::LANES) {
                    let [scale] = read(s, &rows[col..]);
                    let [zero] = read(s, &rows[width + col..]);
                    let [codes] = read(s, &rows[(2 + word) * width + col..]);
                    let mut place = 0;
                    while let Some(out) =
                        out.get_mut(place * width + col..place * width + col + S::LANES)
                    {
                        s.write(out, s.mul(s.sub(self.code(s, codes, place), zero), scale));
                        place += 1;
                    }
                }
            }
        }
    }

    fn decoded(&self, cpu: &Cpu, cols: Range<usize>) -> PackedMatrix {
        let (backend, (lanes, panel_width)) = (cpu.backend, cpu.backend.widths());
        let mut buffer = PACKING.take();
        let room = buffer.reserve(self.depth * cols.len().next_multiple_of(lanes));
        cpu.for_each_chunk(room, self.depth * panel_width, |index, out| {
            vectorized!(backend, simd => self.decode(simd, cols.start + index * panel_width, out));
        });
        PackedMatrix {
            buffer,
            backend,
            factors: FLOATS,
            rows: self.depth,
            cols: cols.len(),
            crossed: None,
        }
    }
}

#[inline(always)]
fn read<S: Simd, const VECTORS: usize>(s: S, values: &[f32]) -> [S::Vector; VECTORS] {
    let (values, mut vectors) = (&values[..VECTORS * S::LANES], [s.splat(0.0); VECTORS]);
    for v in 0..VECTORS {
        vectors[v] = s.read(&values[v * S::LANES..][..S::LANES]);
    }
    vectors
}

/// Writes the row-major `a` times `b`, through the epilogue, to the row-major `out`.
pub fn matmul_blocks(cpu: &Cpu, a: &[f32], b: &PackedBlocks, out: &mut [f32], epilogue: &Epilogue) {
    let (matrix, cols) = (Matrix::new(a, a.len() / b.depth, b.depth), b.cols());
    assert!(b.packed.backend == cpu.backend, "the weights were packed for another instruction set");
    assert_len("the output", out, &[matrix.rows, cols]);
    epilogue.assert_fits(matrix.rows, cols);
    let panel_width = cpu.backend.widths().1;
    if matrix.rows > FEW_ROWS {
        let strip = (STRIP_VALUES / b.depth / panel_width).max(1) * panel_width * cpu.threads();
        let rows = MatrixRows { matrix, backend: cpu.backend };
        for left in (0..cols).step_by(strip) {
            let weights = b.decoded(cpu, left..cols.min(left + strip));
            multiply(cpu, &rows, &weights, out, (left, cols), None, epilogue);
            PACKING.set(weights.buffer);
        }
        return;
    }
    let task_cols = TASK_WEIGHTS.div_ceil(b.depth).next_multiple_of(panel_width);
    for (index, row) in a.chunks_exact(b.depth).enumerate() {
        let mut row = std::borrow::Cow::from(row);
        if !b.depth.is_multiple_of(b.block) {
            row.to_mut().resize(b.depth.next_multiple_of(b.block), 0.0);
        }
        cpu.for_each_chunk(&mut out[index * cols..][..cols], task_cols, |task, out| {
            let first = task * task_cols;
            vectorized!(cpu.backend, simd => b.multiply_row(simd, &row, first, out));
            let residual = epilogue.residual.map(|values| &values[index * cols..]);
            for addends in epilogue.bias.into_iter().chain(residual) {
                out.iter_mut().zip(&addends[first..]).for_each(|(sum, addend)| *sum += addend);
            }
            activate_in_place(cpu, epilogue.activation, out);
        });
    }
}
