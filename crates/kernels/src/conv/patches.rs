//! The windows of an image as the rows of a matrix, by pointers instead of copies.

use crate::buffer::AlignedBuffer;
use crate::gemm::{BLOCK_DEPTH, Block, Rows};
use crate::window::{Axis, for_each_row_part};
use std::ops::Range;

static ZEROS: [f32; BLOCK_DEPTH] = [0.0; BLOCK_DEPTH];

/// Below this many channels, a tap is too short a run for the micro-kernel.
const FEW_CHANNELS: usize = 32;

pub(super) struct Patches<'a> {
    input: &'a [f32],
    pixel_len: usize,
    channels: Range<usize>,
    axes: [Axis; 2],
    pixels: usize,
    /// 1, or the kernel's width if each kernel row is one run.
    taps_per_run: usize,
    /// What a tap in the padding points to.
    padding: &'a [f32; BLOCK_DEPTH],
}

impl<'a> Patches<'a> {
    /// The windows of `pixels` outputs, over some of the `pixel_len` channels.
    pub(super) fn new(
        input: &'a [f32],
        pixel_len: usize,
        channels: Range<usize>,
        axes: [Axis; 2],
        pixels: usize,
    ) -> Self {
        let adjacent = channels.len() == pixel_len && axes[1].dilation == 1;
        let taps_per_run = if adjacent && pixel_len < FEW_CHANNELS { axes[1].kernel } else { 1 };
        Self { input, pixel_len, channels, axes, pixels, taps_per_run, padding: &ZEROS }
    }

    pub(super) fn padded_with(self, padding: &'a [f32; BLOCK_DEPTH]) -> Self {
        Self { padding, ..self }
    }

    /// Copies a part of a run that is only partly inside `line`, a row of the input.
    fn copy_padded(&self, line: &[f32], x: usize, part: &Range<usize>, to: &mut [f32]) {
        let across = &self.axes[1];
        let taps = across.taps_inside(x);
        let inside = (taps.start * self.pixel_len).max(part.start)
            ..(taps.end * self.pixel_len).min(part.end);
        to.fill(self.padding[0]);
        if !inside.is_empty() {
            let start = (across.position(x, taps.start) * self.pixel_len + inside.start)
                - taps.start * self.pixel_len;
            to[inside.start - part.start..][..inside.len()]
                .copy_from_slice(&line[start..][..inside.len()]);
        }
    }
}

// SAFETY: each pointer is to `padding`, to a copy in `spare`, or to a run whose taps are all within
// one row of the input.
unsafe impl Rows for Patches<'_> {
    fn count(&self) -> usize {
        self.pixels
    }

    fn runs(&self) -> usize {
        self.axes[0].kernel * self.axes[1].kernel / self.taps_per_run
    }

    fn run_len(&self) -> usize {
        self.channels.len() * self.taps_per_run
    }

    fn locate(&self, block: &Block, spare: &mut AlignedBuffer, starts: &mut [*const f32]) {
        let [down, across] = self.axes;
        let (len, line_len) = (block.part.len(), across.input.wrapping_mul(self.pixel_len));
        let padding = self.padding[..len].as_ptr();
        let whole_rows = self.taps_per_run > 1;
        let mut copies =
            spare.reserve(if whole_rows { starts.len() * len } else { 0 }).chunks_exact_mut(len);
        let last_start = across.input.saturating_sub(self.taps_per_run - 1);
        for (run, mut starts) in block.runs.clone().zip(starts.chunks_mut(block.rows.len())) {
            let tap = run * self.taps_per_run;
            let (tap_y, tap_x) = (tap / across.kernel, tap % across.kernel);
            for_each_row_part(block.rows.clone(), across.output, |row, columns| {
                let starts =
                    starts.split_off_mut(..columns.len()).expect("a pointer for each pixel");
                let (image, y) = (row / down.output, down.position(row % down.output, tap_y));
                if y >= down.input || line_len == 0 {
                    return starts.fill(padding);
                }
                let line = &self.input[(image * down.input + y) * line_len..][..line_len];
                let first = line.as_ptr().wrapping_add(self.channels.start + block.part.start);
                for (x, start) in columns.zip(starts) {
                    let position = across.position(x, tap_x);
                    *start = if position < last_start {
                        first.wrapping_add(position * self.pixel_len)
                    } else if whole_rows {
                        let copy = copies.next().expect("room for each run");
                        self.copy_padded(line, x, &block.part, copy);
                        copy.as_ptr()
                    } else {
                        padding
                    };
                }
            });
        }
    }
}
