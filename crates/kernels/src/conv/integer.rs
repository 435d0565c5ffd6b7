//! Convolution and products of 8-bit integers. The sums are exact.
//!
//! Four bytes share the 32 bits of a float, and go through the same packing and blocking. Without
//! VNNI, two neighbouring products saturate at 16 bits, so weights that could get there are cut down
//! and their remainders multiplied apart. If there are many, both sides become pairs of `i16`.

use super::patches::Patches;
use crate::gemm::{BLOCK_DEPTH, Integers, Remainder, multiply, multiply_matrix};
use crate::quantize::{ROUNDER, as_parts, to_words};
use crate::simd::{FUSED_BYTES, Factors, SATURATING_BYTES};
use crate::{Cpu, Epilogue, Matrix, PackedMatrix, Sizes2d, Window2d};
use std::cell::Cell;
use std::sync::{Mutex, PoisonError};

/// A remainder costs about as much as this many weights gain from being bytes.
const WEIGHTS_PER_REMAINDER: usize = 1024;
/// 255 times this is below 2^15.
const LARGEST_PAIR: i16 = 128;

thread_local! {
    static INITIAL_SUMS: Cell<Vec<i32>> = Cell::default();
}

/// Weights of one group, prepared once for any [`Cpu`] with the same instruction set.
pub struct IntegerFilter {
    weights: PackedMatrix,
    factors: Factors,
    inputs: usize,
    kernel: [usize; 2],
    /// The sum of each output channel's weights, or 0 if the input comes less its zero point.
    totals: Vec<i32>,
    remainders: Vec<Vec<Remainder>>,
}

/// Cuts two neighbouring weights down to what the factors can take.
#[inline(always)]
fn cut(factors: Factors, [a, b]: [i16; 2]) -> [i16; 2] {
    let [a, b] = [a.clamp(-128, 127), b.clamp(-128, 127)];
    let limit = if factors == SATURATING_BYTES { LARGEST_PAIR } else { i16::MAX };
    [a, (a + b).clamp(-limit, limit) - a]
}

fn count_cuts(cpu: &Cpu, factors: Factors, weights: &[i16]) -> u32 {
    let is_cut = |&[a, b]: &[i16; 2]| {
        let [c, d] = cut(factors, [a, b]);
        u32::from((a != c) | (b != d))
    };
    cpu.vectorized(
        #[inline(always)]
        || {
            let mut count = 0;
            for pair in weights.as_chunks().0 {
                count += is_cut(pair);
            }
            count
        },
    )
}

impl IntegerFilter {
    /// For an output channel and a tap, `weights` writes a number from -255 to 255 for each input
    /// channel. Sums wrap round at 32 bits.
    pub fn new(
        cpu: &Cpu,
        [outputs, inputs]: [usize; 2],
        kernel: [usize; 2],
        weights: impl Fn(usize, usize, &mut [i16]) + Sync,
    ) -> Self {
        let taps = kernel[0] * kernel[1];
        let column = |output: usize, per_word: usize| {
            let run = inputs.next_multiple_of(per_word);
            let mut column = vec![0; taps * run];
            for (tap, run) in column.chunks_exact_mut(run).enumerate() {
                weights(output, tap, &mut run[..inputs]);
            }
            column
        };
        let (pairs, bytes) = cpu.backend.integer_factors();
        // Either choice is exact, so a sample is enough.
        let bytes = bytes.filter(|&factors| {
            let sample = (0..outputs).step_by(outputs.div_ceil(32).max(1));
            let most = sample.len() * taps * inputs / WEIGHTS_PER_REMAINDER;
            sample
                .map(|output| count_cuts(cpu, factors, &column(output, 4)) as usize)
                .sum::<usize>()
                <= most
        });
        let panel_width = cpu.backend.widths().1;
        let found = Mutex::new((vec![0; outputs], vec![Vec::new(); outputs.div_ceil(panel_width)]));
        let depth = taps * inputs.div_ceil(if bytes.is_some() { 4 } else { 2 });
        let packed = PackedMatrix::from_columns(cpu, depth, outputs, |output, words| {
            let Some(factors) = bytes else {
                return as_parts(words).copy_from_slice(&column(output, 2));
            };
            let mut column = column(output, 4);
            let total = column.iter().fold(0i32, |sum, &weight| sum.wrapping_add(weight.into()));
            let own = cut_column(cpu, factors, &mut column, output % panel_width);
            as_parts(words)
                .iter_mut()
                .zip(&column)
                .for_each(|(byte, &weight)| *byte = weight as u8);
            let (totals, remainders) = &mut *found.lock().unwrap_or_else(PoisonError::into_inner);
            totals[output] = total;
            remainders[output / panel_width].extend(own);
        });
        let (totals, remainders) = found.into_inner().unwrap_or_else(PoisonError::into_inner);
        Self {
            weights: packed,
            factors: bytes.unwrap_or(pairs),
            inputs,
            kernel,
            totals,
            remainders,
        }
    }

    fn takes_bytes(&self) -> bool {
        matches!(self.factors, SATURATING_BYTES | FUSED_BYTES)
    }

    /// How many values a pixel of the input takes, once it is arranged.
    pub fn pixel_len(&self) -> usize {
        self.inputs.div_ceil(if self.takes_bytes() { 4 } else { 2 })
    }

    /// Arranges pixels of floats that are `(byte - zero) * step`.
    pub fn arrange_floats(&self, cpu: &Cpu, input: &[f32], step: f32, zero: u8, out: &mut [f32]) {
        let inverse = step.recip();
        self.arrange(
            cpu,
            input,
            zero,
            out,
            #[inline(always)]
            move |x| ((x * inverse + ROUNDER).to_bits() as u8).wrapping_add(zero),
        );
    }

    /// Arranges pixels of bytes. Signed ones count as 128 more, and so must their `zero`.
    pub fn arrange_bytes(
        &self,
        cpu: &Cpu,
        input: &[u8],
        is_signed: bool,
        zero: u8,
        out: &mut [f32],
    ) {
        let flip = u8::from(is_signed) << 7;
        self.arrange(
            cpu,
            input,
            zero,
            out,
            #[inline(always)]
            move |x| x ^ flip,
        );
    }

    fn arrange<T: Copy + Sync>(
        &self,
        cpu: &Cpu,
        input: &[T],
        zero: u8,
        out: &mut [f32],
        byte: impl Fn(T) -> u8 + Sync + Copy,
    ) {
        if self.takes_bytes() {
            return to_words(cpu, input, self.inputs, out, byte);
        }
        to_words(
            cpu,
            input,
            self.inputs,
            out,
            #[inline(always)]
            move |x| i16::from(byte(x)) - i16::from(zero),
        );
    }
}

fn cut_column(cpu: &Cpu, factors: Factors, column: &mut [i16], col: usize) -> Vec<Remainder> {
    let mut remainders = Vec::new();
    if count_cuts(cpu, factors, column) == 0 {
        return remainders;
    }
    for (index, pair) in column.as_chunks_mut().0.iter_mut().enumerate() {
        // Nearly all pairs are small.
        if pair[0].abs() + pair[1].abs() < LARGEST_PAIR {
            continue;
        }
        let kept = cut(factors, *pair);
        for side in (0..2).filter(|&side| kept[side] != pair[side]) {
            let weight = i32::from(pair[side] - kept[side]);
            remainders.push(Remainder { row: 2 * index + side, col, weight });
        }
        *pair = kept;
    }
    remainders
}

/// Like [`conv2d`](super::conv2d) for an image that the filter has arranged with this `zero`. The
/// sum for each output channel is multiplied by its `scale` before the epilogue.
pub fn integer_conv2d(
    cpu: &Cpu,
    (input, zero): (&[f32], u8),
    filter: &IntegerFilter,
    (window, sizes): (&Window2d, &Sizes2d),
    out: &mut [f32],
    scale: &[f32],
    epilogue: &Epilogue,
) {
    let &IntegerFilter { ref weights, factors, kernel, ref remainders, .. } = filter;
    assert_eq!(window.kernel, kernel, "the window and the filter differ in size");
    let (axes, len) = (window.axes(sizes), filter.pixel_len());
    let pixels = sizes.assert_fits(input, out, [len, weights.cols()]);
    let mut initial = INITIAL_SUMS.take();
    initial.clear();
    initial.extend(filter.totals.iter().map(|total| total.wrapping_mul(-i32::from(zero))));
    let integers = Some(Integers { factors, initial: &initial, scale, remainders });
    if axes.iter().all(|axis| axis.is_identity()) {
        let rows = Matrix::new(input, pixels, len);
        multiply_matrix(cpu, rows, weights, out, integers, epilogue);
    } else {
        let padding = f32::from_ne_bytes([if filter.takes_bytes() { zero } else { 0 }; 4]);
        let padding = [padding; BLOCK_DEPTH];
        let patches = Patches::new(input, len, 0..len, axes, pixels).padded_with(&padding);
        multiply(cpu, &patches, weights, out, (0, weights.cols()), integers, epilogue);
    }
    INITIAL_SUMS.set(initial);
}
