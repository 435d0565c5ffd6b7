//! Convolutions and pools in the few forms that every toolchain takes.

use crate::formula::Term;
use crate::operators::layout::compose;
use crate::operators::prelude::*;
use crate::operators::{Slice, Window};

/// A larger window is not written out tap by tap.
const MOST_TAPS: i64 = 256;

/// Computes on a line as on an image of one row. The first `images` operands get that axis.
pub(super) fn on_one_row(
    b: &mut Builder,
    inputs: &Operands<ValueId>,
    images: usize,
    operator: impl Operator,
) -> Result<Vec<ValueId>> {
    ensure!(b.fact(inputs[0]).rank()? == 3, Unsupported, "it has more than one spatial axis");
    let mut operands = inputs.clone();
    for image in operands.0[..images].iter_mut().flatten() {
        *image = compose::unsqueeze(b, *image, &[2])?;
    }
    let outputs = b.add_all(operator, operands)?;
    outputs.into_iter().map(|output| compose::squeeze(b, output, 2)).collect()
}

impl Window {
    /// The image with this window's explicit pads around it.
    pub(super) fn pad<'f>(&self, x: Term<'f>, filler: f64) -> Term<'f> {
        if !self.has_pads() {
            return x;
        }
        let (begins, ends): (Vec<_>, Vec<_>) =
            (0..self.kernel.len()).map(|axis| self.explicit_pads(axis)).unzip();
        x.pad(&[&[0, 0], &begins[..], &[0, 0], &ends[..]].concat(), filler)
    }

    /// The maximum of each window, found axis by axis as that of a Slice for each tap.
    pub(super) fn maxima<'f>(&self, x: Term<'f>) -> Result<Term<'f>> {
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
}
