//! How far apart two tensors are that may have been computed in different precisions.

use onnxsmith_tensor::{DType, Datum, Tensor};

use crate::compare::{Difference, compare, sentinel_threshold, tolerance};

/// Its text completes "the tensor x …".
pub struct Gap(Difference);

impl Gap {
    /// Numbers are compared whatever their types. Unless a tolerance is `given`, that of the coarser
    /// type holds. Expected integers must be met exactly.
    pub fn between(expected: &Datum, actual: &Datum, given: Option<f64>) -> Gap {
        let tensors = expected.as_tensor().zip(actual.as_tensor());
        let mixed = tensors.filter(|(a, b)| a.dtype() != b.dtype() && a.shape() == b.shape());
        let mut difference = match mixed.and_then(|(a, b)| in_one_type(a, b)) {
            Some((a, b)) if tensors.is_some_and(|(a, _)| !a.dtype().is_float()) && a != b => {
                Difference::Unequal
            }
            Some((a, b)) => compare(&a.into(), &b.into(), 0.0),
            None => compare(expected, actual, 0.0),
        };
        if let Difference::Floats { tolerance: allowed, .. } = &mut difference {
            let coarser = mixed.map(|(a, b)| tolerance(a.dtype()).max(tolerance(b.dtype())));
            *allowed = given.or(coarser).unwrap_or(*allowed);
        }
        Gap(difference)
    }

    pub fn is_within_tolerance(&self) -> bool {
        self.0.is_within_tolerance()
    }

    /// The largest difference as a share of the largest expected magnitude, if it is a matter of degree.
    pub fn share(&self) -> Option<f64> {
        matches!(self.0, Difference::Floats { .. }).then(|| self.0.share())
    }
}

impl std::fmt::Display for Gap {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

fn in_one_type(a: &Tensor, b: &Tensor) -> Option<(Tensor, Tensor)> {
    let dtype = if a.dtype().is_float() || b.dtype().is_float() { DType::F64 } else { DType::I64 };
    a.cast(dtype).ok().zip(b.cast(dtype).ok())
}

/// The cosine similarity of the places where `a` has ordinary numbers. `None` if the shapes differ,
/// `b` lacks a number there, or either side is all zeros.
pub fn cosine(a: &Datum, b: &Datum) -> Option<f64> {
    let (a, b) = a.as_tensor().zip(b.as_tensor()).filter(|(a, b)| a.shape() == b.shape())?;
    let (these, those) = (a.to_vec::<f64>().ok()?, b.to_vec::<f64>().ok()?);
    // A mask's stand-ins for infinity would make any two tensors look alike.
    let limit = sentinel_threshold(a.dtype());
    let (mut product, mut squares) = (0.0, (0.0, 0.0));
    for (x, y) in these.into_iter().zip(those).filter(|(x, _)| x.abs() < limit) {
        product += x * y;
        squares = (squares.0 + x * x, squares.1 + y * y);
    }
    let cosine = product / (f64::sqrt(squares.0) * f64::sqrt(squares.1));
    cosine.is_finite().then(|| cosine.clamp(-1.0, 1.0))
}
