//! 3x3 convolution with fewer multiplications, by Winograd's method.
//!
//! The image is cut into tiles. Each is transformed, and then every place of a tile has its own
//! matrix product over the channels.

// Indices of constant range are what lets the compiler keep the arrays in registers.
#![allow(clippy::needless_range_loop)]

mod lines;
mod transforms;

pub use lines::{LineFilter, winograd_conv1d};

use crate::activation::Span;
use crate::buffer::{AlignedBuffer, SharedOutput, assert_len, odd_lines};
use crate::math::clamp;
use crate::simd::{Simd, vectorized};
use crate::{Cpu, Epilogue, Matrix, PackedMatrix, Sizes2d, matmul_packed};
use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use transforms::{FourOutputs, Transforms, TwoOutputs};

/// The transformed tiles of a block and their products should stay in L2.
const BLOCK_VALUES: usize = 96 * 1024;
/// Fewer tiles do not repay fetching the weights.
const FEWEST_TILES: usize = 24;

thread_local! {
    static SCRATCH: Cell<AlignedBuffer> = Cell::default();
}

/// The outputs along each side of a tile.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WinogradTile {
    /// 4/9 of the multiplications, and 16/9 of the weights.
    Two,
    /// A quarter of the multiplications, and four times the weights.
    Four,
}

/// Weights prepared once for images of any size, on any [`Cpu`] with the same instruction set.
pub struct WinogradFilter {
    tile: WinogradTile,
    /// One for each place of a tile.
    matrices: Vec<PackedMatrix>,
}

impl WinogradFilter {
    /// `weights` has the sizes `[outputs, inputs, 3, 3]`, and is not empty.
    pub fn new(
        cpu: &Cpu,
        weights: &[f32],
        [outputs, inputs]: [usize; 2],
        tile: WinogradTile,
    ) -> Self {
        assert_len("the filter", weights, &[outputs, inputs, 9]);
        assert!(!weights.is_empty(), "the filter is empty");
        let shares: &[[f32; 3]] = match tile {
            WinogradTile::Two => &TwoOutputs::FILTER,
            WinogradTile::Four => &FourOutputs::FILTER,
        };
        let factors = |place: usize| {
            let (down, across) = (shares[place / shares.len()], shares[place % shares.len()]);
            std::array::from_fn(|tap| down[tap / 3] * across[tap % 3])
        };
        let factors: Vec<[f32; 9]> = (0..shares.len().pow(2)).map(factors).collect();
        Self {
            tile,
            matrices: PackedMatrix::weighted_sums(cpu, weights, [inputs, outputs], &factors),
        }
    }
}

/// Like [`conv2d`](super::conv2d) with strides and dilations of 1.
///
/// Returns whether every sum was finite. If not, `out` is of no use, since a NaN or an infinity
/// spreads over its whole tile.
#[must_use]
pub fn winograd_conv2d(
    cpu: &Cpu,
    input: &[f32],
    filter: &WinogradFilter,
    pads_begin: [usize; 2],
    sizes: &Sizes2d,
    out: &mut [f32],
    epilogue: &Epilogue,
) -> bool {
    let matrices = &filter.matrices[..];
    let channels = [matrices[0].rows(), matrices[0].cols()];
    epilogue.assert_fits(sizes.assert_fits(input, out, channels), channels[1]);
    let (sizes, out) = (*sizes, SharedOutput::new(out));
    let task = Convolution { cpu, input, matrices, channels, pads_begin, sizes, out, epilogue };
    match filter.tile {
        WinogradTile::Two => task.run::<TwoOutputs, 4>(),
        WinogradTile::Four => task.run::<FourOutputs, 6>(),
    }
}

/// All lengths have been checked against the sizes.
struct Convolution<'a> {
    cpu: &'a Cpu,
    input: &'a [f32],
    matrices: &'a [PackedMatrix],
    channels: [usize; 2],
    pads_begin: [usize; 2],
    sizes: Sizes2d,
    out: SharedOutput<f32>,
    epilogue: &'a Epilogue<'a>,
}

/// A tile's image, and the row and column of its first output.
type Corner = [usize; 3];

impl Convolution<'_> {
    fn run<T: Transforms<SIDE>, const SIDE: usize>(&self) -> bool {
        let (cpu, [inputs, outputs]) = (self.cpu, self.channels);
        let [down, across] = self.sizes.output.map(|size| size.div_ceil(SIDE - 2));
        let tiles = self.sizes.batch * down * across;
        let corner = |tile: usize| {
            [tile / across / down, tile / across % down * (SIDE - 2), tile % across * (SIDE - 2)]
        };
        let per_block = (BLOCK_VALUES / (SIDE * SIDE * (inputs + outputs))).max(FEWEST_TILES);
        let blocks = count_blocks(cpu, tiles, per_block);
        let is_finite = AtomicBool::new(true);
        cpu.for_each(blocks.min(tiles), |block| {
            let first = block * tiles / blocks;
            let count = (block + 1) * tiles / blocks - first;
            let strides = self.channels.map(|channels| odd_lines(count * channels));
            let mut scratch = SCRATCH.take();
            let room = scratch.reserve(SIDE * SIDE * (strides[0] + strides[1]));
            let (transformed, products) = room.split_at_mut(SIDE * SIDE * strides[0]);
            let shared = SharedOutput::new(transformed);
            cpu.for_each(count, |tile| {
                let to = shared.start().wrapping_add(tile * inputs);
                // SAFETY: each place has `inputs` values for this tile alone.
                vectorized!(cpu.backend, simd => unsafe {
                    self.load_tile::<_, T, SIDE>(simd, corner(first + tile), to, strides[0])
                });
            });
            cpu.for_each_chunk(products, strides[1], |place, out| {
                let rows = Matrix::new(
                    &transformed[place * strides[0]..][..count * inputs],
                    count,
                    inputs,
                );
                let out = &mut out[..count * outputs];
                matmul_packed(cpu, rows, &self.matrices[place], out, &Epilogue::default());
            });
            cpu.for_each(count, |tile| {
                let from = products[tile * outputs..].as_ptr();
                // SAFETY: each place has `outputs` values for this tile, whose pixels no other has.
                if !vectorized!(cpu.backend, simd => unsafe {
                    self.store_tile::<_, T, SIDE>(simd, corner(first + tile), from, strides[1])
                }) {
                    is_finite.store(false, Relaxed);
                }
            });
            SCRATCH.set(scratch);
        });
        is_finite.into_inner()
    }

    /// # Safety
    /// `to` must have room for the input channels of each place, `stride` apart.
    #[inline(always)]
    unsafe fn load_tile<S: Simd, T: Transforms<SIDE>, const SIDE: usize>(
        &self,
        s: S,
        [image, top, left]: Corner,
        to: *mut f32,
        stride: usize,
    ) {
        let (channels, [height, width]) = (self.channels[0], self.sizes.input);
        let mut pixels = [[std::ptr::null::<f32>(); SIDE]; SIDE];
        for row in 0..SIDE {
            for col in 0..SIDE {
                let y = (top + row).wrapping_sub(self.pads_begin[0]);
                let x = (left + col).wrapping_sub(self.pads_begin[1]);
                if y < height && x < width {
                    let pixel = (image * height + y) * width + x;
                    pixels[row][col] = self.input[pixel * channels..][..channels].as_ptr();
                }
            }
        }
        for_each_vector::<S>(
            channels,
            #[inline(always)]
            |channel, lanes| {
                let mut rows = [[s.splat(0.0); SIDE]; SIDE];
                for row in 0..SIDE {
                    let mut values = [s.splat(0.0); SIDE];
                    for col in 0..SIDE {
                        if !pixels[row][col].is_null() {
                            // SAFETY: a pixel has all the channels.
                            values[col] =
                                unsafe { s.load_up_to(pixels[row][col].add(channel), lanes) };
                        }
                    }
                    rows[row] = T::input(s, values);
                }
                for col in 0..SIDE {
                    let values = T::input(s, column(&rows, col));
                    for row in 0..SIDE {
                        // SAFETY: the caller's promise.
                        unsafe {
                            s.store_up_to(
                                to.add((row * SIDE + col) * stride + channel),
                                lanes,
                                values[row],
                            )
                        };
                    }
                }
            },
        );
    }

    /// Returns whether the sums are finite.
    ///
    /// # Safety
    /// `from` must hold the output channels of each place, `stride` apart, and this thread must own
    /// the tile's pixels.
    #[inline(always)]
    unsafe fn store_tile<S: Simd, T: Transforms<SIDE>, const SIDE: usize>(
        &self,
        s: S,
        [image, top, left]: Corner,
        from: *const f32,
        stride: usize,
    ) -> bool {
        let (channels, [height, width]) = (self.channels[1], self.sizes.output);
        let [down, across] = [height - top, width - left].map(|rest| rest.min(SIDE - 2));
        let (first, out) = (((image * height + top) * width + left) * channels, self.out.start());
        let Epilogue { bias, residual, activation } = *self.epilogue;
        let (bounds, activation) = activation.split();
        let mut flaws = s.splat(0.0);
        for_each_vector::<S>(
            channels,
            #[inline(always)]
            |channel, lanes| {
                let mut cols = [[s.splat(0.0); SIDE]; SIDE];
                for col in 0..SIDE {
                    let mut products = [s.splat(0.0); SIDE];
                    for row in 0..SIDE {
                        // SAFETY: the caller's promise.
                        products[row] = unsafe {
                            s.load_up_to(from.add((row * SIDE + col) * stride + channel), lanes)
                        };
                    }
                    cols[col] = T::output(s, products);
                }
                let bias = match bias {
                    Some(bias) => s.read(&bias[channel..][..lanes]),
                    None => s.splat(0.0),
                };
                for row in 0..down {
                    let (sums, mut total) = (T::output(s, column(&cols, row)), s.splat(0.0));
                    for col in 0..SIDE - 2 {
                        if col < across {
                            let at = first + (row * width + col) * channels + channel;
                            let mut value = s.add(sums[col], bias);
                            total = s.add(total, sums[col]);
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
                    flaws = s.add(flaws, s.sub(total, total));
                }
            },
        );
        if let Some(activation) = activation {
            let pixels =
                Span::in_place(out.wrapping_add(first), down, across * channels, width * channels);
            // SAFETY: these are the pixels just written.
            unsafe { activation.apply(self.cpu.backend, pixels) };
        }
        s.sum_of_lanes(flaws) == 0.0
    }
}

/// A lone block leaves the threads to its three stages.
fn count_blocks(cpu: &Cpu, tiles: usize, per_block: usize) -> usize {
    match tiles / per_block {
        blocks if blocks < 2 * cpu.threads() && cpu.threads() > 1 => 1,
        blocks => blocks.max(1).next_multiple_of(cpu.threads()),
    }
}

#[inline(always)]
fn column<V: Copy, const SIDE: usize>(rows: &[[V; SIDE]; SIDE], col: usize) -> [V; SIDE] {
    let mut values = rows[0];
    for row in 0..SIDE {
        values[row] = rows[row][col];
    }
    values
}

/// Gives `visit` the start and the lanes of each vector, as a constant where it is whole.
#[inline(always)]
fn for_each_vector<S: Simd>(len: usize, mut visit: impl FnMut(usize, usize)) {
    for index in 0..len / S::LANES {
        visit(index * S::LANES, S::LANES);
    }
    if !len.is_multiple_of(S::LANES) {
        visit(len / S::LANES * S::LANES, len % S::LANES);
    }
}
