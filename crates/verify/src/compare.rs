//! Decides whether two tensors agree.

use std::fmt;

use onnxsmith_ops::show_shape;
use onnxsmith_tensor::{DType, Datum, Tensor};

pub(crate) enum Difference {
    /// The element types or shapes differ.
    Form { expected: String, actual: String },
    /// Elements that must be equal are not.
    Unequal,
    /// A NaN or an infinity on one side is not on the other.
    NotFinite,
    /// The largest difference, as a share of the largest expected magnitude.
    Floats { share: f64, tolerance: f64 },
}

/// Masks hold huge numbers in place of infinity. Taken as the scale, they would hide every error.
pub(crate) fn sentinel_threshold(dtype: DType) -> f64 {
    if dtype == DType::F16 { 6e4 } else { 1e9 }
}

pub(crate) fn tolerance(dtype: DType) -> f64 {
    match dtype {
        DType::F16 => 5e-3,
        DType::BF16 => 4e-2,
        _ => 2e-4,
    }
}

/// Floats that differ by no more than `slack` count as equal.
pub(crate) fn compare(expected: &Datum, actual: &Datum, slack: f64) -> Difference {
    let form = |datum: &Datum| match datum {
        Datum::Sequence(items) => format!("a sequence of {} items", items.len()),
        other => other.kind().to_owned(),
    };
    let (these, those) = (expected.tensors(), actual.tensors());
    if form(expected) != form(actual) || these.len() != those.len() {
        return Difference::Form { expected: form(expected), actual: form(actual) };
    }
    let gravity = |difference: &Difference| {
        (!difference.may_be_rounding(), !difference.is_within_tolerance(), difference.share())
    };
    let differences = these.into_iter().zip(those).map(|(a, b)| compare_tensors(a, b, slack));
    let worst = differences.reduce(|a, b| if gravity(&b) > gravity(&a) { b } else { a });
    worst.unwrap_or(Difference::Floats { share: 0.0, tolerance: 0.0 })
}

/// The largest difference as a share of the largest expected magnitude, or `None` if the difference
/// is not a matter of degree.
pub fn relative_error(expected: &Datum, actual: &Datum) -> Option<f64> {
    match compare(expected, actual, 0.0) {
        Difference::Floats { share, .. } => Some(share),
        _ => None,
    }
}

/// The same share if it is within the tolerance, or else words that complete "the tensor x …".
pub fn agreement(expected: &Datum, actual: &Datum) -> Result<f64, String> {
    let difference = compare(expected, actual, 0.0);
    if difference.is_within_tolerance() {
        Ok(difference.share())
    } else {
        Err(difference.to_string())
    }
}

fn compare_tensors(expected: &Tensor, actual: &Tensor, slack: f64) -> Difference {
    let dtype = expected.dtype();
    if (dtype, expected.shape()) != (actual.dtype(), actual.shape()) {
        let [expected, actual] = [expected, actual]
            .map(|tensor| format!("{}{}", tensor.dtype(), show_shape(tensor.shape())));
        return Difference::Form { expected, actual };
    }
    let tolerance = tolerance(dtype);
    if expected == actual {
        return Difference::Floats { share: 0.0, tolerance };
    }
    let (true, Ok(expected), Ok(actual)) =
        (dtype.is_float(), expected.to_vec::<f64>(), actual.to_vec::<f64>())
    else {
        return Difference::Unequal;
    };
    let largest = |keep: &dyn Fn(f64) -> bool| {
        expected.iter().map(|x| x.abs()).filter(|&x| keep(x)).fold(0.0, f64::max)
    };
    let (threshold, overall) = (sentinel_threshold(dtype), largest(&f64::is_finite));
    // Large numbers that lie apart from all the others are sentinels; the tail of a spread is not.
    let ordinary = largest(&|x| x < threshold);
    let scale = if ordinary < threshold / 100.0 { ordinary } else { overall };
    let mut share = 0f64;
    for (&a, &b) in
        expected.iter().zip(&actual).filter(|(a, b)| a != b && !(a.is_nan() && b.is_nan()))
    {
        if !a.is_finite() || !b.is_finite() {
            return Difference::NotFinite;
        }
        let scale = if a.abs() >= threshold { overall } else { scale };
        if (a - b).abs() > slack {
            share = share.max((a - b).abs() / if scale > 0.0 { scale } else { b.abs() });
        }
    }
    Difference::Floats { share, tolerance }
}

/// Whether the datum holds anything that a comparison could find wrong.
pub(crate) fn has_a_number(datum: &Datum) -> bool {
    let has_one = |tensor: &Tensor| {
        !tensor.is_empty()
            && tensor.to_vec::<f64>().map_or(true, |values| values.iter().any(|x| x.is_finite()))
    };
    datum.tensors().into_iter().any(has_one)
}

/// Whether the datum has elements, and none is finite.
pub(crate) fn lacks_numbers(datum: &Datum) -> bool {
    datum.tensors().iter().any(|tensor| !tensor.is_empty()) && !has_a_number(datum)
}

impl Difference {
    pub(crate) fn is_within_tolerance(&self) -> bool {
        matches!(self, Difference::Floats { share, tolerance } if share <= tolerance)
    }

    /// Whether a model could have made it of a rounding error, as an ArgMax or a quantiser can.
    pub(crate) fn may_be_rounding(&self) -> bool {
        !matches!(self, Difference::Form { .. })
    }

    /// A difference that is not a matter of degree counts as 1.
    pub(crate) fn share(&self) -> f64 {
        match self {
            Difference::Floats { share, .. } => *share,
            _ => 1.0,
        }
    }
}

/// Completes "the tensor x …".
impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Difference::Form { expected, actual } => write!(f, "is {actual}, not {expected}"),
            Difference::Unequal => f.write_str("has other elements"),
            Difference::NotFinite => f.write_str("has NaN or infinity in other places"),
            Difference::Floats { share, tolerance } => write!(
                f,
                "differs by {share:.1e} of its largest magnitude, where {tolerance:.0e} is allowed"
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn agree(expected: &[f32], actual: &[f32]) -> bool {
        compare_tensors(&Tensor::vector(expected.to_vec()), &Tensor::vector(actual.to_vec()), 0.0)
            .is_within_tolerance()
    }

    #[test]
    fn the_tolerance_is_a_share_of_the_largest_magnitude() {
        assert!(agree(&[100.0, 0.0], &[100.0, 0.019]));
        assert!(!agree(&[100.0, 0.0], &[100.0, 0.021]));
        assert!(!agree(&[0.0], &[1e-30]));
        assert!(agree(&[0.0], &[-0.0]));
    }

    #[test]
    fn a_mask_s_huge_entries_hide_no_error() {
        for sentinel in [f32::MIN, -1e9, f32::NEG_INFINITY] {
            assert!(!agree(&[sentinel, 1.0], &[sentinel, 1.1]));
            assert!(agree(&[sentinel, 1.0], &[sentinel, 1.0001]));
        }
        assert!(agree(&[3e9, 5e8, 1.0], &[3e9, 5e8, 100.0]));
    }

    #[test]
    fn nan_and_infinity_must_stand_in_the_same_places() {
        assert!(agree(&[f32::NAN, 1.0], &[-f32::NAN, 1.0]));
        assert!(!agree(&[f32::NAN, 1.0], &[0.0, 1.0]));
        assert!(!agree(&[1.0, 1.0], &[f32::NAN, 1.0]));
        assert!(!agree(&[f32::INFINITY], &[f32::NEG_INFINITY]));
    }

    #[test]
    fn integers_types_and_shapes_must_be_equal() {
        let big = Tensor::vector(vec![1i64 << 60]);
        assert!(
            !compare_tensors(&big, &Tensor::vector(vec![(1i64 << 60) + 1]), 0.0)
                .is_within_tolerance()
        );
        assert!(!compare_tensors(&big, &Tensor::scalar(1i64 << 60), 0.0).may_be_rounding());
    }
}
