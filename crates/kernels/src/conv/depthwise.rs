//! Convolution in which each channel has its own filter, vectorised across channels.

// Indices of constant range are what lets the compiler keep the arrays in registers.
#![allow(clippy::needless_range_loop)]

use crate::activation::Span;
use crate::buffer::{AlignedBuffer, LINE};
use crate::math::clamp;
use crate::simd::{Simd, dispatch};
use crate::window::{Axis, for_each_row_part};
use crate::{Cpu, Epilogue, Matrix};
use std::ops::Range;

/// Neighbouring pixels that share their loads. Image models have widths that are multiples of 7.
const PIXELS: usize = 7;
/// Vectors of channels that a lone pixel sums side by side.
const VECTORS: usize = 4;

/// A row of weights for each tap, padded with zeros to whole cache lines.
pub(super) struct DepthwiseFilter {
    weights: AlignedBuffer,
    channels: usize,
    tap_stride: usize,
}

impl DepthwiseFilter {
    /// `weights` has a row for each channel, and a column for each tap.
    pub(super) fn new(weights: Matrix) -> Self {
        let (channels, taps) = (weights.rows, weights.cols);
        let tap_stride = channels.next_multiple_of(LINE);
        let mut buffer = AlignedBuffer::default();
        let packed = buffer.reserve(taps * tap_stride);
        packed.fill(0.0);
        for (index, &weight) in weights.data.iter().enumerate() {
            packed[index % taps * tap_stride + index / taps] = weight;
        }
        Self { weights: buffer, channels, tap_stride }
    }

    /// The caller has checked all lengths against `axes`, and the axes against the filter.
    pub(super) fn convolve(
        &self,
        cpu: &Cpu,
        input: &[f32],
        axes: [Axis; 2],
        out: &mut [f32],
        epilogue: &Epilogue,
    ) {
        let ([down, across], channels) = (axes, self.channels);
        let (bounds, activation) = epilogue.activation.split();
        let (row_len, image_len) = (
            across.output * channels,
            input.len() / (out.len() / channels / across.output / down.output),
        );
        // Whole rows where they are short, since a cut leaves pixels that share no weights.
        let unit = if across.output <= 128 { row_len } else { channels };
        cpu.for_each_run(out, unit, |start, out| {
            let first_pixel = start / channels;
            for_each_row_part(
                first_pixel..first_pixel + out.len() / channels,
                across.output,
                |row, columns| {
                    let offset = row * row_len + columns.start * channels;
                    let out = out[offset - start..][..columns.len() * channels].as_mut_ptr();
                    let part = RowPart {
                        filter: self,
                        weights: self.weights.values().as_ptr(),
                        image: input[row / down.output * image_len..][..image_len].as_ptr(),
                        axes,
                        y: row % down.output,
                        taps_y: down.taps_inside(row % down.output),
                        columns: columns.clone(),
                        out,
                        bias: epilogue.bias.map(<[f32]>::as_ptr),
                        residual: epilogue.residual.map(|values| values[offset..].as_ptr()),
                        bounds,
                    };
                    // SAFETY: the pointers cover the whole image, and these columns of the output.
                    dispatch!(cpu.backend, simd => unsafe { part.compute(simd) });
                    if let Some(activation) = activation {
                        // SAFETY: these are the pixels just written.
                        unsafe {
                            activation.apply(
                                cpu.backend,
                                Span::in_place(out, columns.len(), channels, channels),
                            )
                        };
                    }
                },
            );
        });
    }
}

/// Consecutive pixels of an output row. `out` and `residual` point to the first of them.
struct RowPart<'a> {
    filter: &'a DepthwiseFilter,
    weights: *const f32,
    image: *const f32,
    axes: [Axis; 2],
    y: usize,
    taps_y: Range<usize>,
    columns: Range<usize>,
    out: *mut f32,
    bias: Option<*const f32>,
    residual: Option<*const f32>,
    bounds: Option<[f32; 2]>,
}

impl RowPart<'_> {
    /// # Safety
    /// The pointers must be valid as the fields describe. The other methods ask the same, and that
    /// their pixels and channels exist.
    unsafe fn compute<S: Simd>(&self, s: S) {
        macro_rules! run {
            ($($method:tt)*) => {
                s.enter(#[inline(always)] move || {
                    // SAFETY: the caller's promise; the arms below match the window.
                    unsafe { self.$($method)*(s) }
                })
            };
        }
        let across = &self.axes[1];
        match (across.kernel, across.stride) {
            _ if across.dilation > 1 || self.columns.len() < PIXELS => run!(pixel_by_pixel),
            (3, 1) => run!(set_by_set::<S, 3, 1>),
            (3, 2) => run!(set_by_set::<S, 3, 2>),
            (5, 1) => run!(set_by_set::<S, 5, 1>),
            (5, 2) => run!(set_by_set::<S, 5, 2>),
            (7, 1) => run!(set_by_set::<S, 7, 1>),
            _ => run!(pixel_by_pixel),
        }
    }

    #[inline(always)]
    unsafe fn set_by_set<S: Simd, const WIDTH: usize, const STRIDE: usize>(&self, s: S) {
        let (across, channels) = (&self.axes[1], self.filter.channels);
        for x in self.columns.clone().step_by(PIXELS) {
            // The last set overlaps the one before it.
            let x = x.min(self.columns.end - PIXELS);
            let first = across.position(x, 0);
            let is_inside = |column: &usize| first.wrapping_add(*column) < across.input;
            let inside = (0..(PIXELS - 1) * STRIDE + WIDTH)
                .filter(is_inside)
                .fold(0, |bits, column| bits | 1 << column);
            let whole = channels / S::LANES;
            // SAFETY: as for `compute`.
            unsafe {
                for vector in 0..whole {
                    self.set::<S, WIDTH, STRIDE>(s, x, inside, vector * S::LANES, S::LANES);
                }
                if whole * S::LANES < channels {
                    self.set::<S, WIDTH, STRIDE>(
                        s,
                        x,
                        inside,
                        whole * S::LANES,
                        channels % S::LANES,
                    );
                }
            }
        }
    }

    /// Computes `lanes` channels of `PIXELS` pixels, and loads each input once. `inside` has a bit
    /// for each column under their windows, which is clear if that is padding.
    #[inline(always)]
    unsafe fn set<S: Simd, const WIDTH: usize, const STRIDE: usize>(
        &self,
        s: S,
        x: usize,
        inside: u32,
        channel: usize,
        lanes: usize,
    ) {
        let DepthwiseFilter { channels, tap_stride, .. } = *self.filter;
        // SAFETY: as for `compute`. Only columns inside the image are read, and the rows of weights
        // are padded to whole vectors.
        unsafe {
            let mut sums = [self.load_bias(s, channel, lanes); PIXELS];
            for tap_y in self.taps_y.clone() {
                let mut weights = [s.splat(0.0); WIDTH];
                for tap in 0..WIDTH {
                    weights[tap] =
                        s.load(self.weights.add((tap_y * WIDTH + tap) * tap_stride + channel));
                }
                let input = self.input(x, [tap_y, 0], channel);
                // Spelt out, because the sums stay in registers only if every index is a constant.
                macro_rules! add_columns {
                    ($($column:literal)*) => {$(
                        if $column < (PIXELS - 1) * STRIDE + WIDTH && inside & (1 << $column) != 0 {
                            let from = input.wrapping_add(channels.wrapping_mul($column));
                            let value = s.load_up_to(from, lanes);
                            for pixel in 0..PIXELS {
                                let tap = usize::wrapping_sub($column, pixel * STRIDE);
                                if let Some(&weight) = weights.get(tap) {
                                    sums[pixel] = s.mul_add(value, weight, sums[pixel]);
                                }
                            }
                        }
                    )*};
                }
                const { assert!((PIXELS - 1) * STRIDE + WIDTH <= 17) };
                add_columns!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16);
            }
            self.store(s, sums, x, channel, channels, lanes);
        }
    }

    #[inline(always)]
    unsafe fn pixel_by_pixel<S: Simd>(&self, s: S) {
        let channels = self.filter.channels;
        for x in self.columns.clone() {
            let (taps_x, mut channel) = (self.axes[1].taps_inside(x), 0);
            // SAFETY: as for `compute`.
            unsafe {
                while channel + VECTORS * S::LANES <= channels {
                    self.pixel::<S, VECTORS>(s, x, &taps_x, channel, S::LANES);
                    channel += VECTORS * S::LANES;
                }
                while channel < channels {
                    self.pixel::<S, 1>(s, x, &taps_x, channel, channels - channel);
                    channel += S::LANES;
                }
            }
        }
    }

    /// Computes `COUNT` vectors of up to `lanes` channels, from the taps that are inside the image.
    #[inline(always)]
    unsafe fn pixel<S: Simd, const COUNT: usize>(
        &self,
        s: S,
        x: usize,
        taps_x: &Range<usize>,
        channel: usize,
        lanes: usize,
    ) {
        let mut sums = [s.splat(0.0); COUNT];
        // SAFETY: as for `compute`. The rows of weights are padded to whole vectors.
        unsafe {
            for v in 0..COUNT {
                sums[v] = self.load_bias(s, channel + v * S::LANES, lanes);
            }
            for tap_y in self.taps_y.clone() {
                for tap_x in taps_x.clone() {
                    let input = self.input(x, [tap_y, tap_x], channel);
                    let weights = self.weights.add(
                        (tap_y * self.axes[1].kernel + tap_x) * self.filter.tap_stride + channel,
                    );
                    for v in 0..COUNT {
                        let value = s.load_up_to(input.add(v * S::LANES), lanes);
                        sums[v] = s.mul_add(value, s.load(weights.add(v * S::LANES)), sums[v]);
                    }
                }
            }
            self.store(s, sums, x, channel, S::LANES, lanes);
        }
    }

    /// The address under a tap, which lies outside the image if the tap does.
    #[inline(always)]
    fn input(&self, x: usize, [tap_y, tap_x]: [usize; 2], channel: usize) -> *const f32 {
        let [down, across] = &self.axes;
        let pixel =
            (down.position(self.y, tap_y) * across.input).wrapping_add(across.position(x, tap_x));
        self.image.wrapping_add(pixel.wrapping_mul(self.filter.channels)).wrapping_add(channel)
    }

    #[inline(always)]
    unsafe fn load_bias<S: Simd>(&self, s: S, channel: usize, lanes: usize) -> S::Vector {
        match self.bias {
            // SAFETY: as for `compute`.
            Some(bias) => unsafe { s.load_up_to(bias.add(channel), lanes) },
            None => s.splat(0.0),
        }
    }

    /// Finishes sums and stores them `step` apart, from a channel of pixel `x` on.
    #[inline(always)]
    unsafe fn store<S: Simd, const COUNT: usize>(
        &self,
        s: S,
        mut sums: [S::Vector; COUNT],
        x: usize,
        channel: usize,
        step: usize,
        lanes: usize,
    ) {
        let (out, first) = (self.out, (x - self.columns.start) * self.filter.channels + channel);
        // SAFETY: as for `compute`.
        unsafe {
            if let Some(residual) = self.residual {
                for i in 0..COUNT {
                    sums[i] = s.add(sums[i], s.load_up_to(residual.add(first + i * step), lanes));
                }
            }
            if let Some([min, max]) = self.bounds {
                for i in 0..COUNT {
                    sums[i] = clamp(s, sums[i], min, max);
                }
            }
            for i in 0..COUNT {
                s.store_up_to(out.add(first + i * step), lanes, sums[i]);
            }
        }
    }
}
