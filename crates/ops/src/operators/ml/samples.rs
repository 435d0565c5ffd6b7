//! The input of a model: one row of features, or a batch of rows.

use crate::operators::prelude::*;

/// The numbers of rows and of features. An input of rank 1 is one row.
pub(super) fn rows_and_features(x: &Fact) -> Result<(Dim, Dim)> {
    match x.shape.as_deref() {
        None => Ok((Dim::unknown(), Dim::unknown())),
        Some([features]) => Ok((Dim::ONE, features.clone())),
        Some([rows, features]) => Ok((rows.clone(), features.clone())),
        Some(_) => {
            Err(fault!(Operands, "the input must be a row of features, or a matrix of rows")
                .at_input(0, format!("is {x}")))
        }
    }
}

/// The number of rows, which must have this many features.
pub(super) fn rows_of_width(x: &Fact, width: usize) -> Result<Dim> {
    let (rows, features) = rows_and_features(x)?;
    check_width(&features, width)?;
    Ok(rows)
}

pub(super) fn check_width(features: &Dim, width: usize) -> Result<()> {
    if features.differs(&width.into()) {
        return Err(fault!(Operands, "the attributes are for rows of {width} features")
            .at_input(0, format!("has {features}")));
    }
    Ok(())
}

/// The width in which ONNX Runtime computes on an input. It decides ties and near misses.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Precision {
    Single,
    Double,
}

impl Precision {
    pub(super) fn of(x: &Tensor) -> Precision {
        if x.dtype() == DType::F64 { Precision::Double } else { Precision::Single }
    }

    pub(super) fn round(self, value: f64) -> f64 {
        if self == Precision::Single { f64::from(value as f32) } else { value }
    }
}

/// The rows of a tensor of rank 1 or 2.
pub(super) struct Samples {
    values: Vec<f64>,
    count: usize,
    width: usize,
}

impl Samples {
    pub(super) fn of(x: &Tensor) -> Result<Samples> {
        let (count, width) =
            if let [count, width] = *x.shape() { (count, width) } else { (1, x.len()) };
        let (mut values, precision) = (x.to_vec::<f64>()?, Precision::of(x));
        values.iter_mut().for_each(|value| *value = precision.round(*value));
        Ok(Samples { values, count, width })
    }

    pub(super) fn rows(&self) -> impl Iterator<Item = &[f64]> {
        (0..self.count).map(|row| &self.values[row * self.width..][..self.width])
    }
}

pub(super) fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}
