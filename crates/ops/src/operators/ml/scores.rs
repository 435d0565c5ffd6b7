//! From the raw scores of a model to its outputs.

use std::f64::consts::{PI, SQRT_2};

use super::samples::Samples;
use crate::operators::prelude::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Transform {
    None,
    Softmax,
    Logistic,
    /// A softmax in which a score of 0 stays 0.
    SoftmaxZero,
    Probit,
}

/// In the order of the numbers that TreeEnsemble gives them.
pub(super) const TRANSFORMS: &[(&str, Transform)] = &[
    ("NONE", Transform::None),
    ("SOFTMAX", Transform::Softmax),
    ("LOGISTIC", Transform::Logistic),
    ("SOFTMAX_ZERO", Transform::SoftmaxZero),
    ("PROBIT", Transform::Probit),
];

/// What the one score of a binary classifier says of the second class.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Measure {
    Probability,
    /// A signed distance from the boundary.
    Margin,
}

impl Transform {
    pub(super) fn read(node: &Reader) -> Result<Transform> {
        node.choice("post_transform", TRANSFORMS)
    }

    pub(super) fn apply(self, scores: &mut [f64]) {
        match self {
            Transform::Probit => scores.iter_mut().for_each(|score| *score = probit(*score)),
            // ONNX Runtime applies no other transform to a lone score.
            _ if scores.len() == 1 => {}
            Transform::None => {}
            Transform::Logistic => scores.iter_mut().for_each(|score| *score = logistic(*score)),
            Transform::Softmax => softmax(scores, |_| false),
            Transform::SoftmaxZero => softmax(scores, |score| score.abs() <= 1e-7),
        }
    }

    /// The scores of both classes of a binary classifier.
    pub(super) fn pair(self, score: f64, measure: Measure) -> [f64; 2] {
        match (self, measure) {
            (Transform::Logistic, _) => [logistic(-score), logistic(score)],
            (Transform::Probit, _) => [-probit(score), probit(score)],
            (_, Measure::Probability) => [1.0 - score, score],
            (_, Measure::Margin) => [-score, score],
        }
    }
}

pub(super) fn logistic(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

fn softmax(scores: &mut [f64], is_left_out: fn(f64) -> bool) {
    let largest = scores.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    for score in scores.iter_mut() {
        *score = if is_left_out(*score) { 0.0 } else { (*score - largest).exp() };
    }
    let sum: f64 = scores.iter().sum();
    scores.iter_mut().for_each(|score| *score /= sum);
}

/// By Winitzki's approximation of the inverse error function, as in ONNX's reference and in ONNX
/// Runtime. The exact function is up to 0.2 % away from it.
fn probit(probability: f64) -> f64 {
    const A: f64 = 0.147;
    let log = (4.0 * probability * (1.0 - probability)).ln();
    let middle = 2.0 / (PI * A) + log / 2.0;
    let squared = (middle * middle - log / A).sqrt() - middle;
    SQRT_2 * squared.abs().sqrt().copysign(probability - 0.5)
}

/// The position of the first of the largest scores.
pub(super) fn best(scores: &[f64]) -> usize {
    (1..scores.len()).fold(0, |best, index| if scores[index] > scores[best] { index } else { best })
}

pub(super) fn classifier_facts(labels: &Tensor, rows: Dim, width: usize) -> Vec<Fact> {
    vec![
        Fact::new(labels.dtype(), vec![rows.clone()]),
        Fact::new(DType::F32, vec![rows, width.into()]),
    ]
}

/// The labels and the scores. `judge` fills in the scores of a row, and returns its class.
pub(super) fn classify(
    x: &Tensor,
    labels: &Tensor,
    job: &Job,
    judge: &mut dyn FnMut(&[f64], &mut [f64]) -> usize,
) -> Result<Vec<Tensor>> {
    let mut classes = Vec::new();
    let scores =
        score(x, &job.shape(1)?, DType::F32, &mut |row, scores| classes.push(judge(row, scores)))?;
    Ok(vec![walk::take_blocks(labels, &[classes.len()], &classes, 1)?, scores])
}

/// A matrix of scores, of which `fill` computes one row at a time.
pub(super) fn score(
    x: &Tensor,
    shape: &[usize],
    dtype: DType,
    fill: &mut dyn FnMut(&[f64], &mut [f64]),
) -> Result<Tensor> {
    let mut scores = vec![0.0; shape[0] * shape[1]];
    for (row, scores) in Samples::of(x)?.rows().zip(scores.chunks_exact_mut(shape[1])) {
        fill(row, scores);
    }
    walk::narrowed(shape, scores, dtype)
}
