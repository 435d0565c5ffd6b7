//! Ensembles of decision trees.

mod by_id;
mod by_position;
mod forest;

use self::forest::{Aggregate, Forest};
use super::attributes::{check_element_type, check_len, count, exactly_one, numbers};
use super::samples::Precision;
use super::scores::{Measure, TRANSFORMS, Transform, classifier_facts, classify, score};
use crate::operators::prelude::*;

/// For each of `len` nodes, whether NaN takes its true branch.
fn missing_passes(node: &Reader, len: usize) -> Result<Vec<bool>> {
    const NAME: &str = "nodes_missing_value_tracks_true";
    let flags = node.ints(NAME).filter(|flags| !flags.is_empty()).unwrap_or_else(|| vec![0; len]);
    check_len(NAME, flags.len(), len)?;
    Ok(flags.into_iter().map(|flag| flag != 0).collect())
}

fn base_values(node: &Reader) -> Result<Vec<f64>> {
    numbers(node, &["base_values", "base_values_as_tensor"])
}

/// The number of targets. If the node does not give it, the votes do.
fn target_count(node: &Reader, votes: &str) -> Result<usize> {
    let voted = || node.ints(votes)?.into_iter().max().map(|last| last.saturating_add(1));
    count("n_targets", node.int("n_targets").or_else(voted).unwrap_or(1), 1)
}

/// An integer attribute that picks one of several choices.
fn numbered<T: Copy>(node: &Reader, name: &str, default: i64, choices: &[T]) -> Result<T> {
    let number = count(name, node.int(name).unwrap_or(default), 0)?;
    choices.get(number).copied().ok_or_else(|| {
        fault!(Form, "TreeEnsemble has no {name} {number}")
            .at_attribute(name, format!("must be less than {}", choices.len()))
    })
}

/// TreeEnsembleRegressor, and TreeEnsemble, which took its place.
#[derive(Debug)]
pub struct TreeRegressor {
    forest: Forest,
    targets: usize,
    aggregate: Aggregate,
    base: Vec<f64>,
    transform: Transform,
    /// TreeEnsemble takes and gives matrices of the type of its thresholds.
    own_type: Option<DType>,
}

impl TreeRegressor {
    fn read_tree_ensemble(node: &Reader) -> Result<TreeRegressor> {
        use Aggregate::*;
        let own_type = node.tensor("nodes_splits")?.map(|splits| splits.dtype());
        for name in ["leaf_weights", "membership_values"] {
            if node.tensor(name)?.is_some_and(|tensor| Some(tensor.dtype()) != own_type) {
                let fault = fault!(Form, "`{name}` and `nodes_splits` must be of one type");
                return Err(fault.at_attribute(name, ""));
            }
        }
        let targets = target_count(node, "leaf_targetids")?;
        let forest = by_position::read(node, targets)?;
        Ok(TreeRegressor {
            forest,
            targets,
            aggregate: numbered(node, "aggregate_function", 1, &[Average, Sum, Min, Max])?,
            base: Vec::new(),
            transform: numbered(node, "post_transform", 0, TRANSFORMS)?.1,
            own_type,
        })
    }
}

impl Operator for TreeRegressor {
    fn read(node: &mut Reader) -> Result<Self> {
        use Aggregate::*;
        if node.op_type() == "TreeEnsemble" {
            return Self::read_tree_ensemble(node);
        }
        let (targets, base) = (target_count(node, "target_ids")?, base_values(node)?);
        if !base.is_empty() {
            check_len("base_values", base.len(), targets)?;
        }
        let forest = by_id::read(node, "target", targets)?;
        let aggregates = [("SUM", Sum), ("AVERAGE", Average), ("MIN", Min), ("MAX", Max)];
        Ok(TreeRegressor {
            forest,
            targets,
            aggregate: node.choice("aggregate_function", &aggregates)?,
            base,
            transform: Transform::read(node)?,
            own_type: None,
        })
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let x = inputs[0];
        if let Some(dtype) = self.own_type {
            check_element_type(x.dtype, dtype, "the thresholds")?;
            if x.rank().is_ok_and(|rank| rank != 2) {
                let fault = fault!(Operands, "the input must be a matrix of rows");
                return Err(fault.at_input(0, format!("is {x}")));
            }
        }
        let shape = vec![self.forest.rows_of(x)?, self.targets.into()];
        Ok(vec![Fact::new(self.own_type.unwrap_or(DType::F32), shape)])
    }

    fn eval(&self, inputs: &Operands<Tensor>, job: &Job) -> Result<Vec<Tensor>> {
        let (x, dtype) = (&inputs[0], job.outputs[0].known_dtype()?);
        let mut totals = vec![None; self.targets];
        Ok(vec![score(x, &job.shape(0)?, dtype, &mut |row, scores| {
            self.forest.tally(row, self.aggregate, &self.base, Precision::of(x), &mut totals);
            scores.iter_mut().zip(&totals).for_each(|(score, total)| *score = total.unwrap_or(0.0));
            self.transform.apply(scores);
        })?])
    }
}

#[derive(Debug)]
pub struct TreeEnsembleClassifier {
    forest: Forest,
    labels: Tensor,
    /// For the first classes.
    base: Vec<f64>,
    transform: Transform,
    /// Converters give a binary classifier one score, which speaks for the second class whichever
    /// class its votes name. This is that class, and what the score measures.
    lone_score: Option<(usize, Measure)>,
}

fn lone_score(forest: &Forest) -> Option<(usize, Measure)> {
    let class = forest.votes.first()?.target;
    let is_signed = forest.votes.iter().any(|vote| vote.weight < 0.0);
    let measure = if is_signed { Measure::Margin } else { Measure::Probability };
    forest.votes.iter().all(|vote| vote.target == class).then_some((class, measure))
}

impl TreeEnsembleClassifier {
    fn judge(&self, totals: &[Option<f64>], scores: &mut [f64]) -> usize {
        scores.iter_mut().zip(totals).for_each(|(score, total)| *score = total.unwrap_or(0.0));
        let class = match self.lone_score {
            Some((voted, measure)) => {
                let score = scores[voted];
                let class = usize::from(score > if measure == Measure::Margin { 0.0 } else { 0.5 });
                if voted == 0 {
                    scores.copy_from_slice(&self.transform.pair(score, measure));
                    return class;
                }
                class
            }
            // A class without a vote loses even to negative scores.
            None => (0..totals.len())
                .fold(0, |best, class| if totals[class] > totals[best] { class } else { best }),
        };
        self.transform.apply(scores);
        class
    }
}

impl Operator for TreeEnsembleClassifier {
    fn read(node: &mut Reader) -> Result<Self> {
        let labels = exactly_one(node, &["classlabels_int64s", "classlabels_strings"])?;
        let base = base_values(node)?;
        if base.len() > labels.len() {
            check_len("base_values", base.len(), labels.len())?;
        }
        let forest = by_id::read(node, "class", labels.len())?;
        Ok(TreeEnsembleClassifier {
            lone_score: lone_score(&forest).filter(|_| labels.len() == 2 && base.len() < 2),
            forest,
            labels,
            base,
            transform: Transform::read(node)?,
        })
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let rows = self.forest.rows_of(inputs[0])?;
        Ok(classifier_facts(&self.labels, rows, self.labels.len()))
    }

    fn eval(&self, inputs: &Operands<Tensor>, job: &Job) -> Result<Vec<Tensor>> {
        let (x, mut totals) = (&inputs[0], vec![None; self.labels.len()]);
        classify(x, &self.labels, job, &mut |row, scores| {
            self.forest.tally(row, Aggregate::Sum, &self.base, Precision::of(x), &mut totals);
            self.judge(&totals, scores)
        })
    }
}
