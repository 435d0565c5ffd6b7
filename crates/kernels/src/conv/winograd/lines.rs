//! Convolution along one axis, with three taps or more, by Winograd's method.
//!
//! A tile is four outputs that lie a dilation apart. The taps come in sets of four, of which each
//! meets the tile that follows. So every place of a tile has a short convolution of its own.

use super::transforms::EightInputs;
use super::{BLOCK_VALUES, SCRATCH, count_blocks, for_each_vector};
use crate::activation::Span;
use crate::buffer::{LINE, SharedOutput, assert_len, odd_lines, volume};
use crate::math::clamp;
use crate::simd::{Arithmetic, Simd, prefetch, vectorized};
use crate::{Cpu, Epilogue, PackedFilter, Sizes2d, Window2d, conv2d};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

const OUTPUTS: usize = 4;
const PLACES: usize = 8;
/// Fewer tiles do not repay fetching the weights.
const FEWEST_TILES: usize = 48;

/// Weights prepared once for lines of any length, on any [`Cpu`] with the same instruction set.
pub struct LineFilter {
    taps: usize,
    /// The last place is there only for a fifth tap in the last set.
    places: Vec<PackedFilter>,
}

fn sets_of(taps: usize) -> usize {
    (taps - 1).div_ceil(OUTPUTS)
}

impl LineFilter {
    /// `weights` has the sizes `[outputs, inputs, taps]`, and is not empty.
    pub fn new(cpu: &Cpu, weights: &[f32], [outputs, inputs, taps]: [usize; 3]) -> Self {
        assert_len("the filter", weights, &[outputs, inputs, taps]);
        assert!(!weights.is_empty() && taps >= 3, "the filter is too small");
        let (sets, count) = (sets_of(taps), PLACES - usize::from(taps % OUTPUTS != 1));
        let mut by_tap = vec![0.0; weights.len()];
        crate::transpose(cpu, weights, outputs * inputs, taps, &mut by_tap);
        let (mut by_set, mut sums) =
            (vec![0.0; sets * outputs * inputs], vec![0.0; sets * outputs * inputs]);
        let place = |place: usize| {
            by_set.fill(0.0);
            for (tap, weights) in by_tap.chunks_exact(outputs * inputs).enumerate() {
                let set = (tap / OUTPUTS).min(sets - 1);
                let share = EightInputs::share(place, tap - set * OUTPUTS);
                let sums = by_set[set * outputs * inputs..].iter_mut();
                sums.zip(weights).for_each(|(sum, weight)| *sum += share * weight);
            }
            crate::transpose(cpu, &by_set, sets, outputs * inputs, &mut sums);
            PackedFilter::new(cpu, &sums, outputs, inputs, [1, sets], 1).for_many_uses(cpu)
        };
        Self { taps, places: (0..count).map(place).collect() }
    }
}

/// Like [`conv2d`] for images of one row, with a stride of 1.
///
/// Returns whether every sum was finite. If not, `out` is of no use, since a NaN or an infinity
/// spreads over whole tiles.
#[must_use]
pub fn winograd_conv1d(
    cpu: &Cpu,
    input: &[f32],
    filter: &LineFilter,
    window: &Window2d,
    sizes: &Sizes2d,
    out: &mut [f32],
    epilogue: &Epilogue,
) -> bool {
    let channels = [filter.places[0].in_channels(), filter.places[0].out_channels()];
    epilogue.assert_fits(sizes.assert_fits(input, out, channels), channels[1]);
    let [down, across] = window.axes(sizes);
    assert!(down.is_identity() && down.input == 1, "the image is no line");
    assert!(across.kernel == filter.taps && across.stride == 1, "the window does not fit");
    // The scratch memory grows with the window, and its size must not wrap round.
    let window_values = volume(&[across.kernel, across.dilation, channels[0]]);
    assert!(window_values < usize::MAX / (8 * PLACES), "the window is too wide");
    let (lengths, out) = ([across.input, across.output], SharedOutput::new(out));
    let (dilation, pad) = (across.dilation, across.pad);
    Lines { cpu, input, filter, channels, lengths, dilation, pad, out, epilogue }.run(sizes.batch)
}

/// All lengths have been checked against the sizes.
struct Lines<'a> {
    cpu: &'a Cpu,
    input: &'a [f32],
    filter: &'a LineFilter,
    /// Like `lengths`, of the input and of the output.
    channels: [usize; 2],
    lengths: [usize; 2],
    dilation: usize,
    pad: usize,
    out: SharedOutput<f32>,
    epilogue: &'a Epilogue<'a>,
}

/// A tile's line, and the position of its first output.
type Corner = [usize; 2];

impl Lines<'_> {
    fn run(&self, batch: usize) -> bool {
        let (cpu, [inputs, outputs], dilation) = (self.cpu, self.channels, self.dilation);
        let (places, sets) = (&self.filter.places, sets_of(self.filter.taps));
        let tiles = self.lengths[1].div_ceil(OUTPUTS * dilation) * dilation;
        let per_block = (BLOCK_VALUES / (PLACES * (inputs + outputs))).max(FEWEST_TILES);
        let blocks = count_blocks(cpu, tiles, per_block);
        let window = Window2d {
            kernel: [1, sets],
            strides: [1; 2],
            dilations: [1, dilation],
            pads_begin: [0; 2],
        };
        let is_finite = AtomicBool::new(true);
        cpu.for_each(batch * blocks.min(tiles), |task| {
            let (line, block) = (task / blocks, task % blocks);
            let first = block * tiles / blocks;
            let count = (block + 1) * tiles / blocks - first;
            let corner = |tile: usize| {
                [line, (first + tile) / dilation * dilation * (OUTPUTS - 1) + first + tile]
            };
            let met = count + (sets - 1) * dilation;
            let strides = [met * inputs, count * outputs].map(odd_lines);
            let mut scratch = SCRATCH.take();
            let room = scratch.reserve(places.len() * (strides[0] + strides[1]));
            let (transformed, products) = room.split_at_mut(places.len() * strides[0]);
            let shared = SharedOutput::new(transformed);
            for_each_tile(cpu, met, |tiles| {
                vectorized!(cpu.backend, simd => for tile in tiles {
                    let pixel = line * self.lengths[0] + (first + tile) * OUTPUTS + PLACES * dilation;
                    prefetch_tile(self.input.as_ptr(), pixel, inputs);
                    let to = shared.start().wrapping_add(tile * inputs);
                    // SAFETY: each place has `inputs` values for this tile alone.
                    unsafe { self.load_tile(simd, corner(tile), to, strides[0]) }
                });
            });
            let sizes = Sizes2d { batch: 1, input: [1, met], output: [1, count] };
            cpu.for_each_chunk(products, strides[1], |place, out| {
                let (tiles, out) = (&transformed[place * strides[0]..][..met * inputs], &mut out[..count * outputs]);
                conv2d(cpu, tiles, &places[place], &window, &sizes, out, &Epilogue::default());
            });
            for_each_tile(cpu, count, |tiles| {
                vectorized!(cpu.backend, simd => {
                    let mut flaws = simd.splat(0.0);
                    for tile in tiles {
                        let pixel = line * self.lengths[1] + (first + tile + dilation) * OUTPUTS;
                        prefetch_tile(self.out.start(), pixel, outputs);
                        if let Some(residual) = self.epilogue.residual {
                            prefetch_tile(residual.as_ptr(), pixel, outputs);
                        }
                        let from = products[tile * outputs..].as_ptr();
                        // SAFETY: each place has `outputs` values for this tile, whose pixels no other has.
                        flaws = simd.add(flaws, unsafe { self.store_tile(simd, corner(tile), from, strides[1]) });
                    }
                    if simd.sum_of_lanes(flaws) != 0.0 {
                        is_finite.store(false, Relaxed);
                    }
                });
            });
            SCRATCH.set(scratch);
        });
        is_finite.into_inner()
    }

    /// # Safety
    /// `to` must have room for the input channels of each place, `stride` apart.
    #[inline(always)]
    unsafe fn load_tile<S: Simd>(&self, s: S, [line, left]: Corner, to: *mut f32, stride: usize) {
        let (channels, len, places) = (self.channels[0], self.lengths[0], self.filter.places.len());
        let mut pixels = [std::ptr::null::<f32>(); PLACES];
        for index in 0..PLACES {
            let x = (left + index * self.dilation).wrapping_sub(self.pad);
            if x < len {
                pixels[index] = self.input[(line * len + x) * channels..][..channels].as_ptr();
            }
        }
        for_each_vector::<S>(
            channels,
            #[inline(always)]
            |channel, lanes| {
                let mut values = [s.splat(0.0); PLACES];
                for index in 0..PLACES {
                    if !pixels[index].is_null() {
                        // SAFETY: a pixel has all the channels.
                        values[index] = unsafe { s.load_up_to(pixels[index].add(channel), lanes) };
                    }
                }
                let values = EightInputs::input(s, values);
                for place in 0..PLACES {
                    if place < PLACES - 1 || places == PLACES {
                        // SAFETY: the caller's promise.
                        unsafe {
                            s.store_up_to(to.add(place * stride + channel), lanes, values[place])
                        };
                    }
                }
            },
        );
    }

    /// Returns zeros if the sums are finite.
    ///
    /// # Safety
    /// `from` must hold the output channels of each place, `stride` apart, and this thread must own
    /// the tile's pixels.
    #[inline(always)]
    unsafe fn store_tile<S: Simd>(
        &self,
        s: S,
        [line, left]: Corner,
        from: *const f32,
        stride: usize,
    ) -> S::Vector {
        let (channels, len, places) = (self.channels[1], self.lengths[1], self.filter.places.len());
        let count = (0..OUTPUTS).filter(|index| left + index * self.dilation < len).count();
        let (first, step, out) =
            ((line * len + left) * channels, self.dilation * channels, self.out.start());
        let Epilogue { bias, residual, activation } = *self.epilogue;
        let (bounds, activation) = activation.split();
        let mut flaws = s.splat(0.0);
        for_each_vector::<S>(
            channels,
            #[inline(always)]
            |channel, lanes| {
                let mut products = [s.splat(0.0); PLACES];
                for place in 0..PLACES {
                    if place < PLACES - 1 || places == PLACES {
                        // SAFETY: the caller's promise.
                        products[place] =
                            unsafe { s.load_up_to(from.add(place * stride + channel), lanes) };
                    }
                }
                let sums = EightInputs::output(s, products);
                let bias = match bias {
                    Some(bias) => s.read(&bias[channel..][..lanes]),
                    None => s.splat(0.0),
                };
                for index in 0..OUTPUTS {
                    if index < count {
                        let (at, mut value) =
                            (first + index * step + channel, s.add(sums[index], bias));
                        flaws = s.add(flaws, s.sub(sums[index], sums[index]));
                        if let Some(residual) = residual {
                            value = s.add(value, s.read(&residual[at..][..lanes]));
                        }
                        if let Some([min, max]) = bounds {
                            value = clamp(s, value, min, max);
                        }
                        // SAFETY: the pixel is within the output, and is this tile's.
                        unsafe { s.store_up_to(out.add(at), lanes, value) };
                    }
                }
            },
        );
        if let Some(activation) = activation {
            let pixels = Span::in_place(out.wrapping_add(first), count, channels, step);
            // SAFETY: these are the pixels just written.
            unsafe { activation.apply(self.cpu.backend, pixels) };
        }
        flaws
    }
}

/// Asks for as many pixels as a tile has, some way past this one. The processor does not foresee
/// pixels that are read a dilation apart.
#[inline(always)]
fn prefetch_tile(values: *const f32, pixel: usize, channels: usize) {
    const AHEAD: usize = 1024;
    for line in 0..(OUTPUTS * channels).div_ceil(LINE) {
        prefetch(values.wrapping_add(pixel * channels + AHEAD + line * LINE));
    }
}

/// One tile is too little work for a task.
fn for_each_tile(cpu: &Cpu, count: usize, task: impl Fn(std::ops::Range<usize>) + Sync) {
    const TILES: usize = 16;
    cpu.for_each(count.div_ceil(TILES), |index| {
        task(index * TILES..count.min((index + 1) * TILES))
    });
}
