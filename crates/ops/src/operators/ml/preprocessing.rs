//! The operators that adjust numbers and keep the shape.

use super::attributes::{exactly_one, numbers};
use super::samples::{Precision, Samples, check_width, dot, rows_and_features};
use crate::operators::prelude::*;

/// Checks a list that has one entry for all features, or one for each.
fn check_per_feature(x: &Fact, len: usize) -> Result<()> {
    match &x.shape {
        Some(shape) if len > 1 => check_width(shape.last().unwrap_or(&Dim::ONE), len),
        _ => Ok(()),
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Binarizer {
    threshold: f32,
}

impl Operator for Binarizer {
    fn read(node: &mut Reader) -> Result<Self> {
        Ok(Binarizer { threshold: node.float("threshold").unwrap_or(0.0) })
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        Ok(vec![inputs[0].alike()])
    }

    fn eval(&self, inputs: &Operands<Tensor>, _: &Job) -> Result<Vec<Tensor>> {
        let x = &inputs[0];
        let above = x.to_vec::<f64>()?.into_iter().map(|x| x > self.threshold.into());
        Ok(vec![Tensor::new(x.shape(), above.collect())?.cast(x.dtype())?])
    }
}

#[derive(Clone, Debug)]
pub struct Imputer {
    substitutes: Tensor,
    missing_float: f32,
    missing_integer: i64,
}

fn impute<T: Copy>(
    mut values: Vec<T>,
    substitutes: &[T],
    is_missing: impl Fn(T) -> bool,
) -> Vec<T> {
    let pairs = values.iter_mut().zip(substitutes.iter().cycle());
    pairs
        .filter(|(value, _)| is_missing(**value))
        .for_each(|(value, substitute)| *value = *substitute);
    values
}

impl Operator for Imputer {
    fn read(node: &mut Reader) -> Result<Self> {
        Ok(Imputer {
            substitutes: exactly_one(node, &["imputed_value_floats", "imputed_value_int64s"])?,
            missing_float: node.float("replaced_value_float").unwrap_or(0.0),
            missing_integer: node.int("replaced_value_int64").unwrap_or(0),
        })
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let (x, own) = (inputs[0], self.substitutes.dtype());
        if let Some(dtype) = x.dtype.filter(|dtype| dtype.is_float() != own.is_float()) {
            let fault = fault!(Type, "values of type {own} cannot be imputed into {dtype}");
            return Err(fault.at_input(0, ""));
        }
        if x.dtype == Some(DType::I32) {
            let fits =
                self.substitutes.as_slice::<i64>()?.iter().all(|&x| i32::try_from(x).is_ok());
            ensure!(fits, Operands, "an imputed value does not fit into int32");
        }
        check_per_feature(x, self.substitutes.len())?;
        Ok(vec![x.alike()])
    }

    fn eval(&self, inputs: &Operands<Tensor>, _: &Job) -> Result<Vec<Tensor>> {
        let x = &inputs[0];
        let imputed = if x.dtype().is_float() {
            let missing = f64::from(self.missing_float);
            let is_missing = |x: f64| x == missing || (x.is_nan() && missing.is_nan());
            Tensor::new(x.shape(), impute(x.to_vec()?, &self.substitutes.to_vec()?, is_missing))
        } else {
            let is_missing = |x: i64| x == self.missing_integer;
            Tensor::new(x.shape(), impute(x.to_vec()?, self.substitutes.as_slice()?, is_missing))
        };
        Ok(vec![imputed?.cast(x.dtype())?])
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Normalizer {
    /// The largest element, and not the largest magnitude.
    Max,
    L1,
    L2,
}

impl Operator for Normalizer {
    fn read(node: &mut Reader) -> Result<Self> {
        node.choice("norm", &[("MAX", Self::Max), ("L1", Self::L1), ("L2", Self::L2)])
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        rows_and_features(inputs[0])?;
        Ok(vec![Fact::new(DType::F32, inputs[0].shape.clone())])
    }

    fn eval(&self, inputs: &Operands<Tensor>, _: &Job) -> Result<Vec<Tensor>> {
        let x = &inputs[0];
        let mut scaled = Vec::with_capacity(x.len());
        for row in Samples::of(x)?.rows() {
            let norm = match self {
                Self::Max => row.iter().copied().fold(f64::NEG_INFINITY, f64::max),
                Self::L1 => row.iter().map(|x| x.abs()).sum(),
                Self::L2 => dot(row, row).sqrt(),
            };
            scaled.extend(row.iter().map(|&x| if norm == 0.0 { x } else { x / norm }));
        }
        Ok(vec![walk::narrowed(x.shape(), scaled, DType::F32)?])
    }
}

#[derive(Clone, Debug)]
pub struct Scaler {
    offsets: Vec<f64>,
    scales: Vec<f64>,
}

impl Operator for Scaler {
    fn read(node: &mut Reader) -> Result<Self> {
        let list = |name, neutral| {
            numbers(node, &[name]).map(|list| if list.is_empty() { vec![neutral] } else { list })
        };
        Ok(Scaler { offsets: list("offset", 0.0)?, scales: list("scale", 1.0)? })
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        check_per_feature(inputs[0], self.offsets.len())?;
        check_per_feature(inputs[0], self.scales.len())?;
        Ok(vec![Fact::new(DType::F32, inputs[0].shape.clone())])
    }

    fn eval(&self, inputs: &Operands<Tensor>, _: &Job) -> Result<Vec<Tensor>> {
        let (x, precision) = (&inputs[0], Precision::of(&inputs[0]));
        let features = self.offsets.iter().cycle().zip(self.scales.iter().cycle());
        let scaled = x.to_vec::<f64>()?.into_iter().zip(features);
        let scaled =
            scaled.map(|(x, (offset, scale))| precision.round(precision.round(x) - offset) * scale);
        Ok(vec![walk::narrowed(x.shape(), scaled.collect(), DType::F32)?])
    }
}
