//! Pooling of channels-last images.

use crate::buffer::assert_len;
use crate::simd::{Arithmetic, Interleaved, Simd, vectorized};
use crate::window::for_each_row_part;
use crate::{Cpu, Sizes2d, Window2d};
use smallvec::SmallVec;

/// Summing this many pixels apart before adding them to the total keeps rounding errors small.
const PIXELS_PER_SUM: usize = 32;
/// A window of up to 13 by 13 takes no allocation.
const USUAL_TAPS: usize = 169;
const TASK_VALUES: usize = 64 * 1024;

/// The largest value in each window, or NaN if it holds one. Padding counts as minus infinity.
pub fn max_pool2d(
    cpu: &Cpu,
    input: &[f32],
    channels: usize,
    window: &Window2d,
    sizes: &Sizes2d,
    out: &mut [f32],
) {
    for_each_window(cpu, input, channels, window, sizes, out, |taps, _, out| {
        // SAFETY: each tap, like `out`, has `channels` values.
        vectorized!(cpu.backend, simd => unsafe { largest(simd, taps, out) });
    });
}

/// The average of each window. Given `counted_pads_end`, the padding at the beginning and that much
/// at the end count as zeros. The average of nothing is NaN.
pub fn average_pool2d(
    cpu: &Cpu,
    input: &[f32],
    channels: usize,
    window: &Window2d,
    sizes: &Sizes2d,
    counted_pads_end: Option<[usize; 2]>,
    out: &mut [f32],
) {
    let mut counted = window.axes(sizes);
    for (axis, end) in counted.iter_mut().zip(counted_pads_end.into_iter().flatten()) {
        (axis.input, axis.pad) = ((axis.pad + axis.input).saturating_add(end), 0);
    }
    for_each_window(cpu, input, channels, window, sizes, out, |taps, [y, x], out| {
        let count = counted[0].taps_inside(y).len() as f32 * counted[1].taps_inside(x).len() as f32;
        out.fill(0.0);
        for taps in taps.chunks(PIXELS_PER_SUM) {
            vectorized!(cpu.backend, simd => add_taps(simd, taps, out));
        }
        out.iter_mut().for_each(|sum| *sum /= count);
    });
}

/// Gives `pool` the input pixels in each window, the window's `[y, x]`, and its output pixel.
fn for_each_window(
    cpu: &Cpu,
    input: &[f32],
    channels: usize,
    window: &Window2d,
    sizes: &Sizes2d,
    out: &mut [f32],
    pool: impl Fn(&[&[f32]], [usize; 2], &mut [f32]) + Sync,
) {
    let [down, across] = window.axes(sizes);
    sizes.assert_fits(input, out, [channels; 2]);
    cpu.for_each_run(out, channels, |start, out| {
        let pixels = start / channels..(start + out.len()) / channels;
        let (mut out, mut taps) =
            (out.chunks_exact_mut(channels), SmallVec::<[_; USUAL_TAPS]>::new());
        for_each_row_part(pixels, across.output, |row, columns| {
            let (image, y) = (row / down.output, row % down.output);
            let taps_y = if input.is_empty() { 0..0 } else { down.taps_inside(y) };
            for (x, out) in columns.zip(&mut out) {
                taps.clear();
                let taps_x = across.taps_inside(x);
                for tap_y in taps_y.clone() {
                    let line = (image * down.input + down.position(y, tap_y)) * across.input;
                    let pixel =
                        |tap_x| &input[(line + across.position(x, tap_x)) * channels..][..channels];
                    taps.extend(taps_x.clone().map(pixel));
                }
                pool(&taps, [y, x], out);
            }
        });
    });
}

#[inline(always)]
fn add_taps<S: Simd>(s: S, taps: &[&[f32]], sums: &mut [f32]) {
    for (index, sums) in sums.chunks_mut(S::LANES).enumerate() {
        let mut sum = s.splat(0.0);
        for tap in taps {
            sum = s.add(sum, s.read(&tap[index * S::LANES..]));
        }
        s.write(sums, s.add(s.read(sums), sum));
    }
}

/// # Safety
/// Each tap must be as long as `out`.
#[inline(always)]
unsafe fn largest<S: Simd>(s: S, taps: &[&[f32]], out: &mut [f32]) {
    let (four, step) = (Interleaved(s), Interleaved::<S>::LANES);
    let mut at = 0;
    // SAFETY: every access is below the length of `out`, and so of each tap.
    unsafe {
        while at + step <= out.len() {
            four.store(
                out.as_mut_ptr().add(at),
                maximum(
                    four,
                    taps,
                    #[inline(always)]
                    |tap| four.load(tap.add(at)),
                ),
            );
            at += step;
        }
        while at < out.len() {
            let left = out.len() - at;
            s.write(
                &mut out[at..],
                maximum(
                    s,
                    taps,
                    #[inline(always)]
                    |tap| s.load_up_to(tap.add(at), left),
                ),
            );
            at += S::LANES;
        }
    }
}

#[inline(always)]
fn maximum<S: Arithmetic>(
    s: S,
    taps: &[&[f32]],
    load: impl Fn(*const f32) -> S::Vector,
) -> S::Vector {
    // `max` forgets a NaN. A sum of magnitudes keeps it, and is NaN for no other reason.
    let (mut largest, mut magnitudes) = (s.splat(f32::NEG_INFINITY), s.splat(0.0));
    for tap in taps {
        let values = load(tap.as_ptr());
        largest = s.max(largest, values);
        magnitudes = s.add(magnitudes, s.abs(values));
    }
    s.sub(largest, s.min(s.splat(0.0), magnitudes))
}

/// Averages `[batch, pixels, channels]` over the pixels. The average of none is NaN.
pub fn global_average_pool(
    cpu: &Cpu,
    input: &[f32],
    batch: usize,
    pixels: usize,
    channels: usize,
    out: &mut [f32],
) {
    assert_len("the input", input, &[batch, pixels, channels]);
    assert_len("the output", out, &[batch, channels]);
    if input.is_empty() {
        return out.fill(f32::NAN);
    }
    let task_channels = TASK_VALUES.div_ceil(pixels).next_multiple_of(64);
    cpu.for_each_chunk(out, channels, |image, out| {
        let image = &input[image * pixels * channels..][..pixels * channels];
        cpu.for_each_chunk(out, task_channels, |task, out| {
            out.fill(0.0);
            for block in image.chunks(PIXELS_PER_SUM * channels) {
                let block = &block[task * task_channels..];
                vectorized!(cpu.backend, simd => add_pixels(simd, block, channels, out));
            }
            out.iter_mut().for_each(|sum| *sum /= pixels as f32);
        });
    });
}

/// Adds to `sums` the first values of each pixel.
#[inline(always)]
fn add_pixels<S: Simd>(s: S, pixels: &[f32], pixel_len: usize, sums: &mut [f32]) {
    for (index, sums) in sums.chunks_mut(S::LANES).enumerate() {
        let (mut sum, mut at) = (s.splat(0.0), index * S::LANES);
        while at < pixels.len() {
            // Lanes past the end of `sums` take in other values, and are dropped.
            sum = s.add(sum, s.read(&pixels[at..]));
            at += pixel_len;
        }
        s.write(sums, s.add(s.read(sums), sum));
    }
}
