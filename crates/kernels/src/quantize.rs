//! Between floats, bytes, and the pairs of `i16` that integer products take.
//!
//! The loops are plain, and the compiler vectorises them for each instruction set.

use crate::Cpu;
use crate::buffer::assert_len;
use crate::simd::{Simd, vectorized};

/// Adding this rounds a number below 2^22 to an integer, and leaves that in the lowest bits.
pub(crate) const ROUNDER: f32 = 12_582_912.0;

#[inline(always)]
pub(crate) fn pair(first: i16, second: i16) -> f32 {
    let ([a, b], [c, d]) = (first.to_ne_bytes(), second.to_ne_bytes());
    f32::from_ne_bytes([a, b, c, d])
}

/// Packs rows of `channels` multiples of `step` as pairs of those multiples. An odd row ends in 0.
pub fn floats_to_pairs(cpu: &Cpu, input: &[f32], channels: usize, step: f32, out: &mut [f32]) {
    let inverse = step.recip();
    to_pairs(
        cpu,
        input,
        channels,
        out,
        #[inline(always)]
        move |x| (x * inverse + ROUNDER).to_bits() as i16,
    );
}

/// Like [`floats_to_pairs`], for the differences of bytes from a zero point.
pub fn bytes_to_pairs(
    cpu: &Cpu,
    input: &[u8],
    channels: usize,
    zero: u8,
    is_signed: bool,
    out: &mut [f32],
) {
    // Flipping the sign bit adds 128 to both sides of the difference.
    let flip = u8::from(is_signed) << 7;
    to_pairs(
        cpu,
        input,
        channels,
        out,
        #[inline(always)]
        move |x| i16::from(x ^ flip) - i16::from(zero ^ flip),
    );
}

fn to_pairs<T: Copy + Sync>(
    cpu: &Cpu,
    input: &[T],
    channels: usize,
    out: &mut [f32],
    integer: impl Fn(T) -> i16 + Sync + Copy,
) {
    let pairs = channels.div_ceil(2);
    assert!(input.len().is_multiple_of(channels), "the values do not make rows of {channels}");
    assert_len("the output", out, &[input.len() / channels.max(1), pairs]);
    cpu.for_each_run(out, pairs, |start, out| {
        let input = &input[start / pairs * channels..][..out.len() / pairs * channels];
        // Even rows are one long one.
        let row = if channels.is_multiple_of(2) { input.len() } else { channels };
        vectorized!(cpu.backend, _simd => {
            for (input, out) in input.chunks_exact(row).zip(out.chunks_exact_mut(row.div_ceil(2))) {
                // SAFETY: a float is as large as two `i16` and as aligned, and any bits are valid.
                let halves: &mut [i16] = unsafe {
                    std::slice::from_raw_parts_mut(out.as_mut_ptr().cast(), 2 * out.len())
                };
                for (half, &x) in halves.iter_mut().zip(input) {
                    *half = integer(x);
                }
                if let Some(padding) = halves.get_mut(row) {
                    *padding = 0;
                }
            }
        });
    });
}

/// Quantises to bytes that span the values and 0. Returns the scale and the zero point, or `None`
/// if a value is not finite or the scale is no normal number.
pub fn quantize_over_range(cpu: &Cpu, input: &[f32], out: &mut [u8]) -> Option<(f32, u8)> {
    assert_len("the input", input, &[out.len()]);
    let [min, max] = vectorized!(cpu.backend, simd => range(simd, input))?;
    let scale =
        Some(if min == max { 1.0 } else { (max - min) / 255.0 }).filter(|it| it.is_normal())?;
    let zero = (-min / scale).round_ties_even().min(255.0);
    const RUN: usize = 16 * 1024;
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
    let zero = s.splat(0.0);
    let (mut min, mut max, mut flaws) = (zero, zero, zero);
    for values in input.chunks(S::LANES) {
        let x = s.read(values);
        (min, max, flaws) = (s.min(min, x), s.max(max, x), s.add(flaws, s.sub(x, x)));
    }
    (s.reduce(flaws, |a, b| a + b) == 0.0)
        .then_some([s.reduce(min, f32::min), s.reduce(max, f32::max)])
}
