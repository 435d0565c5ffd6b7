//! The micro-kernel: one tile of the output, summed in registers.

// Indices of constant range are what lets the compiler keep the arrays in registers.
#![allow(clippy::needless_range_loop)]

use crate::buffer::LINE;
use crate::math::clamp;
use crate::simd::{
    BFLOATS, FLOATS, FUSED_BYTES, FUSED_PAIRS, Factors, PAIRS, SATURATING_BYTES, Simd, prefetch,
    prefetch_near,
};

pub(super) const TILE_ROWS: usize = 6;
/// Steps along the depth between prefetches.
pub(super) const UNROLL: usize = 4;
/// Wide panels are read from L2 faster than the processor fetches them unasked. In values.
const NEAR_DISTANCE: usize = 512;

/// The product of up to `TILE_ROWS` rows, each given as several runs, with a part of one panel.
pub(super) struct Tile {
    pub(super) rows: usize,
    pub(super) cols: usize,
    /// Run `i` of row `r` starts at `starts[i * starts_stride + r]`.
    pub(super) starts: *const *const f32,
    pub(super) starts_stride: usize,
    pub(super) runs: usize,
    pub(super) run_len: usize,
    /// `runs * run_len` rows of `cols` values, each padded to whole vectors.
    pub(super) panel: *const f32,
    /// Weights that a later tile needs, and how many to prefetch for each `UNROLL` steps.
    pub(super) upcoming: *const f32,
    pub(super) upcoming_step: usize,
    pub(super) out: *mut f32,
    /// Applies to `out` and `addends`.
    pub(super) stride: usize,
    /// Tiles to add: the sum so far and the residual. Null if absent.
    pub(super) addends: [*const f32; 2],
    pub(super) factors: Factors,
    /// What sums of integers start from, and the stride of its rows.
    pub(super) initial: (*const f32, usize),
    /// A factor for each column. If it is null, sums of integers are stored as their bits.
    pub(super) scale: *const f32,
    /// Null if absent.
    pub(super) bias: *const f32,
    pub(super) bounds: Option<[f32; 2]>,
}

impl Tile {
    /// # Safety
    /// The pointers must be valid as the fields describe, and the tile must be neither empty nor
    /// larger than `TILE_ROWS` rows by `S::TILE_VECTORS` vectors.
    #[inline(always)]
    pub(super) unsafe fn run<S: Simd>(&self, s: S) {
        // SAFETY: the caller's promise.
        unsafe {
            match self.factors {
                FLOATS => self.run_on::<S, FLOATS>(s),
                SATURATING_BYTES if const { S::LANES > 4 } => self.run_on::<S, SATURATING_BYTES>(s),
                FUSED_PAIRS if const { S::LANES > 4 } => self.run_on::<S, FUSED_PAIRS>(s),
                FUSED_BYTES if const { S::LANES > 4 } => self.run_on::<S, FUSED_BYTES>(s),
                BFLOATS if const { S::LANES > 8 } => self.run_on::<S, BFLOATS>(s),
                _ => self.run_on::<S, PAIRS>(s),
            }
        }
    }

    #[inline(always)]
    unsafe fn run_on<S: Simd, const FACTORS: Factors>(&self, s: S) {
        // SAFETY: the caller's promise; each arm has as many vectors as the columns need.
        unsafe {
            match self.cols.div_ceil(S::LANES) {
                1 => self.run_with_width::<S, 1, FACTORS>(s),
                3 if const { S::TILE_VECTORS > 2 } => self.run_with_width::<S, 3, FACTORS>(s),
                4 if const { S::TILE_VECTORS > 2 } => self.run_with_width::<S, 4, FACTORS>(s),
                _ => self.run_with_width::<S, 2, FACTORS>(s),
            }
        }
    }

    #[inline(always)]
    unsafe fn run_with_width<S: Simd, const VECTORS: usize, const FACTORS: Factors>(&self, s: S) {
        macro_rules! with_rows {
            ($rows:expr) => {
                s.enter(
                    #[inline(always)]
                    move || {
                        // SAFETY: as for `run`; each arm has the tile's number of rows.
                        unsafe { self.compute::<S, { $rows }, VECTORS, FACTORS>(s) }
                    },
                )
            };
        }
        match self.rows {
            1 => with_rows!(1),
            2 => with_rows!(2),
            3 => with_rows!(3),
            4 => with_rows!(4),
            5 => with_rows!(5),
            _ => with_rows!(TILE_ROWS),
        }
    }

    #[inline(always)]
    unsafe fn compute<S: Simd, const ROWS: usize, const VECTORS: usize, const FACTORS: Factors>(
        &self,
        s: S,
    ) {
        let width = VECTORS * S::LANES;
        let sums_floats = matches!(FACTORS, FLOATS | BFLOATS);
        let mut sums = [[s.splat(0.0); VECTORS]; ROWS];
        self.prefetch_tiles::<ROWS>(width);
        let (mut panel, mut upcoming) = (self.panel, self.upcoming);
        let prefetches = width.div_ceil(2 * LINE);
        let upcoming_step = self.upcoming_step.div_ceil(prefetches).min(LINE);
        // SAFETY: as for `run`. Runs are read below `run_len`, and the panel a row for each step.
        unsafe {
            for row in 0..if sums_floats { 0 } else { ROWS } {
                for v in 0..VECTORS {
                    let from = self.initial.0.add(row * self.initial.1 + v * S::LANES);
                    let lanes = if v + 1 == VECTORS { self.cols - v * S::LANES } else { S::LANES };
                    sums[row][v] = s.load_up_to(from, lanes);
                }
            }
            for run in 0..self.runs {
                let rows =
                    self.starts.add(run * self.starts_stride).cast::<[*const f32; ROWS]>().read();
                let mut k = 0;
                while k < self.run_len / UNROLL * UNROLL {
                    for _ in 0..prefetches {
                        prefetch(upcoming);
                        upcoming = upcoming.wrapping_add(upcoming_step);
                    }
                    // Spelt out, since the compiler does not unroll so long a body.
                    macro_rules! steps {
                        ($($step:literal)*) => {$(
                            let weights = panel.add($step * width);
                            for line in 0..if width > 2 * LINE { width / LINE } else { 0 } {
                                prefetch_near(weights.wrapping_add(NEAR_DISTANCE + line * LINE));
                            }
                            add_step::<S, ROWS, VECTORS, FACTORS>(s, &mut sums, &rows, k + $step, weights);
                        )*};
                    }
                    steps!(0 1 2 3);
                    panel = panel.add(UNROLL * width);
                    k += UNROLL;
                }
                while k < self.run_len {
                    add_step::<S, ROWS, VECTORS, FACTORS>(s, &mut sums, &rows, k, panel);
                    panel = panel.add(width);
                    k += 1;
                }
            }
            for v in 0..if self.scale.is_null() { 0 } else { VECTORS } {
                let scale = s.load_up_to(self.scale.add(v * S::LANES), self.cols - v * S::LANES);
                for row in 0..ROWS {
                    let sum = sums[row][v];
                    sums[row][v] =
                        s.mul(if sums_floats { sum } else { s.integers_to_floats(sum) }, scale);
                }
            }
            // The first call has a constant count, which removes the masks from the common case.
            if self.cols == width {
                self.finish(s, sums, S::LANES);
            } else {
                self.finish(s, sums, self.cols % S::LANES);
            }
        }
    }

    /// Asks for the output and the residual.
    #[inline(always)]
    pub(super) fn prefetch_tiles<const ROWS: usize>(&self, width: usize) {
        self.prefetch_tile::<ROWS>(self.out, width);
        if !self.addends[1].is_null() {
            self.prefetch_tile::<ROWS>(self.addends[1], width);
        }
    }

    #[inline(always)]
    fn prefetch_tile<const ROWS: usize>(&self, start: *const f32, width: usize) {
        for row in 0..ROWS {
            // A row's end: if rows are not aligned, the tile before has fetched their start.
            for line in 0..width.div_ceil(LINE) {
                prefetch(start.wrapping_add(row * self.stride + width - 1 - line * LINE));
            }
        }
    }

    /// Applies the epilogue and stores, with `last_lanes` columns in the last vector of a row.
    #[inline(always)]
    pub(super) unsafe fn finish<S: Simd, const ROWS: usize, const VECTORS: usize>(
        &self,
        s: S,
        mut sums: [[S::Vector; VECTORS]; ROWS],
        last_lanes: usize,
    ) {
        let &Self { out, stride, addends: [so_far, residual], bias, bounds, .. } = self;
        // SAFETY: as for `run`; only the tile's own rows and columns are touched.
        unsafe {
            add_rows(s, &mut sums, so_far, stride, last_lanes);
            add_rows(s, &mut sums, bias, 0, last_lanes);
            add_rows(s, &mut sums, residual, stride, last_lanes);
            if let Some([min, max]) = bounds {
                for row in 0..ROWS {
                    for v in 0..VECTORS {
                        sums[row][v] = clamp(s, sums[row][v], min, max);
                    }
                }
            }
            for row in 0..ROWS {
                for v in 0..VECTORS {
                    let lanes = if v + 1 == VECTORS { last_lanes } else { S::LANES };
                    s.store_up_to(out.add(row * stride + v * S::LANES), lanes, sums[row][v]);
                }
            }
        }
    }
}

/// Adds the outer product of column `k` of the rows with one row of the panel.
///
/// # Safety
/// Each row must have a value at `k`, and `panel` must hold `VECTORS` vectors.
#[inline(always)]
pub(crate) unsafe fn add_step<
    S: Simd,
    const ROWS: usize,
    const VECTORS: usize,
    const FACTORS: Factors,
>(
    s: S,
    sums: &mut [[S::Vector; VECTORS]; ROWS],
    rows: &[*const f32; ROWS],
    k: usize,
    panel: *const f32,
) {
    let mut weights = [s.splat(0.0); VECTORS];
    for v in 0..VECTORS {
        // SAFETY: the caller passes a whole row of the panel.
        weights[v] = unsafe { s.load(panel.add(v * S::LANES)) };
    }
    for row in 0..ROWS {
        // SAFETY: the caller keeps `k` within the run.
        let value = s.splat(unsafe { *rows[row].add(k) });
        for v in 0..VECTORS {
            sums[row][v] = match FACTORS {
                FLOATS => s.mul_add(value, weights[v], sums[row][v]),
                _ => s.add_products::<FACTORS>(value, weights[v], sums[row][v]),
            };
        }
    }
}

/// # Safety
/// `from` must be null, or hold the tile's rows `stride` apart.
#[inline(always)]
unsafe fn add_rows<S: Simd, const ROWS: usize, const VECTORS: usize>(
    s: S,
    sums: &mut [[S::Vector; VECTORS]; ROWS],
    from: *const f32,
    stride: usize,
    last_lanes: usize,
) {
    if from.is_null() {
        return;
    }
    for row in 0..ROWS {
        for v in 0..VECTORS {
            let lanes = if v + 1 == VECTORS { last_lanes } else { S::LANES };
            // SAFETY: the caller passes rows as wide as the tile.
            sums[row][v] = s.add(sums[row][v], unsafe {
                s.load_up_to(from.add(row * stride + v * S::LANES), lanes)
            });
        }
    }
}
