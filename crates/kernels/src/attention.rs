//! Attention, for as many queries at a time as a tile is wide.
//!
//! Each query has a lane of its own. So the scores of a key are a row of a panel, ready for the
//! second product, and the softmax needs no sum across lanes. The keys come in passes, and what
//! earlier passes have summed fades whenever the largest score rises.

// Indices of constant range are what lets the compiler keep the arrays in registers.
#![allow(clippy::needless_range_loop)]

use crate::buffer::{AlignedBuffer, LINE, SharedOutput, assert_len};
use crate::gemm::add_step;
use crate::math::exp_non_positive;
use crate::simd::{Arithmetic, FLOATS, Interleaved, Simd, dispatch, prefetch, vectorized};
use crate::transpose::copy_matrix;
use crate::{Cpu, Matrix, matmul, softmax};
use std::cell::Cell;
use std::ops::Range;

/// So few would leave most lanes empty.
const FEW_QUERIES: usize = 2;
const TALL: usize = 6;
const SHORT: usize = 4;
/// Their scores stay in L1 while the values pass by.
const KEYS_PER_PASS: usize = 66;

thread_local! {
    static OF_HEAD: Cell<AlignedBuffer> = Cell::default();
    static OF_BLOCK: Cell<AlignedBuffer> = Cell::default();
}

/// The operands of `softmax(queries * keys * scale + mask) * values`. None is empty.
#[derive(Clone, Copy)]
pub struct Head<'a> {
    pub queries: Matrix<'a>,
    /// A column for each key.
    pub keys: Matrix<'a>,
    pub values: Matrix<'a>,
    pub mask: Option<Matrix<'a>>,
    pub scale: f32,
    /// Whether a softmax that is NaN counts as zeros.
    pub zeroes_nan: bool,
}

/// Writes the result of each head to `out`, which has the sizes `[batch, queries, heads, width]`.
/// `head` gets an index that counts on through the batch.
pub fn attention<'a>(
    cpu: &Cpu,
    sizes: [usize; 4],
    head: impl Fn(usize) -> Head<'a> + Sync,
    out: &mut [f32],
) {
    assert_len("the output", out, &sizes);
    let ([batch, queries, heads, width], out) = (sizes, SharedOutput::new(out));
    cpu.for_each(batch * heads, |index| {
        let head = head(index);
        let (depth, keys) = (head.keys.rows, head.keys.cols);
        let size = |matrix: Matrix| [matrix.rows, matrix.cols];
        assert!(size(head.queries) == [queries, depth] && size(head.values) == [keys, width]);
        assert!(head.mask.is_none_or(|mask| size(mask) == [queries, keys]));
        assert!(queries.min(depth).min(keys).min(width) > 0, "an operand is empty");
        let first = (index / heads * queries * heads + index % heads) * width;
        // SAFETY: these are the head's own columns of its own rows of `out`.
        unsafe { attend(cpu, &head, &out, first, heads * width) };
    });
}

/// # Safety
/// The caller must own a row of `out` for each query, `stride` apart from `first` on.
unsafe fn attend(cpu: &Cpu, head: &Head, out: &SharedOutput<f32>, first: usize, stride: usize) {
    let (keys, depth, width) = (head.keys.cols, head.keys.rows, head.values.cols);
    let (lanes, panel_width) = cpu.backend.widths();
    if head.queries.rows <= FEW_QUERIES {
        for query in 0..head.queries.rows {
            // SAFETY: the caller's promise.
            let out = unsafe {
                std::slice::from_raw_parts_mut(out.start().add(first + query * stride), width)
            };
            attend_alone(cpu, head, query, out);
        }
        return;
    }
    // Rows of a wider tensor would crowd into a few of the cache's sets.
    let mut scratch = OF_HEAD.take();
    let keys_len = ((keys + TALL) * depth).next_multiple_of(LINE);
    let (key_rows, value_rows) =
        scratch.reserve(keys_len + keys * width + TALL).split_at_mut(keys_len);
    key_rows[keys * depth..].fill(0.0);
    value_rows[keys * width..].fill(0.0);
    vectorized!(cpu.backend, simd => {
        copy_matrix(simd, head.keys.transposed(), key_rows, depth);
        copy_matrix(simd, head.values, value_rows, width);
    });
    let (key_rows, value_rows) = (&*key_rows, &*value_rows);
    let vectors = head.queries.rows.div_ceil(lanes);
    let blocks = vectors.div_ceil(panel_width / lanes);
    cpu.for_each(blocks, |index| {
        let start = |index: usize| (index * vectors / blocks * lanes).min(head.queries.rows);
        let block = Block { head, key_rows, value_rows, queries: start(index)..start(index + 1) };
        let (count, mut scratch) = (block.queries.len(), OF_BLOCK.take());
        let room =
            scratch.reserve((depth + KEYS_PER_PASS + 2 * width) * count.next_multiple_of(lanes));
        let results = dispatch!(cpu.backend, simd => block.compute(simd, room));
        for (query, result) in block.queries.clone().zip(results.chunks_exact(width)) {
            // SAFETY: the caller's promise, and no other block has this query.
            unsafe {
                out.start().add(first + query * stride).copy_from(result.as_ptr(), width);
            }
        }
        OF_BLOCK.set(scratch);
    });
    OF_HEAD.set(scratch);
}

/// Reads the keys and values in place.
fn attend_alone(cpu: &Cpu, head: &Head, query: usize, out: &mut [f32]) {
    let (keys, mut scratch) = (head.keys.cols, OF_HEAD.take());
    let (scores, weights) = scratch.reserve(2 * keys).split_at_mut(keys);
    matmul(cpu, head.queries.block(query..query + 1, 0..head.queries.cols), head.keys, scores);
    for (key, score) in scores.iter_mut().enumerate() {
        let addend =
            head.mask.map(|mask| mask.data[query * mask.row_stride + key * mask.col_stride]);
        *score = *score * head.scale + addend.unwrap_or(0.0);
    }
    softmax(cpu, scores, keys, weights);
    if head.zeroes_nan && weights[0].is_nan() {
        weights.fill(0.0);
    }
    matmul(cpu, Matrix::new(weights, 1, keys), head.values, out);
    OF_HEAD.set(scratch);
}

struct Block<'a> {
    head: &'a Head<'a>,
    /// Both end in zeros, for the tiles that reach past the end.
    key_rows: &'a [f32],
    value_rows: &'a [f32],
    queries: Range<usize>,
}

/// Evaluates `$body` for each tile of `0..$len`, which has `$rows` rows from `$top` on. The last may
/// reach past the end.
macro_rules! for_each_tile {
    ($len:expr, |$top:ident, $rows:ident| $body:expr) => {{
        let (len, mut $top) = ($len, 0);
        while $top < len {
            if len - $top > SHORT && len - $top != 2 * SHORT {
                const $rows: usize = TALL;
                $body;
                $top += TALL;
            } else {
                const $rows: usize = SHORT;
                $body;
                $top += SHORT;
            }
        }
    }};
}

impl Block<'_> {
    /// Returns a row for each query, somewhere in `room`.
    fn compute<'r, S: Simd>(&self, s: S, room: &'r mut [f32]) -> &'r [f32] {
        macro_rules! with_vectors {
            ($vectors:literal) => {
                s.enter(
                    #[inline(always)]
                    move || self.compute_on::<S, $vectors>(s, room),
                )
            };
        }
        match self.queries.len().div_ceil(S::LANES) {
            1 => with_vectors!(1),
            3 if const { S::TILE_VECTORS > 2 } => with_vectors!(3),
            4 if const { S::TILE_VECTORS > 2 } => with_vectors!(4),
            _ => with_vectors!(2),
        }
    }

    #[inline(always)]
    fn compute_on<'r, S: Simd, const VECTORS: usize>(
        &self,
        s: S,
        room: &'r mut [f32],
    ) -> &'r [f32] {
        let (head, lanes, count) = (self.head, VECTORS * S::LANES, self.queries.len());
        let (keys, depth, width) = (head.keys.cols, head.keys.rows, head.values.cols);
        let (queries, room) = room.split_at_mut(depth * lanes);
        let (scores, room) = room.split_at_mut(KEYS_PER_PASS * lanes);
        let (sums, results) = room.split_at_mut(width * lanes);
        if count < lanes {
            queries.fill(0.0);
        }
        let own_queries = head.queries.block(self.queries.clone(), 0..depth);
        for query in 0..count {
            let start = own_queries.data.as_ptr().wrapping_add(query * own_queries.row_stride);
            (0..depth.div_ceil(LINE)).for_each(|line| prefetch(start.wrapping_add(line * LINE)));
        }
        copy_matrix(s, own_queries.transposed(), queries, lanes);

        // A finite start lets a pass be wholly masked.
        let (mut max, mut totals) = ([s.splat(f32::MIN); VECTORS], [s.splat(0.0); VECTORS]);
        sums.fill(0.0);
        for first in (0..keys).step_by(KEYS_PER_PASS) {
            let pass = first..keys.min(first + KEYS_PER_PASS);
            let (scores, mut fading) = (&mut scores[..pass.len() * lanes], max);
            if let Some(mask) = head.mask.filter(|mask| mask.row_stride > 0) {
                copy_matrix(
                    s,
                    mask.block(self.queries.clone(), pass.clone()).transposed(),
                    scores,
                    lanes,
                );
            }
            for_each_tile!(pass.len(), |top, ROWS| {
                let scores = &mut scores[top * lanes..];
                self.score::<S, ROWS, VECTORS>(s, first + top, queries, scores, &mut max)
            });
            let part = exponentiate(s, scores, max);
            for v in 0..VECTORS {
                fading[v] = exp_non_positive(s, s.sub(fading[v], max[v]));
                totals[v] = s.mul_add(totals[v], fading[v], part[v]);
            }
            for_each_tile!(width, |left, ROWS| {
                let values = &self.value_rows[first * width + left..];
                let part = product::<S, ROWS, VECTORS>(s, values, [1, width], scores);
                fade_and_add(s, &mut sums[left * lanes..], fading, part)
            });
        }

        let mut factors = [0.0; 4 * LINE];
        for v in 0..VECTORS {
            s.write(&mut factors[v * S::LANES..], s.div(s.splat(1.0), totals[v]));
        }
        for row in sums.chunks_exact_mut(lanes) {
            row.iter_mut().zip(&factors).for_each(|(sum, factor)| *sum *= factor);
        }
        copy_matrix(s, Matrix::strided(sums, count, width, 1, lanes), results, width);
        for (result, factor) in results.chunks_exact_mut(width).zip(&factors[..count]) {
            if head.zeroes_nan && !factor.is_finite() {
                self.weigh_by_zeros(result);
            }
        }
        results
    }

    /// Writes the scores of some keys. The maximum may miss a NaN, which reaches the total anyway.
    #[inline(always)]
    fn score<S: Simd, const ROWS: usize, const VECTORS: usize>(
        &self,
        s: S,
        first_key: usize,
        queries: &[f32],
        scores: &mut [f32],
        max: &mut [S::Vector; VECTORS],
    ) {
        let (depth, lanes) = (self.head.keys.rows, VECTORS * S::LANES);
        let sums = product::<S, ROWS, VECTORS>(
            s,
            &self.key_rows[first_key * depth..],
            [depth, 1],
            queries,
        );
        let (scale, mask) = (s.splat(self.head.scale), self.head.mask);
        let is_in_place = mask.is_some_and(|mask| mask.row_stride > 0);
        for row in 0..ROWS {
            let Some(scores) = scores.get_mut(row * lanes..(row + 1) * lanes) else { return };
            let of_key =
                s.splat(mask.map_or(0.0, |mask| mask.data[(first_key + row) * mask.col_stride]));
            for v in 0..VECTORS {
                let place = &mut scores[v * S::LANES..][..S::LANES];
                let addend = if is_in_place { s.read(place) } else { of_key };
                let score = s.mul_add(sums[row][v], scale, addend);
                max[v] = s.max(max[v], score);
                s.write(place, score);
            }
        }
    }

    /// Zeros, but for NaN where a value is not finite.
    #[cold]
    fn weigh_by_zeros(&self, result: &mut [f32]) {
        result.fill(0.0);
        for values in self.value_rows.chunks_exact(result.len()).take(self.head.keys.cols) {
            result.iter_mut().zip(values).for_each(|(sum, value)| *sum += 0.0 * value);
        }
    }
}

/// Turns rows of scores into weights that are not yet normalised, and returns their sum.
#[inline(always)]
fn exponentiate<S: Simd, const VECTORS: usize>(
    s: S,
    scores: &mut [f32],
    max: [S::Vector; VECTORS],
) -> [S::Vector; VECTORS] {
    let (four, lanes, mut totals) = (Interleaved(s), VECTORS * S::LANES, [s.splat(0.0); VECTORS]);
    let mut sets = scores.chunks_exact_mut(4 * lanes);
    for set in &mut sets {
        for v in 0..VECTORS {
            let mut values = [max[v]; 4];
            for row in 0..4 {
                values[row] = s.read(&set[row * lanes + v * S::LANES..][..S::LANES]);
            }
            let e = exp_non_positive(four, four.sub(values, [max[v]; 4]));
            for row in 0..4 {
                s.write(&mut set[row * lanes + v * S::LANES..][..S::LANES], e[row]);
            }
            totals[v] = s.add(totals[v], s.add(s.add(e[0], e[1]), s.add(e[2], e[3])));
        }
    }
    for row in sets.into_remainder().chunks_exact_mut(lanes) {
        for v in 0..VECTORS {
            let place = &mut row[v * S::LANES..][..S::LANES];
            let e = exp_non_positive(s, s.sub(s.read(place), max[v]));
            s.write(place, e);
            totals[v] = s.add(totals[v], e);
        }
    }
    totals
}

#[inline(always)]
fn fade_and_add<S: Simd, const ROWS: usize, const VECTORS: usize>(
    s: S,
    sums: &mut [f32],
    fading: [S::Vector; VECTORS],
    part: [[S::Vector; VECTORS]; ROWS],
) {
    let lanes = VECTORS * S::LANES;
    for row in 0..ROWS {
        let Some(sums) = sums.get_mut(row * lanes..(row + 1) * lanes) else { return };
        for v in 0..VECTORS {
            let place = &mut sums[v * S::LANES..][..S::LANES];
            s.write(place, s.mul_add(s.read(place), fading[v], part[row][v]));
        }
    }
}

/// The product of a panel with the first rows of `left`.
#[inline(always)]
fn product<S: Simd, const ROWS: usize, const VECTORS: usize>(
    s: S,
    left: &[f32],
    [row_stride, step]: [usize; 2],
    panel: &[f32],
) -> [[S::Vector; VECTORS]; ROWS] {
    let lanes = VECTORS * S::LANES;
    let depth = panel.len() / lanes;
    assert!((ROWS - 1) * row_stride + (depth - 1) * step < left.len());
    let mut rows = [left.as_ptr(); ROWS];
    for row in 0..ROWS {
        rows[row] = rows[row].wrapping_add(row * row_stride);
    }
    let mut sums = [[s.splat(0.0); VECTORS]; ROWS];
    // SAFETY: the assertion covers the rows, and `depth` counts whole rows of the panel.
    unsafe {
        for pair in 0..depth / 2 {
            for k in [2 * pair, 2 * pair + 1] {
                add_step::<S, ROWS, VECTORS, FLOATS>(
                    s,
                    &mut sums,
                    &rows,
                    k * step,
                    panel.as_ptr().add(k * lanes),
                );
            }
        }
        if depth % 2 == 1 {
            let k = depth - 1;
            add_step::<S, ROWS, VECTORS, FLOATS>(
                s,
                &mut sums,
                &rows,
                k * step,
                panel.as_ptr().add(k * lanes),
            );
        }
    }
    sums
}
