//! The geometry of a window that slides over channels-last images.

use crate::buffer::{assert_len, volume};
use std::ops::Range;

/// Each pair is `[height, width]`; one-dimensional data has height 1.
///
/// The padding at the end follows from the output's size: whatever lies past the input is padding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window2d {
    pub kernel: [usize; 2],
    pub strides: [usize; 2],
    pub dilations: [usize; 2],
    pub pads_begin: [usize; 2],
}

/// The number of images, and their `[height, width]` before and after.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sizes2d {
    pub batch: usize,
    pub input: [usize; 2],
    pub output: [usize; 2],
}

impl Sizes2d {
    /// Checks both lengths and returns the number of output pixels.
    #[track_caller]
    pub(crate) fn assert_fits(&self, input: &[f32], out: &[f32], channels: [usize; 2]) -> usize {
        assert_len("the input", input, &[self.batch, self.input[0], self.input[1], channels[0]]);
        assert_len("the output", out, &[self.batch, self.output[0], self.output[1], channels[1]]);
        volume(&[self.batch, self.output[0], self.output[1]])
    }
}

/// One direction of a window. No position along it overflows.
#[derive(Clone, Copy)]
pub(crate) struct Axis {
    pub(crate) input: usize,
    pub(crate) output: usize,
    pub(crate) kernel: usize,
    pub(crate) stride: usize,
    pub(crate) dilation: usize,
    pub(crate) pad: usize,
}

impl Window2d {
    #[track_caller]
    pub(crate) fn axes(&self, sizes: &Sizes2d) -> [Axis; 2] {
        [0, 1].map(|i| {
            let (kernel, stride, dilation) = (self.kernel[i], self.strides[i], self.dilations[i]);
            let (input, output, pad) = (sizes.input[i], sizes.output[i], self.pads_begin[i]);
            assert!(kernel > 0 && stride > 0 && dilation > 0, "a size or step of {self:?} is zero");
            let reach = output
                .saturating_sub(1)
                .saturating_mul(stride)
                .saturating_add((kernel - 1).saturating_mul(dilation));
            assert!(
                reach.max(input.saturating_add(pad)) < usize::MAX,
                "the positions of {self:?} overflow"
            );
            Axis { input, output, kernel, stride, dilation, pad }
        })
    }
}

impl Axis {
    /// Where a tap of an output falls. In the padding, the result is not below `self.input`.
    #[inline]
    pub(crate) fn position(&self, output: usize, tap: usize) -> usize {
        (output * self.stride + tap * self.dilation).wrapping_sub(self.pad)
    }

    /// The taps of an output that fall inside the input.
    #[inline]
    pub(crate) fn taps_inside(&self, output: usize) -> Range<usize> {
        let taps_before = |padded_position: usize| {
            let distance = padded_position.saturating_sub(output * self.stride);
            if self.dilation == 1 { distance } else { distance.div_ceil(self.dilation) }
                .min(self.kernel)
        };
        taps_before(self.pad)..taps_before(self.pad + self.input)
    }

    /// Whether each output reads just the input at its own position.
    pub(crate) fn is_identity(&self) -> bool {
        self.kernel == 1 && self.stride == 1 && self.pad == 0 && self.input == self.output
    }
}

/// Calls `visit(row, columns)` for each part of an output row among some consecutive pixels.
/// Rows count on through the batch.
#[inline(always)]
pub(crate) fn for_each_row_part(
    pixels: Range<usize>,
    width: usize,
    mut visit: impl FnMut(usize, Range<usize>),
) {
    let (mut row, mut start, mut left) = (pixels.start / width, pixels.start % width, pixels.len());
    while left > 0 {
        let count = left.min(width - start);
        visit(row, start..start + count);
        (row, start, left) = (row + 1, 0, left - count);
    }
}
