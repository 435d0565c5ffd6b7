//! An ONNX window over one or two spatial axes, in the kernels' terms.

use onnxsmith_kernels::{Sizes2d, Window2d};
use onnxsmith_ops::operators::Window;

use super::prelude::*;

/// The order that puts the channels of an image of this rank last.
pub(super) fn channels_last(rank: usize) -> Axes {
    [0].into_iter().chain(2..rank).chain([1]).collect()
}

/// One or two spatial entries as `[height, width]`. One-dimensional data is a single row.
pub(super) fn pair<T: Copy>(entries: &[T], height: T) -> Option<[T; 2]> {
    match *entries {
        [width] => Some([height, width]),
        [height, width] => Some([height, width]),
        _ => None,
    }
}

/// A window laid over an image.
pub(super) struct Sweep {
    /// Dense, with the channels last.
    pub(super) image: View,
    pub(super) order: Axes,
    pub(super) window: Window2d,
    pub(super) pads_end: [usize; 2],
    pub(super) sizes: Sizes2d,
    /// With the channels last.
    pub(super) output_shape: Axes,
}

impl Sweep {
    /// Fails unless the step's output has the shape of the window's, with so many channels.
    pub(super) fn new(job: &Job, image: &View, window: &Window, channels: usize) -> Option<Sweep> {
        let (window, pads_end, sizes) =
            *job.derived(|| Self::geometry(job, image, window, channels))?;
        let order = channels_last(image.rank());
        let output_shape = job.shape()?;
        let output_shape = order.iter().map(|&axis| output_shape[axis]).collect();
        Some(Sweep {
            image: job.dense(image.permuted(&order)),
            order,
            window,
            pads_end,
            sizes,
            output_shape,
        })
    }

    fn geometry(
        job: &Job,
        image: &View,
        window: &Window,
        channels: usize,
    ) -> Option<(Window2d, [usize; 2], Sizes2d)> {
        let (batch, geometry) = (image.shape[0], window.over(&image.shape[2..]).ok()?);
        if job.shape()? != [&[batch, channels], &geometry.output[..]].concat() {
            return None;
        }
        let pads = |pads: &[i64]| Some(pair(pads, 0)?.map(|pad| pad as usize));
        let window = Window2d {
            kernel: pair(&geometry.kernel, 1)?,
            strides: pair(&geometry.strides, 1)?,
            dilations: pair(&geometry.dilations, 1)?,
            pads_begin: pads(&geometry.pads_begin)?,
        };
        let (input, output) = (pair(&geometry.input, 1)?, pair(&geometry.output, 1)?);
        Some((window, pads(&geometry.pads_end)?, Sizes2d { batch, input, output }))
    }
}
