//! Reads an image between its pixels. GridSample and DeformConv are built on this.

use super::cubic::{cubic_weight, cubic_weights};
use crate::formula::{Term, Terms, formula};
use crate::operators::Unary;
use crate::operators::prelude::*;

const CUBIC_A: f64 = -0.75;

/// A point has up to 4 to this power taps.
const MOST_AXES: usize = 6;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Filter {
    /// Ties go to the even pixel.
    Nearest,
    Linear,
    Cubic,
}

/// What lies outside the image.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Beyond {
    Zeros,
    Border,
    /// The image, mirrored at the centres of the outer pixels or else at their outer edges.
    Mirror {
        at_centres: bool,
    },
}

/// The operands are images `[batch, channels, sizes…]` and, for each of those sizes, positions
/// `[batch, points…]` in pixels. The result is `[batch, channels, points…]`.
#[derive(Clone, Copy, Debug)]
pub struct Sample {
    pub filter: Filter,
    pub beyond: Beyond,
}

/// An offset into the list of all pixels, and the weight of what is there.
type Tap<'f> = (Term<'f>, Option<Term<'f>>);

impl Sample {
    /// The taps' distances from the pixel below a position.
    fn steps(&self) -> &'static [f64] {
        match self.filter {
            Filter::Nearest => &[0.0],
            Filter::Linear => &[0.0, 1.0],
            Filter::Cubic => &[-1.0, 0.0, 1.0, 2.0],
        }
    }

    /// The pixels of one axis that count at a position, and their weights.
    fn taps(&self, position: f64, size: usize) -> impl Iterator<Item = (Option<usize>, f64)> {
        let last = size as f64 - 1.0;
        let position = match self.beyond {
            Beyond::Mirror { .. } => position,
            _ => position.clamp(-3.0, last + 3.0),
        };
        let is_nearest = self.filter == Filter::Nearest;
        let base = if is_nearest { position.round_ties_even() } else { position.floor() };
        self.steps().iter().map(move |step| {
            let weight = match self.filter {
                Filter::Nearest => 1.0,
                Filter::Linear => 1.0 - (base + step - position).abs(),
                Filter::Cubic => cubic_weight(base + step - position, CUBIC_A),
            };
            let pixel = match self.beyond {
                Beyond::Mirror { at_centres } => {
                    let margin = if at_centres { 0.0 } else { 0.5 };
                    let span = (last + 2.0 * margin).max(1.0);
                    span - ((base + step + margin).rem_euclid(2.0 * span) - span).abs() - margin
                }
                _ => base + step,
            };
            let counts = self.beyond != Beyond::Zeros || (0.0..=last).contains(&pixel);
            (counts.then(|| (pixel as usize).min(size - 1)), weight)
        })
    }

    /// Like `taps`, for an image that has a frame of zeros if zeros lie beyond it.
    fn tap_terms<'f>(&self, position: Term<'f>, size: Term<'f>, stride: Term<'f>) -> Vec<Tap<'f>> {
        let last = size.cast_like(position) - 1.0;
        let position = match self.beyond {
            Beyond::Mirror { .. } => position,
            _ => position.clamp(-3.0, last + 3.0),
        };
        let is_nearest = self.filter == Filter::Nearest;
        let base = if is_nearest { position.map(Unary::Round) } else { position.floor() };
        let fraction = (!is_nearest).then(|| position - base);
        // A NaN must not become an index.
        let base = base.number(-3).unless(base.abs().less(f64::INFINITY), base);
        let tap = |&step: &f64| {
            let weight = fraction.map(|fraction| {
                match (self.filter, step > 0.0) {
                    (Filter::Cubic, true) => cubic_weights(step - fraction, CUBIC_A),
                    (Filter::Cubic, false) => cubic_weights(fraction - step, CUBIC_A),
                    (_, true) => fraction,
                    (_, false) => 1.0 - fraction,
                }
                .append_axes(1)
            });
            let pixel = match self.beyond {
                Beyond::Zeros => (base + (step + 1.0)).clamp(0.0, last + 2.0),
                Beyond::Border => (base + step).clamp(0.0, last),
                Beyond::Mirror { at_centres } => {
                    let margin = if at_centres { 0.0 } else { 0.5 };
                    let (span, at) = ((last + 2.0 * margin).max(1.0), base + (step + margin));
                    let within = at - (at / (span * 2.0)).floor() * (span * 2.0);
                    (span - margin - (within - span).abs()).clamp(0.0, last)
                }
            };
            (pixel.cast(DType::I64) * stride, weight)
        };
        self.steps().iter().map(tap).collect()
    }

    fn as_gathers<'f>(&self, inputs: &Terms<'f>) -> Result<Vec<Term<'f>>> {
        let (x, rank, points_rank) = (inputs[0], inputs[0].rank()?, inputs[1].rank()?);
        ensure!(rank <= 2 + MOST_AXES, Unsupported, "the image has too many axes");
        let margin = i64::from(self.beyond == Beyond::Zeros);
        let amounts: Vec<i64> = (0..rank).map(|axis| margin * i64::from(axis > 1)).collect();
        let framed = if margin > 0 { x.pad(&amounts.repeat(2), 0.0) } else { x };
        let channels_last: Vec<i64> = [0].into_iter().chain(2..rank as i64).chain([1]).collect();
        let pixels = framed.transpose(&channels_last).flatten(rank - 1);

        let (mut axes, mut stride) = (Vec::new(), x.ints(&[1]));
        for axis in (2..rank).rev() {
            axes.push(self.tap_terms(inputs[axis - 1], x.size(axis), stride));
            stride = (x.size(axis) + 2.0 * margin as f64) * stride;
        }
        let first = (x.size(0).count_up() * stride).append_axes(points_rank - 1);
        let last = points_rank as i64;
        let channels_first: Vec<i64> = [0, last].into_iter().chain(1..last).collect();
        Ok(vec![blend(pixels, first, &axes).transpose(&channels_first)])
    }
}

/// The weighted sum over the taps of the last axis, and within that over those of the others.
fn blend<'f>(pixels: Term<'f>, first: Term<'f>, axes: &[Vec<Tap<'f>>]) -> Term<'f> {
    let Some((taps, inner)) = axes.split_last() else { return pixels.gather(0, first) };
    let weighted = |&(offset, weight): &Tap<'f>| {
        let taken = blend(pixels, offset + first, inner);
        weight.map_or(taken, |weight| taken * weight.cast_like(pixels))
    };
    taps.iter().map(weighted).reduce(|sum, term| sum + term).expect("a filter has taps")
}

impl Operator for Sample {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[formula!("weighted gathers of the neighbouring pixels", as_gathers)]
    }

    fn read(_: &mut Reader) -> Result<Self> {
        Err(fault!(Unsupported, "no node has this meaning"))
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let (image, points) = (inputs[0].dims()?, inputs[1].dims()?);
        ensure!(image.len() <= 2 + MOST_AXES, Unsupported, "the image has too many axes");
        ensure!(!image[2..].contains(&Dim::ZERO), Operands, "an empty image cannot be sampled");
        Ok(vec![inputs[0].reshaped([&image[..2], &points[1..]].concat())])
    }

    fn eval(&self, inputs: &Operands<Tensor>, job: &Job) -> Result<Vec<Tensor>> {
        /// The taps of so many points are found once, and then serve every channel.
        const PIECE: usize = 256;
        let (x, shape) = (&inputs[0], job.shape(0)?);
        let positions = inputs.iter().skip(1).map(Tensor::to_vec::<f64>);
        let positions = positions.collect::<Result<Vec<_>, _>>()?;
        let ((batch, channels, plane), points) =
            (walk::around(x.shape(), 1), walk::around(&shape, 1).2);
        let count = self.steps().len().pow(positions.len() as u32);
        let (mut all, mut taps, mut inner) = (Vec::new(), Vec::new(), Vec::new());
        let (values, mut out) = (x.to_vec::<f64>()?, vec![0.0; batch * channels * points]);
        for (image, first) in
            (0..batch).flat_map(|image| (0..points).step_by(PIECE).map(move |at| (image, at)))
        {
            all.clear();
            for point in first..points.min(first + PIECE) {
                taps.push((Some(0), 1.0));
                for (positions, &size) in positions.iter().zip(&x.shape()[2..]) {
                    std::mem::swap(&mut taps, &mut inner);
                    for (pixel, weight) in self.taps(positions[image * points + point], size) {
                        taps.extend(inner.iter().map(|&(row, so_far): &(Option<usize>, f64)| {
                            (row.zip(pixel).map(|(row, pixel)| row * size + pixel), so_far * weight)
                        }));
                    }
                    inner.clear();
                }
                all.append(&mut taps);
            }
            for channel in image * channels..(image + 1) * channels {
                let values = &values[channel * plane..];
                let weighted =
                    |&(at, weight): &(Option<usize>, f64)| at.map_or(0.0, |at| values[at]) * weight;
                for (y, taps) in out[channel * points + first..].iter_mut().zip(all.chunks(count)) {
                    *y = taps.iter().map(weighted).sum();
                }
            }
        }
        Ok(vec![walk::narrowed(&shape, out, x.dtype())?])
    }
}
