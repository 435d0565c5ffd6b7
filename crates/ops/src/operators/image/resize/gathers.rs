//! Any Resize as gathers and sums. With fixed sizes, the pixels and their weights are constants.

use super::eval::TRUNCATION_GUARD;
use super::taps::TIE;
use super::{Aspect, Coordinates, Interpolation, ROI, Resize, Rounding, SCALES, SIZES};
use crate::formula::{Term, Terms};
use crate::operators::Reduction;
use crate::operators::image::cubic::cubic_weights;
use crate::operators::prelude::*;

/// An axis that is resampled. Each of these is a list of one float.
#[derive(Clone, Copy)]
struct Line<'f> {
    input: Term<'f>,
    output: Term<'f>,
    scale: Term<'f>,
    region: Option<[Term<'f>; 2]>,
}

impl Resize {
    pub(super) fn as_gathers<'f>(&self, inputs: &Terms<'f>) -> Result<Vec<Term<'f>>> {
        let (x, rank, dtype) = (inputs[0], inputs[0].rank()?, inputs[0].dtype()?);
        let lines = self.lines_of(&self.effective(inputs, Term::fact))?;
        let blends = !matches!(self.interpolation, Interpolation::Nearest(_)) && !lines.is_empty();
        let mut y = match dtype {
            _ if !blends => x,
            _ if dtype.is_float() => x.widened(),
            _ if dtype.is_integer() => x.cast(DType::F64),
            _ => return Err(fault!(Unsupported, "{dtype} elements cannot be interpolated")),
        };
        let mut masks = Vec::new();
        for (axis, line) in lines {
            let (positions, last) = (self.positions(line), line.input - 1.0);
            if self.coordinates == Coordinates::Crop {
                let outside = positions.less(0.0) | positions.greater(last);
                masks.push(outside.append_axes(rank - 1 - axis));
            }
            y = match self.interpolation {
                Interpolation::Nearest(rounding) => {
                    let pixels = rounded(positions, rounding, line.scale).clamp(0.0, last);
                    y.gather(axis, pixels.cast(DType::I64))
                }
                _ => self.blended(y, axis, rank, line, positions),
            };
        }
        if let (true, Some((lowest, highest))) = (blends, dtype.integer_range()) {
            let offset = if self.truncates() { TRUNCATION_GUARD } else { 0.5 };
            let sign = y.greater(0.0).cast_like(y) * 2.0 - 1.0;
            y = (y + sign * offset).max(lowest as f64).min(highest as f64);
        }
        let extrapolate = |y: Term<'f>, outside| y.unless(outside, f64::from(self.extrapolation));
        Ok(vec![masks.into_iter().fold(y.cast(dtype), extrapolate)])
    }

    /// The axes that may change.
    fn lines_of<'f>(&self, inputs: &Terms<'f>) -> Result<Vec<(usize, Line<'f>)>> {
        let (x, facts) = (inputs[0], inputs.map(|term| term.fact()));
        let (axes, targets) = (self.listed_axes(&facts[0])?, self.targets(&facts.map(|x| x))?);
        let is_decided = inputs.get(SCALES).is_none() || inputs.get(SIZES).is_none();
        ensure!(is_decided, Undecided, "it needs to know whether scales or sizes are given");
        let common_scale =
            inputs.get(SIZES).filter(|_| self.aspect != Aspect::Stretch).map(|sizes| {
                let ratios = sizes.cast(DType::F32) / x.sizes(axes.clone()).cast(DType::F32);
                let shrinks = self.aspect == Aspect::NotLarger;
                ratios.reduce(if shrinks { Reduction::Min } else { Reduction::Max }, &[0])
            });
        let mut lines = Vec::new();
        for (index, &axis) in axes.iter().enumerate() {
            let bound = |region: &Term<'f>, at| region.pick([at]).cast(DType::F32);
            let region =
                inputs.get(ROI).map(|all| [index, axes.len() + index].map(|at| bound(all, at)));
            let is_whole = |bounds: [Term; 2]| {
                bounds.map(|bound| bound.fact().scalar()) == [Some(0.0), Some(1.0)]
            };
            if targets[axis].scale == Some(1.0) && region.is_none_or(is_whole) {
                continue;
            }
            let input = x.size(axis).cast(DType::F32);
            let (scale, output) = match (inputs.get(SCALES), common_scale) {
                (Some(scales), _) => {
                    let scale = scales.pick([index]);
                    (scale, (input * scale).floor())
                }
                (None, Some(scale)) => (scale, (input * scale + 0.5).floor()),
                (None, None) => {
                    let output = inputs[SIZES].pick([index]).cast(DType::F32);
                    (output / input, output)
                }
            };
            lines.push((axis, Line { input, output, scale, region }));
        }
        Ok(lines)
    }

    fn positions<'f>(&self, line: Line<'f>) -> Term<'f> {
        let Line { input, output, scale, region } = line;
        let index = output.count_up();
        let centre = || (index + 0.5) / scale;
        let steps = || (output - 1.0).max(1.0);
        match (self.coordinates, region) {
            (_, Some([start, end])) => {
                let last = input - 1.0;
                let spread = start * last + index * (end - start) * last / steps();
                spread.unless(output.less(2.0), (start + end) * 0.5 * last)
            }
            (Coordinates::PytorchHalfPixel, _) => (centre() - 0.5) * (output - 1.0).min(1.0),
            (Coordinates::HalfPixelSymmetric, _) => {
                input / 2.0 * (1.0 - output / (scale * input)) + centre() - 0.5
            }
            (Coordinates::AlignCorners, _) => index * (input - 1.0) / steps(),
            (Coordinates::Asymmetric, _) => index / scale,
            // An axis that keeps its size is left alone.
            (Coordinates::TfHalfPixelForNearest, _) => {
                centre() - (!(scale - 1.0).abs().greater(0.0)).cast_like(scale) * 0.5
            }
            _ => centre() - 0.5,
        }
    }

    fn blended<'f>(
        &self,
        x: Term<'f>,
        axis: usize,
        rank: usize,
        line: Line<'f>,
        positions: Term<'f>,
    ) -> Term<'f> {
        let stretch = match self.antialias {
            // A smaller scale leaves no pixel, and must not make the kernel endless.
            true => line.scale.max(0.25 / line.input).min(1.0),
            false => line.scale.number(1),
        };
        let (reach, last) = ((self.support() / stretch).ceil(), line.input - 1.0);
        let positions = positions.append_axes(1);
        let pixels = positions.floor() + ((reach * 2.0).count_up() + (1.0 - reach));
        let distance = ((pixels - positions).cast_like(x) * stretch.cast_like(x)).abs();
        let mut weights = match self.interpolation {
            Interpolation::Cubic { a } => cubic_weights(distance, a.into()),
            _ => (1.0 - distance).max(0.0),
        };
        if self.exclude_outside {
            weights = weights * (!(pixels.less(0.0) | pixels.greater(last))).cast_like(x);
        }
        if self.antialias || self.exclude_outside {
            weights = weights / weights.reduce(Reduction::Sum, &[1]);
        }
        let weights = weights.append_axes(rank - 1 - axis);
        let mut taken = x.gather(axis, pixels.clamp(0.0, last).cast(DType::I64));
        if line.scale.fact().tensor().is_none() {
            // The axis may turn out to be the batch, across which a NaN must not spread.
            taken = taken.unless(!weights.abs().greater(0.0), 0.0);
        }
        (taken * weights).collapse(Reduction::Sum, &[axis as i64 + 1])
    }
}

fn rounded<'f>(positions: Term<'f>, rounding: Rounding, scale: Term<'f>) -> Term<'f> {
    let up_beyond = |fraction: f32| {
        let below = positions.floor();
        below + (positions - below).greater(f64::from(fraction)).cast_like(below)
    };
    match rounding {
        Rounding::HalfDown => up_beyond(0.5 + TIE),
        Rounding::HalfUp => up_beyond(0.5 - TIE),
        Rounding::Floor => positions.floor(),
        Rounding::Ceil => positions.ceil(),
        Rounding::ByScale => positions.floor().unless(scale.less(1.0), positions.ceil()),
    }
}
