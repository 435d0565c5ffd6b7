//! Which pixels of one axis make each pixel of the output, and with what weights.
//!
//! Positions are computed in single precision, since that decides which pixel runtimes take.

use super::{Coordinates, Interpolation, ROI, Resize, Rounding};
use crate::operators::image::cubic::cubic_weight;
use crate::operators::prelude::*;

/// A position this near to the middle between two pixels missed it only by rounding.
pub(super) const TIE: f32 = 1e-6;

/// The pixels of a longer axis are not compared one by one.
pub(super) const MOST_COMPARED: usize = 1 << 20;

/// An axis that is resampled.
pub(super) struct Line {
    pub(super) axis: usize,
    pub(super) input: usize,
    pub(super) output: usize,
    scale: f32,
    region: [f32; 2],
}

impl Resize {
    /// The axes that change, in an order that keeps the tensors between them small.
    pub(super) fn lines(&self, inputs: &Operands<&Fact>) -> Result<Vec<Line>> {
        let undecided = || fault!(Undecided, "it needs fixed sizes and constant scales");
        let (targets, axes) = (self.targets(inputs)?, self.listed_axes(inputs[0])?);
        let region = match self.effective(inputs, Fact::clone).get(ROI) {
            Some(region) => region.tensor().ok_or_else(undecided)?.to_vec::<f32>()?,
            None => [vec![0.0; axes.len()], vec![1.0; axes.len()]].concat(),
        };
        let mut lines = Vec::new();
        for (index, &axis) in axes.iter().enumerate() {
            let scale = targets[axis].scale.ok_or_else(undecided)?;
            let region = [region[index], region[axes.len() + index]];
            if scale != 1.0 || region != [0.0, 1.0] {
                let sizes = inputs[0].dims()?[axis].size().zip(targets[axis].size.size());
                let (input, output) = sizes.ok_or_else(undecided)?;
                lines.push(Line { axis, input, output, scale, region });
            }
        }
        // The last axis costs most for each pixel, so it is done when the others are shortest.
        let order = |line: &Line| line.axis as isize;
        lines.sort_by_key(|line| match line.output < line.input {
            true => (0, order(line)),
            false => (1, -order(line)),
        });
        Ok(lines)
    }

    fn position(&self, line: &Line, index: usize) -> f32 {
        let Line { scale, region: [start, end], .. } = *line;
        let (index, input, output) = (index as f32, line.input as f32, line.output as f32);
        let centre = (index + 0.5) / scale;
        match self.coordinates {
            Coordinates::PytorchHalfPixel | Coordinates::AlignCorners if line.output == 1 => 0.0,
            Coordinates::HalfPixel | Coordinates::PytorchHalfPixel => centre - 0.5,
            Coordinates::HalfPixelSymmetric => {
                input / 2.0 * (1.0 - output / (scale * input)) + centre - 0.5
            }
            Coordinates::AlignCorners => index * (input - 1.0) / (output - 1.0),
            Coordinates::Asymmetric => index / scale,
            Coordinates::TfHalfPixelForNearest => centre,
            Coordinates::Crop if line.output == 1 => 0.5 * (start + end) * (input - 1.0),
            Coordinates::Crop => {
                start * (input - 1.0) + index * (end - start) * (input - 1.0) / (output - 1.0)
            }
        }
    }

    /// Whether an axis that keeps its size may change all the same.
    pub(super) fn moves_pixels(&self, line: &Line) -> bool {
        let mut pixels = 0..line.output;
        match self.interpolation {
            _ if line.output > MOST_COMPARED => true,
            Interpolation::Nearest(rounding) => !pixels.eq(self.nearest(line, rounding)),
            _ => line.output > 1 && pixels.any(|at| self.position(line, at) != at as f32),
        }
    }

    /// For each pixel of the output, whether a crop has it outside the input.
    pub(super) fn outside(&self, line: &Line) -> Vec<bool> {
        let inside = 0.0..=line.input as f32 - 1.0;
        (0..line.output).map(|index| !inside.contains(&self.position(line, index))).collect()
    }

    pub(super) fn nearest(&self, line: &Line, rounding: Rounding) -> Vec<usize> {
        let round = |position: f32| match rounding {
            Rounding::HalfDown => position.floor() + f32::from(position.fract() > 0.5 + TIE),
            Rounding::HalfUp => position.floor() + f32::from(position.fract() > 0.5 - TIE),
            Rounding::Ceil => position.ceil(),
            Rounding::ByScale if line.scale < 1.0 => position.ceil(),
            Rounding::Floor | Rounding::ByScale => position.floor(),
        };
        let pixel = |index| (round(self.position(line, index)) as usize).min(line.input - 1);
        (0..line.output).map(pixel).collect()
    }

    /// How far the kernel reaches to either side, before it is stretched against aliasing.
    pub(super) fn support(&self) -> f64 {
        if self.interpolation == Interpolation::Linear { 1.0 } else { 2.0 }
    }

    /// Equally many pixels and weights for each pixel of the output.
    pub(super) fn taps(&self, line: &Line) -> Vec<(usize, f64)> {
        let stretch = if self.antialias { f64::from(line.scale.min(1.0)) } else { 1.0 };
        let (reach, last) = ((self.support() / stretch).ceil(), line.input as f64 - 1.0);
        let mut taps = Vec::new();
        for index in 0..line.output {
            let (position, first) = (f64::from(self.position(line, index)), taps.len());
            taps.extend((0..2 * reach as usize).map(|tap| {
                let pixel = position.floor() + tap as f64 + 1.0 - reach;
                let distance = ((pixel - position) * stretch).abs();
                let weight = match self.interpolation {
                    _ if self.exclude_outside && !(0.0..=last).contains(&pixel) => 0.0,
                    Interpolation::Cubic { a } => cubic_weight(distance, a.into()),
                    _ => (1.0 - distance).max(0.0),
                };
                (pixel.clamp(0.0, last) as usize, weight)
            }));
            let sum: f64 = taps[first..].iter().map(|tap| tap.1).sum();
            if (self.antialias || self.exclude_outside) && sum != 0.0 {
                taps[first..].iter_mut().for_each(|tap| tap.1 /= sum);
            }
        }
        taps
    }
}
