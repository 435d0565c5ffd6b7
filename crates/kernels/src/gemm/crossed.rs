//! Products with a third fewer multiplications, for processors whose adders would otherwise idle.
//!
//! Winograd's inner product takes `a0 * b0 + a1 * b1` as `(a0 + b1) * (a1 + b0)`, less `a0 * a1`,
//! which depends on the row alone, and `b0 * b1`, which depends on the column alone. Two of every
//! three steps are crossed like this, which keeps the adders as busy as the multipliers. Every other
//! pair takes differences, so that the surplus does not grow when the values have one sign.
//!
//! Rounding is relative to the lengths of the row and the column. So both are scaled to one size, by
//! powers of two, and tiles whose sums may be far smaller than those lengths are computed plainly.

// Indices of constant range are what lets the compiler keep the arrays in registers.
#![allow(clippy::needless_range_loop)]

use super::PackedMatrix;
use super::depth::{BLOCK_DEPTH, DepthBlocks};
use super::driver::Block;
use super::tile::{Tile, add_step};
use crate::Cpu;
use crate::buffer::{AlignedBuffer, LINE};
use crate::simd::{
    Backend, CROSSED_ROWS, CROSSED_STRIDE, CrossedLoop, FLOATS, PERIOD, Simd, prefetch, vectorized,
};
use std::ops::Range;

const _: () = assert!(BLOCK_DEPTH < CROSSED_STRIDE);

/// What both sides are scaled to. It is small, so that plain sums overflow no sooner than before.
const MEAN_SQUARE: f32 = 1.0 / 1024.0;
/// Beyond these, squares or factors could leave the range of floats.
const USUAL_MEAN_SQUARES: Range<f32> = 1e-30..1e30;
/// A row must meet weights whose mean square is at least this share of the usual.
const LEAST_GAIN: f32 = 1.0 / 8.0;
/// A scaled weight whose square is below this counts as a gap.
const GAP: f32 = MEAN_SQUARE / 65536.0;
/// A column with a larger share of gaps is sparse.
const MOST_GAPS: f32 = 0.25;

/// The sign with which the product of a value and the next is in a crossed sum.
static SIGNS: [f32; BLOCK_DEPTH] = {
    let (mut signs, mut k) = ([0.0; BLOCK_DEPTH], 0);
    while k < BLOCK_DEPTH {
        signs[k] = [1.0, 0.0, 0.0, -1.0, 0.0, 0.0][k % PERIOD];
        k += 1;
    }
    signs
};

/// What crossed products need to know of a matrix whose columns have been scaled.
pub(super) struct CrossedColumns {
    pub(super) blocks: DepthBlocks,
    /// For each column, what undoes its scaling.
    pub(super) factors: Vec<f32>,
    /// For each panel that may be crossed: the surplus of each block of the depth, and column.
    surpluses: Vec<Option<Vec<f32>>>,
    /// For each row, the mean square of its weights as a share of the usual.
    gains: Vec<f32>,
}

/// One panel while it is being scaled.
struct Panel<'a> {
    weights: &'a mut [f32],
    factors: &'a mut [f32],
    surplus: Option<Vec<f32>>,
    /// Of each row.
    sums_of_squares: Vec<f32>,
}

/// The power of two that brings values of this mean square nearest to `MEAN_SQUARE`.
#[inline(always)]
fn scale_for(mean_square: f32) -> f32 {
    let exponent = (mean_square * (2.0 / MEAN_SQUARE)).to_bits() as i32 >> 23;
    f32::from_bits(((127 - ((exponent - 127) >> 1)) << 23) as u32)
}

impl PackedMatrix {
    /// Prepares floats for crossed products where those are faster, with left-hand sides whose rows
    /// come in so many runs.
    pub(crate) fn crossed_if_faster(self, cpu: &Cpu, runs: usize) -> Self {
        // Smaller matrices do not repay scaling the rows and the sums.
        let is_large = self.cols >= 128 && self.rows >= 96 && self.rows / runs >= 32;
        if is_large && cpu.backend.has_spare_adders() { self.crossed(cpu, runs) } else { self }
    }

    /// The matrix must not be empty.
    pub(crate) fn crossed(mut self, cpu: &Cpu, runs: usize) -> Self {
        let (rows, cols, width) = (self.rows, self.cols, self.backend.widths().1);
        let (blocks, mut factors) = (DepthBlocks::new(runs, rows / runs), vec![1.0; cols]);
        let whole =
            self.buffer.values_mut()[..cols / width * width * rows].chunks_exact_mut(rows * width);
        let panel =
            |(weights, factors)| Panel { weights, factors, surplus: None, sums_of_squares: vec![] };
        let mut panels: Vec<_> = whole.zip(factors.chunks_exact_mut(width)).map(panel).collect();
        cpu.for_each_chunk(&mut panels, 1, |_, panel| {
            vectorized!(self.backend, simd => panel[0].prepare(simd, &blocks));
        });
        let mut gains = vec![0.0; rows];
        for panel in &panels {
            gains.iter_mut().zip(&panel.sums_of_squares).for_each(|(gain, sum)| *gain += sum);
        }
        let usual = gains.iter().sum::<f32>() / rows as f32;
        gains.iter_mut().for_each(|gain| *gain /= usual);
        let surpluses: Vec<_> = panels.into_iter().map(|panel| panel.surplus).collect();
        if surpluses.iter().any(Option::is_some) {
            self.crossed = Some(CrossedColumns { blocks, factors, surpluses, gains });
        }
        self
    }
}

/// The most vectors in a row of a panel.
const VECTORS: usize = 4;

impl Panel<'_> {
    /// Leaves the panel as it is if a column is sparse, or has weights of unusual size.
    #[inline(always)]
    fn prepare<S: Simd>(&mut self, s: S, blocks: &DepthBlocks) {
        let width = S::TILE_VECTORS * S::LANES;
        let (rows, zero, one) = (self.weights.len() / width, s.splat(0.0), s.splat(1.0));
        let (mut squares, mut largest) = ([zero; VECTORS], [zero; VECTORS]);
        for row in self.weights.chunks_exact(width) {
            for v in 0..S::TILE_VECTORS {
                let weight = s.read(&row[v * S::LANES..][..S::LANES]);
                squares[v] = s.mul_add(weight, weight, squares[v]);
                largest[v] = s.max(largest[v], s.abs(weight));
            }
        }
        let (mut scales, mut least) = ([zero; VECTORS], [zero; VECTORS]);
        let mut factors = [0.0; VECTORS * LINE];
        for v in 0..S::TILE_VECTORS {
            let [mut means, mut bounds, mut own] = [[0.0; LINE]; 3];
            s.write(&mut means, s.div(squares[v], s.splat(rows as f32)));
            s.write(&mut bounds, largest[v]);
            for lane in 0..S::LANES {
                // A column of zeros keeps the factor 0, which makes its sums exact.
                if USUAL_MEAN_SQUARES.contains(&means[lane]) {
                    own[lane] = scale_for(means[lane]);
                    factors[v * S::LANES + lane] = own[lane].recip();
                    bounds[lane] = GAP.sqrt() / own[lane];
                } else if bounds[lane] != 0.0 || means[lane] != 0.0 {
                    return;
                }
            }
            (scales[v], least[v]) = (s.read(&own), s.read(&bounds));
        }
        let mut gaps = [zero; VECTORS];
        for row in self.weights.chunks_exact(width) {
            for v in 0..S::TILE_VECTORS {
                let size = s.abs(s.read(&row[v * S::LANES..][..S::LANES]));
                gaps[v] = s.add(gaps[v], s.if_less(size, least[v], one, zero));
            }
        }
        let gaps = s.max_of_lanes(s.max(s.max(gaps[0], gaps[1]), s.max(gaps[2], gaps[3])));
        if gaps > MOST_GAPS * rows as f32 {
            return;
        }
        self.factors.copy_from_slice(&factors[..width]);
        self.sums_of_squares = vec![0.0; rows];
        for (row, sum) in self.weights.chunks_exact_mut(width).zip(&mut self.sums_of_squares) {
            let mut squares = zero;
            for v in 0..S::TILE_VECTORS {
                let place = &mut row[v * S::LANES..][..S::LANES];
                let weight = s.mul(s.read(place), scales[v]);
                s.write(place, weight);
                squares = s.mul_add(weight, weight, squares);
            }
            *sum = s.sum_of_lanes(squares);
        }
        let mut surplus = vec![0.0; blocks.count() * width];
        for (index, surplus) in surplus.chunks_exact_mut(width).enumerate() {
            let (depth, mut sums) = (blocks.depth(index), [zero; VECTORS]);
            for period in
                self.weights[depth.start * width..depth.end * width].chunks_exact(PERIOD * width)
            {
                for v in 0..S::TILE_VECTORS {
                    let mut b = [zero; PERIOD];
                    for k in 0..PERIOD {
                        b[k] = s.read(&period[k * width + v * S::LANES..][..S::LANES]);
                    }
                    sums[v] = s.add(sums[v], s.sub(s.mul(b[0], b[1]), s.mul(b[3], b[4])));
                }
            }
            for v in 0..S::TILE_VECTORS {
                s.write(&mut surplus[v * S::LANES..][..S::LANES], sums[v]);
            }
        }
        self.surplus = Some(surplus);
    }
}

/// Scaled copies of the rows of a block.
#[derive(Default)]
pub(super) struct CrossedRows {
    values: AlignedBuffer,
    /// For each tile that may be crossed.
    terms: Vec<Option<RowTerms>>,
    /// Which block of the depth it is.
    block: usize,
}

#[derive(Clone, Copy, Default)]
struct RowTerms {
    surpluses: [f32; CROSSED_ROWS],
    /// What undoes the scaling.
    factors: [f32; CROSSED_ROWS],
}

/// What a crossed tile needs besides a plain one's fields.
pub(super) struct Crossing<'a> {
    rows: [*const f32; CROSSED_ROWS],
    terms: &'a RowTerms,
    column_surpluses: &'a [f32],
}

impl CrossedRows {
    /// Takes the rows of a block, which has this index in the depth.
    ///
    /// # Safety
    /// `starts` must locate the block.
    pub(super) unsafe fn fill(
        &mut self,
        backend: Backend,
        columns: &CrossedColumns,
        (block, index): (&Block, usize),
        starts: &[*const f32],
    ) {
        let (gains, rows) = (&columns.gains[columns.blocks.depth(index)], block.rows.len());
        self.block = index;
        let tiles = self
            .values
            .reserve(rows * CROSSED_STRIDE)
            .chunks_exact_mut(CROSSED_ROWS * CROSSED_STRIDE);
        self.terms.clear();
        for (tile, copies) in tiles.enumerate() {
            let starts = &starts[tile * CROSSED_ROWS..];
            // SAFETY: the caller's promise.
            self.terms.push(vectorized!(backend, simd => unsafe {
                copy_scaled(simd, (starts, rows), block.part.len(), gains, copies)
            }));
        }
    }

    /// `None` if the tile must be computed plainly.
    pub(super) fn crossing<'a>(
        &'a self,
        columns: &'a CrossedColumns,
        tile: usize,
        (panel, width): (usize, usize),
    ) -> Option<Crossing<'a>> {
        let first =
            self.values.values().as_ptr().wrapping_add(tile * CROSSED_ROWS * CROSSED_STRIDE);
        Some(Crossing {
            rows: std::array::from_fn(|row| first.wrapping_add(row * CROSSED_STRIDE)),
            terms: self.terms.get(tile)?.as_ref()?,
            column_surpluses: &columns.surpluses.get(panel)?.as_ref()?[self.block * width..]
                [..width],
        })
    }
}

/// Copies the rows of a tile, unless one of them does not suit crossing.
///
/// # Safety
/// Run `i` of row `r` must start at `starts[i * starts_stride + r]`, for a value for each gain.
#[inline(always)]
unsafe fn copy_scaled<S: Simd>(
    s: S,
    (starts, starts_stride): (&[*const f32], usize),
    run_len: usize,
    gains: &[f32],
    copies: &mut [f32],
) -> Option<RowTerms> {
    let (depth, stride, zero) = (gains.len(), CROSSED_STRIDE, s.splat(0.0));
    assert!(
        copies.len() == CROSSED_ROWS * stride
            && depth <= BLOCK_DEPTH
            && depth.is_multiple_of(run_len)
    );
    let ([mut squares, mut gained, mut surpluses], to) =
        ([[zero; CROSSED_ROWS]; 3], copies.as_mut_ptr());
    for (run, gains) in gains.chunks_exact(run_len).enumerate() {
        let from = &starts[run * starts_stride..][..CROSSED_ROWS];
        let next = starts
            .get(run * starts_stride + CROSSED_ROWS..)
            .and_then(<[_]>::first_chunk::<CROSSED_ROWS>);
        let mut k = 0;
        while k < run_len {
            let (gain, lanes) = (s.read(&gains[k..]), run_len - k);
            for row in 0..CROSSED_ROWS {
                if let Some(next) = next {
                    prefetch(next[row].wrapping_add(k));
                }
                // SAFETY: the values lie within the run, and within the row's copy.
                let value = unsafe {
                    let value = s.load_up_to(from[row].add(k), lanes);
                    s.store_up_to(to.add(row * stride + run * run_len + k), lanes, value);
                    value
                };
                let square = s.mul(value, value);
                squares[row] = s.add(squares[row], square);
                gained[row] = s.mul_add(square, gain, gained[row]);
            }
            k += S::LANES;
        }
    }
    let (mut terms, mut scales) = (RowTerms::default(), [zero; CROSSED_ROWS]);
    for row in 0..CROSSED_ROWS {
        let sum = s.sum_of_lanes(squares[row]);
        // Zeros, such as those of padding, keep the factor 0, which makes their sums exact.
        // SAFETY: this is the row's copy.
        let copy = unsafe { std::slice::from_raw_parts(to.add(row * stride), depth) };
        if sum == 0.0 && copy.iter().fold(true, |all, &value| all & (value == 0.0)) {
            continue;
        }
        let mean = sum / depth as f32;
        if !(USUAL_MEAN_SQUARES.contains(&mean) && s.sum_of_lanes(gained[row]) >= LEAST_GAIN * sum)
        {
            return None;
        }
        (scales[row], terms.factors[row]) = (s.splat(scale_for(mean)), scale_for(mean).recip());
    }
    let (signs, mut k) = (&SIGNS[..depth / PERIOD * PERIOD], 0);
    while k < depth {
        let sign = s.read(signs.get(k..).unwrap_or_default());
        for row in 0..CROSSED_ROWS {
            // SAFETY: the values lie within the row's copy.
            unsafe {
                let place = to.add(row * stride + k);
                let value = s.mul(s.load_up_to(place, depth - k), scales[row]);
                let next = s.load_up_to(place.add(1), depth - k - 1);
                surpluses[row] = s.mul_add(s.mul(value, sign), next, surpluses[row]);
                s.store(place, value);
            }
        }
        k += S::LANES;
    }
    for row in 0..CROSSED_ROWS {
        terms.surpluses[row] = s.sum_of_lanes(s.mul(surpluses[row], scales[row]));
    }
    Some(terms)
}

impl Tile {
    /// # Safety
    /// As for [`Tile::run`]. The tile must be whole, have a scale, and be the crossing's.
    #[inline(always)]
    pub(super) unsafe fn run_crossed<S: Simd>(&self, s: S, crossing: &Crossing) {
        s.enter(
            #[inline(always)]
            // SAFETY: the caller's promise.
            move || unsafe {
                match S::TILE_VECTORS {
                    4 => self.compute_crossed::<S, 4>(s, crossing),
                    _ => self.compute_crossed::<S, 2>(s, crossing),
                }
            },
        )
    }

    #[inline(always)]
    unsafe fn compute_crossed<S: Simd, const VECTORS: usize>(&self, s: S, crossing: &Crossing) {
        let (width, depth, rows) = (VECTORS * S::LANES, self.runs * self.run_len, &crossing.rows);
        self.prefetch_tiles::<CROSSED_ROWS>(width);
        let work = CrossedLoop {
            rows: rows[0],
            panel: self.panel,
            periods: depth / PERIOD,
            upcoming: self.upcoming,
            upcoming_step: self.upcoming_step.div_ceil(2).min(LINE),
        };
        let mut sums = [[s.splat(0.0); VECTORS]; CROSSED_ROWS];
        // SAFETY: as for `run`. The copies are longer than `depth`, and the panel has a row for each step.
        unsafe {
            let crossed = s.crossed_sums(&work);
            for row in 0..CROSSED_ROWS {
                sums[row].copy_from_slice(&crossed[row][..VECTORS]);
            }
            for k in work.periods * PERIOD..depth {
                add_step::<S, CROSSED_ROWS, VECTORS, FLOATS>(
                    s,
                    &mut sums,
                    rows,
                    k,
                    self.panel.add(k * width),
                );
            }
            for v in 0..VECTORS {
                let of_column = s.read(&crossing.column_surpluses[v * S::LANES..][..S::LANES]);
                let factor = s.load(self.scale.add(v * S::LANES));
                for row in 0..CROSSED_ROWS {
                    let surplus = s.add(of_column, s.splat(crossing.terms.surpluses[row]));
                    let factor = s.mul(factor, s.splat(crossing.terms.factors[row]));
                    sums[row][v] = s.mul(s.sub(sums[row][v], surplus), factor);
                }
            }
            self.finish(s, sums, S::LANES);
        }
    }
}
