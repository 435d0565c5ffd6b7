//! Pools as other operators, for opsets whose pools lack dilations or `ceil_mode`.

use super::Window;
use crate::formula::Term;
use crate::operators::prelude::*;
use crate::operators::{Conv, Reduction, Slice};

/// A larger window is not written out tap by tap.
const MOST_TAPS: i64 = 256;
/// A larger kernel is not written out.
const MOST_WEIGHTS: usize = 1 << 24;

impl Window {
    /// The same windows with explicit pads, which cover what overhangs too.
    fn for_conv(&self, x: &Fact) -> Result<Window> {
        match self.is_same() {
            true => self.with_explicit_pads(x, true, false),
            false => Ok(self.with_overhang_padded()),
        }
    }

    /// The image with this window's explicit pads around it.
    pub(crate) fn pad<'f>(&self, x: Term<'f>, filler: f64) -> Term<'f> {
        if !self.has_pads() {
            return x;
        }
        let (begins, ends): (Vec<_>, Vec<_>) =
            (0..self.kernel.len()).map(|axis| self.explicit_pads(axis)).unzip();
        x.pad(&[&[0, 0], &begins[..], &[0, 0], &ends[..]].concat(), filler)
    }

    /// The maximum of each window, found axis by axis as that of a Slice for each tap.
    pub(crate) fn maxima<'f>(&self, x: Term<'f>) -> Result<Term<'f>> {
        ensure!(x.dtype()?.is_float(), Unsupported, "it pads with an infinity");
        ensure!(
            self.kernel.iter().sum::<i64>() <= MOST_TAPS,
            Unsupported,
            "the window is too large"
        );
        let window = self.for_conv(&x.fact())?;
        let along = |y: Term<'f>, axis: usize| {
            let tap = |tap: i64| {
                let start = tap * window.dilation(axis);
                let end = Some(start + 1 - window.reach(axis)).filter(|&end| end < 0);
                let bounds = [start, end.unwrap_or(i64::MAX), axis as i64 + 2, window.stride(axis)];
                y.apply(Slice, &bounds.map(|number| y.ints(&[number])))
            };
            (1..window.kernel[axis]).map(tap).fold(tap(0), Term::max)
        };
        Ok((0..self.kernel.len()).fold(window.pad(x, f64::NEG_INFINITY), along))
    }

    /// The sum over each window.
    pub(crate) fn sums<'f>(&self, x: Term<'f>) -> Result<Term<'f>> {
        let (window, channels) = (self.for_conv(&x.fact())?, x.dims()?.get(1).and_then(Dim::size));
        let groups = channels.unwrap_or(1).max(1);
        let kernel = self.kernel.iter().map(|&size| size as usize);
        let shape: Vec<usize> = [groups, 1].into_iter().chain(kernel).collect();
        let len = onnxsmith_tensor::element_count(&shape).filter(|&len| len <= MOST_WEIGHTS);
        let len = len.ok_or_else(|| fault!(Unsupported, "the window is too large"))?;
        let ones = x.constant(Tensor::new(&shape, vec![1.0f32; len])?).cast_like(x);
        if channels == Some(groups) {
            return Ok(x.apply(Conv { window, groups }, &[ones]));
        }
        let planes = x.reshape(&[x.ints(&[-1, 1]), x.sizes(2..shape.len())]);
        let sums = planes.apply(Conv { window, groups }, &[ones]);
        Ok(sums.reshape(&[x.sizes(0..2), sums.sizes(2..shape.len())]))
    }

    /// By what the sum over each window is divided in an average.
    pub(crate) fn counts<'f>(&self, x: Term<'f>, count_padding: bool) -> Result<Term<'f>> {
        let (full, axes) = (self.for_conv(&x.fact())?, self.kernel.len());
        let counted = if self.is_same() { &full } else { self };
        let along = |axis: usize| {
            let (size, (begin, end)) = (x.size(axis + 2), full.explicit_pads(axis));
            let windows =
                (size + (begin + end - self.reach(axis)) as f64) / self.stride(axis) as f64;
            let starts = (windows + 1.0).count_up() * self.stride(axis) as f64 - begin as f64;
            let taps = x.ints(&[self.kernel[axis]]).count_up() * self.dilation(axis) as f64;
            let (before, after) = if count_padding { counted.explicit_pads(axis) } else { (0, 0) };
            let at = (starts.append_axes(1) + taps).cast_like(x);
            let counts =
                at.greater(-before as f64 - 1.0) & at.less((size + after as f64).cast_like(x));
            counts.cast_like(x).collapse(Reduction::Sum, &[1]).append_axes(axes - 1 - axis)
        };
        Ok((1..axes).fold(along(0), |counts, axis| counts * along(axis)))
    }
}
