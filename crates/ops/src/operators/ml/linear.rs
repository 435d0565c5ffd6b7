//! LinearClassifier and LinearRegressor.

use super::attributes::{check_len, count, exactly_one, numbers, row_width};
use super::samples::{Precision, dot, rows_of_width};
use super::scores::{Measure, Transform, best, classifier_facts, classify, score};
use crate::operators::prelude::*;

#[derive(Debug)]
pub struct LinearRegressor {
    /// One row for each target.
    coefficients: Vec<f64>,
    features: usize,
    intercepts: Vec<f64>,
    transform: Transform,
}

impl LinearRegressor {
    fn with_targets(node: &Reader, targets: usize) -> Result<LinearRegressor> {
        let coefficients = numbers(node, &["coefficients"])?;
        let features = row_width("coefficients", coefficients.len(), targets)?;
        let mut intercepts = numbers(node, &["intercepts"])?;
        if intercepts.is_empty() {
            intercepts.resize(targets, 0.0);
        }
        check_len("intercepts", intercepts.len(), targets)?;
        Ok(LinearRegressor {
            coefficients,
            features,
            intercepts,
            transform: Transform::read(node)?,
        })
    }

    fn raw_scores(&self, row: &[f64], scores: &mut [f64]) {
        let targets = self.coefficients.chunks_exact(self.features).zip(&self.intercepts);
        for (score, (weights, intercept)) in scores.iter_mut().zip(targets) {
            *score = Precision::Single.round(dot(row, weights) + intercept);
        }
    }
}

impl Operator for LinearRegressor {
    fn read(node: &mut Reader) -> Result<Self> {
        Self::with_targets(node, count("targets", node.int("targets").unwrap_or(1), 1)?)
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let rows = rows_of_width(inputs[0], self.features)?;
        Ok(vec![Fact::new(DType::F32, vec![rows, self.intercepts.len().into()])])
    }

    fn eval(&self, inputs: &Operands<Tensor>, job: &Job) -> Result<Vec<Tensor>> {
        Ok(vec![score(&inputs[0], &job.shape(0)?, DType::F32, &mut |row, scores| {
            self.raw_scores(row, scores);
            self.transform.apply(scores);
        })?])
    }
}

#[derive(Debug)]
pub struct LinearClassifier {
    /// It has a target for each class, or only one for two classes.
    model: LinearRegressor,
    labels: Tensor,
}

impl Operator for LinearClassifier {
    fn read(node: &mut Reader) -> Result<Self> {
        // It tells how the model was trained.
        node.ignore("multi_class");
        let labels = exactly_one(node, &["classlabels_ints", "classlabels_strings"])?;
        ensure!(labels.len() > 1, Unsupported, "a LinearClassifier needs at least two labels");
        let has_one_score = labels.len() == 2 && numbers(node, &["intercepts"])?.len() == 1;
        let targets = if has_one_score { 1 } else { labels.len() };
        Ok(LinearClassifier { model: LinearRegressor::with_targets(node, targets)?, labels })
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let rows = rows_of_width(inputs[0], self.model.features)?;
        Ok(classifier_facts(&self.labels, rows, self.labels.len()))
    }

    fn eval(&self, inputs: &Operands<Tensor>, job: &Job) -> Result<Vec<Tensor>> {
        let model = &self.model;
        classify(&inputs[0], &self.labels, job, &mut |row, scores| {
            model.raw_scores(row, scores);
            if model.intercepts.len() == 1 {
                let score = scores[0];
                scores.copy_from_slice(&model.transform.pair(score, Measure::Probability));
                return usize::from(score > 0.0);
            }
            let class = best(scores);
            model.transform.apply(scores);
            class
        })
    }
}
