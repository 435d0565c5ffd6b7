//! What the normalisations share.

use crate::fact::MOST_AXES;
use crate::formula::Term;
use crate::operators::Reduction;
use crate::operators::elementwise::broadcast::check_stretches;
use crate::operators::prelude::*;

/// The statistics of a term over some axes, in two passes, so that a large mean costs no precision.
pub(super) struct Moments<'f> {
    pub(super) mean: Term<'f>,
    pub(super) centred: Term<'f>,
    pub(super) variance: Term<'f>,
}

impl<'f> Moments<'f> {
    /// They are in single precision at least: half precision would overflow in the squares.
    pub(super) fn of(x: Term<'f>, axes: &[i64]) -> Moments<'f> {
        let x = x.widened();
        let mean = x.reduce(Reduction::Mean, axes);
        let centred = x - mean;
        Moments { mean, centred, variance: (centred * centred).reduce(Reduction::Mean, axes) }
    }

    pub(super) fn deviation(&self, epsilon: f32) -> Term<'f> {
        (self.variance + f64::from(epsilon)).sqrt()
    }
}

/// Gives a row the mean 0 and the variance 1, and returns its mean and its inverse deviation.
pub(super) fn standardise(row: &mut [f64], epsilon: f32) -> (f64, f64) {
    let mean = row.iter().sum::<f64>() / row.len() as f64;
    let variance = row.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / row.len() as f64;
    let inverse = (variance + f64::from(epsilon)).sqrt().recip();
    row.iter_mut().for_each(|x| *x = (*x - mean) * inverse);
    (mean, inverse)
}

/// The axes from `first` on, counted from the end, so that a negative one needs no rank.
pub(super) fn axes_from(first: i64, x: &Fact) -> Result<Vec<i64>> {
    let from_end = if first < 0 { first } else { x.axis(first)? as i64 - x.rank()? as i64 };
    ensure!(from_end >= -(MOST_AXES as i64), Operands, "axis {first} does not exist");
    Ok((from_end..0).collect())
}

/// The number of elements in a row, which has the axes from `first` on.
pub(super) fn row_len(first: i64, x: &Tensor) -> Result<usize> {
    let len: usize = x.shape()[normalize_axis(first, x.rank())?..].iter().product();
    ensure!(len > 0, Operands, "there is nothing to normalise over");
    Ok(len)
}

/// The result of normalising the axes from `first` on, and a statistic of each row.
pub(super) fn row_facts(first: i64, stash: DType, inputs: &Operands<&Fact>) -> Result<[Fact; 2]> {
    let x = inputs[0];
    let mut statistic = Fact::new(stash, x.shape.clone());
    if let Some(shape) = &mut statistic.shape {
        for (index, parameter) in inputs.iter().enumerate().skip(1) {
            check_stretches(index, parameter.dims().unwrap_or_default(), shape)?;
        }
        shape[x.axis(first)?..].fill(Dim::ONE);
    }
    Ok([Fact::new(inputs[1].dtype, x.shape.clone()), statistic])
}

/// The size of the second axis, unless the rank is not known.
pub(super) fn channels(x: &Fact) -> Result<Dim> {
    match x.shape.as_deref() {
        Some([_, channels, ..]) => Ok(channels.clone()),
        Some(_) => {
            Err(fault!(Operands, "the input needs a batch axis and a channel axis").at_input(0, ""))
        }
        None => Ok(Dim::unknown()),
    }
}

/// Checks that every operand but the first has this shape.
pub(super) fn check_parameters(name: &str, inputs: &Operands<&Fact>, shape: &[Dim]) -> Result<()> {
    let misfits = |fact: &&Fact| fact.dims().is_ok_and(|dims| shapes_differ(dims, shape));
    match inputs.iter().skip(1).position(misfits) {
        Some(index) => Err(fault!(
            Operands,
            "the parameters of this {name} must have the shape {}",
            show_shape(shape)
        )
        .at_input(index + 1, "")),
        None => Ok(()),
    }
}
