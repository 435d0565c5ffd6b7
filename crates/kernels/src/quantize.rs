//! Between floats, bytes, and the words that integer and bfloat16 products take.
//!
//! The loops are plain, and the compiler vectorises them for each instruction set.

use crate::Cpu;
use crate::buffer::assert_len;
use crate::simd::{Arithmetic, Interleaved, Simd, vectorized};

/// Adding this rounds a number below 2^22 to an integer, and leaves that in the lowest bits.
pub(crate) const ROUNDER: f32 = 12_582_912.0;

/// An integer that shares the bits of a float with others.
///
/// # Safety
/// Any bits must be valid, and its size and alignment must divide a float's.
pub(crate) unsafe trait Part: Copy + Default {}
// SAFETY: it is a small integer.
unsafe impl Part for u8 {}
// SAFETY: it is a small integer.
unsafe impl Part for i16 {}
// SAFETY: it is a small integer.
unsafe impl Part for u16 {}

pub(crate) fn as_parts<P: Part>(words: &mut [f32]) -> &mut [P] {
    let len = size_of_val(words) / size_of::<P>();
    // SAFETY: the promise of `Part`.
    unsafe { std::slice::from_raw_parts_mut(words.as_mut_ptr().cast(), len) }
}

/// Packs rows of `channels` values as integers. A row ends in zeros if it does not fill its words.
pub(crate) fn to_words<T: Copy + Sync, P: Part>(
    cpu: &Cpu,
    input: &[T],
    channels: usize,
    out: &mut [f32],
    integer: impl Fn(T) -> P + Sync + Copy,
) {
    let per_word = size_of::<f32>() / size_of::<P>();
    let words = channels.div_ceil(per_word);
    assert!(input.len().is_multiple_of(channels), "the values do not make rows of {channels}");
    assert_len("the output", out, &[input.len() / channels.max(1), words]);
    cpu.for_each_run(out, words, |start, out| {
        let input = &input[start / words * channels..][..out.len() / words * channels];
        let parts = as_parts::<P>(out);
        vectorized!(cpu.backend, _simd => {
            if channels.is_multiple_of(per_word) {
                parts.iter_mut().zip(input).for_each(|(part, &x)| *part = integer(x));
            } else {
                parts.fill(P::default());
                for (row, parts) in input.chunks_exact(channels).zip(parts.chunks_exact_mut(words * per_word)) {
                    parts.iter_mut().zip(row).for_each(|(part, &x)| *part = integer(x));
                }
            }
        });
    });
}

/// Quantises to bytes that span the values and 0. Returns the scale and the zero point, or `None`
/// if a value is not finite or the scale is no normal number.
pub fn quantize_over_range(cpu: &Cpu, input: &[f32], out: &mut [u8]) -> Option<(f32, u8)> {
    assert_len("the input", input, &[out.len()]);
    const RUN: usize = 16 * 1024;
    const MOST_RANGES: usize = 64;
    let (mut ranges, len) =
        ([Some([0.0; 2]); MOST_RANGES], RUN * input.len().div_ceil(RUN * MOST_RANGES).max(1));
    cpu.for_each_chunk(&mut ranges[..input.len().div_ceil(len)], 1, |index, found| {
        let run = &input[index * len..input.len().min((index + 1) * len)];
        found[0] = vectorized!(cpu.backend, simd => range(simd, run));
    });
    let widen = |[min, max]: [f32; 2], range: Option<[f32; 2]>| {
        range.map(|it| [min.min(it[0]), max.max(it[1])])
    };
    let [min, max] = ranges.into_iter().try_fold([0.0; 2], widen)?;
    let scale =
        Some(if min == max { 1.0 } else { (max - min) / 255.0 }).filter(|it| it.is_normal())?;
    let zero = (-min / scale).round_ties_even().min(255.0);
    cpu.for_each_chunk(out, RUN, |index, out| {
        vectorized!(cpu.backend, _simd => {
            let (scale, zero) = (scale, zero as i32 - ROUNDER.to_bits() as i32);
            for (byte, x) in out.iter_mut().zip(&input[index * RUN..]) {
                *byte = ((x / scale + ROUNDER).to_bits() as i32 + zero).clamp(0, 255) as u8;
            }
        });
    });
    Some((scale, zero as u8))
}

#[inline(always)]
fn range<S: Simd>(s: S, input: &[f32]) -> Option<[f32; 2]> {
    let (four, (sets, rest)) =
        (Interleaved(s), input.split_at(input.len() / (4 * S::LANES) * 4 * S::LANES));
    let mut found = [four.splat(0.0); 3];
    for set in sets.chunks_exact(4 * S::LANES) {
        // SAFETY: the chunk holds four vectors.
        found = widened(four, found, unsafe { four.load(set.as_ptr()) });
    }
    let [min, max, flaws] = found;
    let mut found = [min[0], max[0], s.add(s.add(flaws[0], flaws[1]), s.add(flaws[2], flaws[3]))];
    for part in 1..4 {
        found = widened(s, widened(s, found, min[part]), max[part]);
    }
    for values in rest.chunks(S::LANES) {
        found = widened(s, found, s.read(values));
    }
    let [min, max, flaws] = found;
    (s.sum_of_lanes(flaws) == 0.0).then_some([s.reduce(min, f32::min), s.max_of_lanes(max)])
}

/// The last entry turns NaN at a value that is not finite.
#[inline(always)]
fn widened<S: Arithmetic>(s: S, [min, max, flaws]: [S::Vector; 3], x: S::Vector) -> [S::Vector; 3] {
    [s.min(min, x), s.max(max, x), s.mul_add(x, s.splat(0.0), flaws)]
}
