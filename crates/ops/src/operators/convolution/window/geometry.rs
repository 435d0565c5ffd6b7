//! Where the taps of a window land in an input of known size.

use super::Window;
use crate::operators::prelude::*;

/// A window laid over an input of known size, with one entry for each spatial axis.
#[derive(Clone, Debug, Default)]
pub struct Geometry {
    pub input: Vec<usize>,
    pub output: Vec<usize>,
    pub kernel: Vec<usize>,
    pub strides: Vec<usize>,
    pub dilations: Vec<usize>,
    pub pads_begin: Vec<i64>,
    pub pads_end: Vec<i64>,
}

impl Window {
    /// Lays the window over spatial sizes that [`Window::spatial`] has accepted.
    pub fn over(&self, input: &[usize]) -> Result<Geometry> {
        let size = |axis: usize| {
            self.output_size(axis, &input[axis].into())?
                .size()
                .ok_or_else(|| fault!(Operands, "the window overflows"))
        };
        let output = (0..input.len()).map(size).collect::<Result<Vec<_>>>()?;
        let pads = |axis: usize| match self.is_same() {
            true => self.split_pad(self.excess(axis, input[axis], output[axis]).max(0)),
            false => self.explicit_pads(axis),
        };
        Ok(self.geometry(input, &output, pads))
    }

    pub(crate) fn geometry(
        &self,
        input: &[usize],
        output: &[usize],
        pads: impl Fn(usize) -> (i64, i64),
    ) -> Geometry {
        let each = |size: &dyn Fn(usize) -> i64| {
            (0..input.len()).map(|axis| size(axis) as usize).collect()
        };
        let (pads_begin, pads_end) = (0..input.len()).map(pads).unzip();
        Geometry {
            input: input.to_vec(),
            output: output.to_vec(),
            kernel: each(&|axis| self.kernel[axis]),
            strides: each(&|axis| self.stride(axis)),
            dilations: each(&|axis| self.dilation(axis)),
            pads_begin,
            pads_end,
        }
    }
}

/// The taps of one window.
pub(crate) struct Footprint {
    /// Where those land that are inside the input, as offsets in a plane of it.
    pub(crate) inside: Vec<usize>,
    /// How many land on the input or its padding. A last window may overhang both.
    pub(crate) with_padding: f64,
}

impl Geometry {
    pub(crate) fn taps(&self) -> usize {
        self.kernel.iter().fold(1, |taps, &size| taps.saturating_mul(size))
    }

    /// Where the window at an index of one axis begins. The input begins at 0.
    fn start(&self, axis: usize, index: usize) -> i64 {
        (index * self.strides[axis]) as i64 - self.pads_begin[axis]
    }

    /// Where a tap lands in a plane of the input for each output position, unless on the padding.
    pub(crate) fn landings(&self, tap: usize, positions: Positions<usize>) -> Vec<Option<usize>> {
        let land = |mut position: usize| {
            let (mut tap, mut offset, mut step) = (tap, 0, 1);
            for axis in (0..self.input.len()).rev() {
                let reached = (tap % self.kernel[axis] * self.dilations[axis]) as i64;
                let at = self.start(axis, position % self.output[axis]) + reached;
                offset += usize::try_from(at).ok().filter(|&at| at < self.input[axis])? * step;
                step *= self.input[axis];
                position /= self.output[axis];
                tap /= self.kernel[axis];
            }
            Some(offset)
        };
        positions.map(land).collect()
    }

    /// The window at an output position. It costs nothing for the taps outside the input.
    pub(crate) fn footprint(&self, mut position: usize) -> Footprint {
        let (mut counts, mut steps) = (vec![0; self.input.len()], walk::strides(&self.input));
        let (mut first, mut with_padding) = (0, 1.0);
        for axis in (0..self.input.len()).rev() {
            let (start, dilation) =
                (self.start(axis, position % self.output[axis]), self.dilations[axis]);
            let taps_before = |end: i64| {
                (end.saturating_sub(start).max(0) as usize)
                    .div_ceil(dilation)
                    .min(self.kernel[axis])
            };
            let (size, skipped) = (self.input[axis] as i64, taps_before(0));
            counts[axis] = taps_before(size) - skipped;
            with_padding *= taps_before(size.saturating_add(self.pads_end[axis])) as f64;
            if counts[axis] > 0 {
                first += (start + (skipped * dilation) as i64) as usize * steps[axis] as usize;
            }
            // A step that is never taken may be huge.
            steps[axis] *= if counts[axis] > 1 { dilation as isize } else { 1 };
            position /= self.output[axis];
        }
        let inside = walk::offsets(&counts, &steps).into_iter().map(|at| first + at).collect();
        Footprint { inside, with_padding }
    }

    /// The output positions in pieces, so that a table with `rows` for each stays small.
    pub(crate) fn pieces(&self, rows: usize) -> impl Iterator<Item = Positions<usize>> {
        let (total, piece) = (self.output.iter().product(), ((1 << 20) / rows.max(1)).max(1));
        (0..total).step_by(piece).map(move |first| first..total.min(first + piece))
    }
}
