//! Pools as convolutions with a kernel of ones, for opsets whose pools lack dilations or `ceil_mode`.

use crate::formula::Term;
use crate::operators::prelude::*;
use crate::operators::{Conv, Reduction, Window};

/// A larger kernel is not written out.
const MOST_WEIGHTS: usize = 1 << 24;

impl Window {
    /// The same windows with explicit pads, which cover what overhangs too.
    pub(super) fn for_conv(&self, x: &Fact) -> Result<Window> {
        match self.is_same() {
            true => self.with_explicit_pads(x, true, false),
            false => Ok(self.with_overhang_padded()),
        }
    }

    /// The sum over each window.
    pub(super) fn sums<'f>(&self, x: Term<'f>) -> Result<Term<'f>> {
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
    pub(super) fn counts<'f>(&self, x: Term<'f>, count_padding: bool) -> Result<Term<'f>> {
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
