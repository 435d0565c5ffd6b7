//! Cuts a product into tasks for threads, blocks for the caches, and tiles.
//!
//! A block of the left-hand side stays in L2 while the weights pass by once, a group of panels at
//! a time. The tiles of one group share the work of prefetching the next.

use super::crossed::CrossedRows;
use super::depth::{DepthBlocks, share};
use super::tile::{TILE_ROWS, Tile, UNROLL};
use super::{Integers, PackedMatrix};
use crate::activation::Span;
use crate::buffer::{AlignedBuffer, SharedOutput, assert_len, volume};
use crate::simd::{CROSSED_ROWS, dispatch};
use crate::{Cpu, Epilogue};
use std::cell::Cell;
use std::ops::Range;
use std::ptr;

// Sizes count values. A block is at most 384 KiB, for an L2 of 512 KiB or more.
const BLOCK_VALUES: usize = 96 * 1024;
const BLOCK_ROWS: usize = 384;
const GROUP_VALUES: usize = 16 * 1024;
/// Bounds the partial sums that wait in the caches between blocks of the depth.
const TASK_COLS: usize = 1024;
/// Fewer values do not repay starting an activation.
const ACTIVATED_VALUES: usize = 768;
/// Fewer rows wait for the weights anyway, and fit taller tiles better.
const FEWEST_CROSSED_ROWS: usize = 16;
/// Multiplications that are worth handing to another thread.
const TASK_WORK: usize = 128 * 1024;

/// A left-hand side, whose rows each consist of `runs()` runs of `run_len()` adjacent values.
///
/// # Safety
/// `locate` must do what it says, since the micro-kernel reads through the pointers.
pub(crate) unsafe trait Rows: Sync {
    fn count(&self) -> usize;
    fn runs(&self) -> usize;
    fn run_len(&self) -> usize;

    /// Sets `starts[run * block.rows.len() + row]`, counted from the block's corner, to the address
    /// of `block.part.len()` values, which may lie in `spare`.
    fn locate(&self, block: &Block, spare: &mut AlignedBuffer, starts: &mut [*const f32]);
}

/// Some rows of the left-hand side, and of these either several whole runs or a part of one.
pub(crate) struct Block {
    pub(crate) rows: Range<usize>,
    pub(crate) runs: Range<usize>,
    pub(crate) part: Range<usize>,
}

thread_local! {
    static SCRATCH: Cell<(AlignedBuffer, Vec<*const f32>, CrossedRows)> = Cell::default();
}

/// Writes `a * b` to the columns of `out` from `first_col` on. The epilogue spans all of `out`,
/// whose rows hold `stride` values.
pub(crate) fn multiply(
    cpu: &Cpu,
    a: &dyn Rows,
    b: &PackedMatrix,
    out: &mut [f32],
    (first_col, stride): (usize, usize),
    integers: Option<Integers>,
    epilogue: &Epilogue,
) {
    let (rows, depth, cols) = (a.count(), b.rows, b.cols);
    assert!(b.backend == cpu.backend, "the weights were packed for another instruction set");
    assert!(volume(&[a.runs(), a.run_len()]) == depth && first_col + cols <= stride);
    assert_len("the output", out, &[rows, stride]);
    epilogue.assert_fits(rows, stride);
    assert!(integers.is_none_or(|it| it.scale.len() == cols && it.initial.len() == cols));
    if rows == 0 || cols == 0 {
        return;
    }
    let blocks = DepthBlocks::new(a.runs(), a.run_len());
    let block_depth = blocks.depth(0).len().max(1);
    let crossed =
        b.crossed.as_ref().filter(|it| it.blocks == blocks && rows >= FEWEST_CROSSED_ROWS);

    let panel_width = cpu.backend.widths().1;
    let tiles = rows.div_ceil(if crossed.is_some() { CROSSED_ROWS } else { TILE_ROWS });
    let first_row = |tile: usize| match crossed {
        Some(_) => rows.min(tile * CROSSED_ROWS),
        None => share(rows, tiles, tile).start,
    };
    let panels = cols.div_ceil(panel_width);
    // With few rows, fetching the weights costs more than multiplying by them.
    let work = (rows.max(TILE_ROWS) * cols).saturating_mul(depth.max(8));
    let threads = cpu.threads().min(work / TASK_WORK).max(1);
    let mut row_tasks = rows.div_ceil((BLOCK_VALUES / block_depth).min(BLOCK_ROWS));
    let mut col_tasks = cols.div_ceil(TASK_COLS);
    // Threads share the smaller operand, and each reads its own part of the larger.
    if rows > cols || panels < threads {
        row_tasks = row_tasks.next_multiple_of(threads).min(tiles);
    }
    while !(row_tasks * col_tasks).is_multiple_of(threads) && col_tasks < panels {
        col_tasks += 1;
    }

    let out = SharedOutput::new(out);
    let product = Product { b, out, first_col, stride, integers, epilogue };
    cpu.for_each(row_tasks * col_tasks, |task| {
        let own_tiles = share(tiles, row_tasks, task % row_tasks);
        let own_rows = first_row(own_tiles.start)..first_row(own_tiles.end);
        let own_panels = share(panels, col_tasks, task / row_tasks);
        let own_cols = own_panels.start * panel_width..cols.min(own_panels.end * panel_width);
        let (mut spare, mut starts, mut copies) = SCRATCH.take();
        for index in 0..blocks.count() {
            let ([runs, part], top) = (blocks.runs_and_part(index), blocks.depth(index).start);
            let block = Block { rows: own_rows.clone(), runs, part };
            starts.resize(block.rows.len() * block.runs.len(), ptr::null());
            if depth > 0 {
                a.locate(&block, &mut spare, &mut starts);
            }
            // SAFETY: the lengths were checked above, `locate` has filled `starts` unless there is
            // nothing to read, and no other task has these rows and columns.
            unsafe {
                if let Some(columns) = crossed {
                    copies.fill(cpu.backend, columns, (&block, index), &starts);
                }
                product.add_block(
                    &block,
                    &starts,
                    crossed.and(Some(&copies)),
                    top,
                    own_cols.clone(),
                );
            }
        }
        SCRATCH.set((spare, starts, copies));
    });
}

struct Product<'a> {
    b: &'a PackedMatrix,
    out: SharedOutput<f32>,
    first_col: usize,
    stride: usize,
    integers: Option<Integers<'a>>,
    epilogue: &'a Epilogue<'a>,
}

impl Product<'_> {
    /// Multiplies a block by the rows of `b` from `top` on, for the whole panels in `cols`.
    ///
    /// # Safety
    /// `starts` must locate the block, `copies` must be of it, and this thread must own its part of
    /// the output.
    unsafe fn add_block(
        &self,
        block: &Block,
        starts: &[*const f32],
        copies: Option<&CrossedRows>,
        top: usize,
        cols: Range<usize>,
    ) {
        let Self { b, first_col, stride, epilogue, .. } = *self;
        let (lanes, panel_width) = b.backend.widths();
        let (rows, depth) = (block.rows.len(), block.runs.len() * block.part.len());
        let (is_first, is_last) = (top == 0, top + depth == b.rows);
        let at_end = |values: Option<&[f32]>| values.filter(|_| is_last).map(<[f32]>::as_ptr);
        let (bias, residual) = (at_end(epilogue.bias), at_end(epilogue.residual));
        let (bounds, activation) = if is_last { epilogue.activation.split() } else { (None, None) };
        let packed = b.buffer.values().as_ptr();
        let weights = |top: usize, left: usize| {
            let width = ((b.cols.wrapping_sub(left).min(panel_width)) + lanes - 1) & !(lanes - 1);
            packed.wrapping_add(left * b.rows + top * width)
        };

        // Tiles of nearly equal height: two of 4 and 3 rows are faster than two of 6 and 1.
        let tiles = rows.div_ceil(if copies.is_some() { CROSSED_ROWS } else { TILE_ROWS });
        let (height, taller_tiles) =
            if copies.is_some() { (CROSSED_ROWS, 0) } else { (rows / tiles, rows % tiles) };
        // Activations are fastest on four vectors at a time.
        let group_cols =
            (GROUP_VALUES / depth.max(32)).next_multiple_of(panel_width.max(4 * lanes));
        let upcoming_step = (UNROLL * panel_width).div_ceil(tiles);
        let upcoming_share = upcoming_step * (depth / UNROLL);
        for group in cols.clone().step_by(group_cols) {
            let group_end = cols.end.min(group + group_cols);
            let (next_top, next_group) = if group_end < cols.end || is_last {
                (top, group_end)
            } else {
                (top + depth, cols.start)
            };
            let (mut row, mut activated) = (0, 0);
            for index in 0..tiles {
                let tile_rows = (height + usize::from(index < taller_tiles)).min(rows - row);
                let row_offset = (block.rows.start + row) * stride + first_col;
                let mut left = group;
                while left < group_end {
                    let (panel, next_left) = (weights(top, left), next_group + (left - group));
                    let out = self.out.start().wrapping_add(row_offset + left);
                    let upcoming =
                        if next_left < b.cols { weights(next_top, next_left) } else { panel };
                    let mut tile = Tile {
                        rows: tile_rows,
                        cols: panel_width.min(group_end - left),
                        starts: starts.as_ptr().wrapping_add(row),
                        starts_stride: rows,
                        runs: block.runs.len(),
                        run_len: block.part.len(),
                        panel,
                        upcoming: upcoming.wrapping_add(index * upcoming_share),
                        upcoming_step,
                        out,
                        stride,
                        addends: [
                            if is_first || self.integers.is_some() { ptr::null() } else { out },
                            residual
                                .map_or(ptr::null(), |start| start.wrapping_add(row_offset + left)),
                        ],
                        factors: b.factors,
                        initial: (out, stride),
                        scale: b
                            .crossed
                            .as_ref()
                            .map_or(ptr::null(), |it| it.factors[left..].as_ptr()),
                        bias: bias
                            .map_or(ptr::null(), |start| start.wrapping_add(first_col + left)),
                        bounds,
                    };
                    if let Some(Integers { factors, initial, scale, remainders }) = self.integers {
                        tile.factors = factors;
                        if is_first {
                            tile.initial = (initial[left..].as_ptr().cast(), 0);
                        }
                        if is_last {
                            tile.scale = scale[left..].as_ptr();
                        }
                        let own = &remainders[left >> panel_width.ilog2()];
                        // SAFETY: as below, and these are the panel's.
                        unsafe { tile.add_remainders(own, block, top) };
                    }
                    let crossing = copies.zip(b.crossed.as_ref()).and_then(|(copies, columns)| {
                        copies.crossing(columns, index, (left >> panel_width.ilog2(), panel_width))
                    });
                    // SAFETY: the tile lies within the caller's block and columns, and only whole
                    // ones have a crossing.
                    dispatch!(b.backend, simd => unsafe {
                        match &crossing {
                            Some(crossing) => tile.run_crossed(simd, crossing),
                            None => tile.run(simd),
                        }
                    });
                    left += panel_width;
                }
                row += tile_rows;
                let (height, width) = (row - activated, group_end - group);
                if let Some(activation) = activation
                    && (height * width >= ACTIVATED_VALUES || row == rows)
                {
                    let first = (block.rows.start + activated) * stride + first_col + group;
                    let strip =
                        Span::in_place(self.out.start().wrapping_add(first), height, width, stride);
                    // SAFETY: these are the tiles just written, which are still in L1.
                    unsafe { activation.apply(b.backend, strip) };
                    activated = row;
                }
            }
        }
    }
}
