//! Support vector machines, laid out as in LIBSVM.

use super::attributes::{check_len, count, exactly_one, numbers, row_width};
use super::samples::{dot, rows_of_width};
use super::scores::{Measure, Transform, best, classifier_facts, classify, logistic, score};
use crate::operators::prelude::*;

#[derive(Clone, Copy, Debug)]
enum Kernel {
    Linear,
    Polynomial { gamma: f64, offset: f64, degree: f64 },
    Radial { gamma: f64 },
    Sigmoid { gamma: f64, offset: f64 },
}

impl Kernel {
    fn read(node: &Reader) -> Result<Kernel> {
        let given = numbers(node, &["kernel_params"])?;
        if !given.is_empty() {
            check_len("kernel_params", given.len(), 3)?;
        }
        let [gamma, offset, degree] = given.try_into().unwrap_or([0.0; 3]);
        let kernels = [
            ("LINEAR", Kernel::Linear),
            ("POLY", Kernel::Polynomial { gamma, offset, degree }),
            ("RBF", Kernel::Radial { gamma }),
            ("SIGMOID", Kernel::Sigmoid { gamma, offset }),
        ];
        node.choice("kernel_type", &kernels)
    }

    fn between(self, a: &[f64], b: &[f64]) -> f64 {
        match self {
            Kernel::Linear => dot(a, b),
            Kernel::Polynomial { gamma, offset, degree } => {
                (gamma * dot(a, b) + offset).powf(degree)
            }
            Kernel::Radial { gamma } => {
                (-gamma * a.iter().zip(b).map(|(a, b)| (a - b) * (a - b)).sum::<f64>()).exp()
            }
            Kernel::Sigmoid { gamma, offset } => (gamma * dot(a, b) + offset).tanh(),
        }
    }
}

/// What the classifier and the regressor share.
#[derive(Debug)]
struct Machine {
    kernel: Kernel,
    vectors: Vec<f64>,
    features: usize,
    /// Empty for a linear model, whose rows of coefficients stand in `vectors`.
    coefficients: Vec<f64>,
    rho: Vec<f64>,
    transform: Transform,
}

impl Machine {
    /// A model without support vectors is linear, and has `linear_rows` rows of coefficients.
    fn read(node: &Reader, vector_count: usize, linear_rows: usize) -> Result<Machine> {
        let (kernel, transform) = (Kernel::read(node)?, Transform::read(node)?);
        let coefficients = exactly_one(node, &["coefficients"])?.to_vec()?;
        let rho = exactly_one(node, &["rho"])?.to_vec()?;
        let vectors = numbers(node, &["support_vectors"])?;
        Ok(if vector_count == 0 {
            let features = row_width("coefficients", coefficients.len(), linear_rows)?;
            let (kernel, vectors) = (Kernel::Linear, coefficients);
            Machine { kernel, vectors, features, coefficients: Vec::new(), rho, transform }
        } else {
            let features = row_width("support_vectors", vectors.len(), vector_count)?;
            Machine { kernel, vectors, features, coefficients, rho, transform }
        })
    }

    fn is_linear(&self) -> bool {
        self.coefficients.is_empty()
    }

    fn kernels(&self, row: &[f64]) -> Vec<f64> {
        self.vectors
            .chunks_exact(self.features)
            .map(|vector| self.kernel.between(row, vector))
            .collect()
    }
}

#[derive(Debug)]
pub struct SVMRegressor {
    machine: Machine,
    /// Only the sign of the score is given.
    one_class: bool,
}

impl Operator for SVMRegressor {
    fn read(node: &mut Reader) -> Result<Self> {
        let vector_count = count("n_supports", node.int("n_supports").unwrap_or(0), 0)?;
        let machine = Machine::read(node, vector_count, 1)?;
        check_len("coefficients", machine.coefficients.len(), vector_count)?;
        Ok(SVMRegressor { machine, one_class: node.flag("one_class").unwrap_or(false) })
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let rows = rows_of_width(inputs[0], self.machine.features)?;
        Ok(vec![Fact::new(DType::F32, vec![rows, Dim::ONE])])
    }

    /// ONNX Runtime applies no `post_transform` here.
    fn eval(&self, inputs: &Operands<Tensor>, job: &Job) -> Result<Vec<Tensor>> {
        let machine = &self.machine;
        Ok(vec![score(&inputs[0], &job.shape(0)?, DType::F32, &mut |row, scores| {
            let kernels = machine.kernels(row);
            let sum =
                if machine.is_linear() { kernels[0] } else { dot(&kernels, &machine.coefficients) };
            scores[0] = match sum + machine.rho[0] {
                score if !self.one_class => score,
                score if score > 0.0 => 1.0,
                _ => -1.0,
            };
        })?])
    }
}

#[derive(Debug)]
pub struct SVMClassifier {
    machine: Machine,
    labels: Tensor,
    /// The support vectors of each class.
    members: Vec<Positions<usize>>,
    /// For each pair of classes, the slope and the offset that make its score a probability.
    calibration: Vec<(f64, f64)>,
}

/// Each class with each later one, in the order of `rho`.
fn pairs(classes: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..classes).flat_map(move |first| (first + 1..classes).map(move |second| (first, second)))
}

impl SVMClassifier {
    /// The score of each pair of classes. A positive one favours the first.
    fn duels(&self, row: &[f64]) -> Vec<f64> {
        let kernels = self.machine.kernels(row);
        // A vector has a coefficient against each class but its own.
        let support = |class: usize, against: usize| {
            let weights = &self.machine.coefficients
                [(against - usize::from(against > class)) * kernels.len()..];
            dot(&weights[self.members[class].clone()], &kernels[self.members[class].clone()])
        };
        let duels = pairs(self.labels.len()).zip(&self.machine.rho);
        duels.map(|((a, b), rho)| support(a, b) + support(b, a) + rho).collect()
    }

    fn judge_by_votes(&self, row: &[f64], scores: &mut [f64]) -> usize {
        let (classes, transform, duels) =
            (self.labels.len(), self.machine.transform, self.duels(row));
        let mut votes = vec![0.0; classes];
        for ((first, second), &duel) in pairs(classes).zip(&duels) {
            votes[if duel > 0.0 { first } else { second }] += 1.0;
        }
        if !self.calibration.is_empty() {
            let chance = |(duel, (slope, offset)): (&f64, &(f64, f64))| {
                logistic(-(duel * slope + offset)).clamp(1e-7, 1.0 - 1e-7)
            };
            couple(duels.iter().zip(&self.calibration).map(chance), scores);
            transform.apply(scores);
        } else if classes == 2 {
            let measure =
                if transform == Transform::None { Measure::Margin } else { Measure::Probability };
            scores.copy_from_slice(&transform.pair(duels[0], measure));
        } else {
            scores.copy_from_slice(&duels);
            transform.apply(scores);
        }
        best(&votes)
    }

    fn judge_linearly(&self, row: &[f64], scores: &mut [f64]) -> usize {
        let machine = &self.machine;
        for (score, product) in scores.iter_mut().zip(machine.kernels(row)) {
            *score = product + machine.rho[0];
        }
        let mut class = best(scores);
        if scores.len() == 2 && self.calibration.is_empty() {
            // Of two classes, ONNX Runtime takes the second whenever either scores high.
            let is_probability = machine.vectors.iter().all(|&weight| weight >= 0.0);
            let is_high = if is_probability { scores[class] >= 0.5 } else { scores[class] > 0.0 };
            class = class.max(is_high.into());
        }
        machine.transform.apply(scores);
        class
    }
}

/// The probability of each class, from the chance of the first of each pair against the second.
///
/// This is the second method of Wu, Lin and Weng (2004). It stops where LIBSVM does, which is well
/// before convergence.
fn couple(chances: impl Iterator<Item = f64>, probabilities: &mut [f64]) {
    let classes = probabilities.len();
    let mut form = vec![vec![0.0; classes]; classes];
    for ((a, b), wins) in pairs(classes).zip(chances) {
        let loses = 1.0 - wins;
        form[a][a] += loses * loses;
        form[b][b] += wins * wins;
        (form[a][b], form[b][a]) = (-wins * loses, -wins * loses);
    }
    probabilities.fill(1.0 / classes as f64);
    for _ in 0..100 {
        let mut slopes: Vec<f64> = form.iter().map(|row| dot(row, probabilities)).collect();
        let level = dot(&slopes, probabilities);
        if slopes.iter().all(|slope| (slope - level).abs() < 0.005 / classes as f64) {
            break;
        }
        for (class, row) in form.iter().enumerate() {
            let step = (dot(&slopes, probabilities) - slopes[class]) / row[class];
            probabilities[class] += step;
            probabilities.iter_mut().for_each(|share| *share /= 1.0 + step);
            slopes
                .iter_mut()
                .zip(row)
                .for_each(|(slope, entry)| *slope = (*slope + step * entry) / (1.0 + step));
        }
    }
}

impl Operator for SVMClassifier {
    fn read(node: &mut Reader) -> Result<Self> {
        let labels = exactly_one(node, &["classlabels_ints", "classlabels_strings"])?;
        let (mut members, mut vector_count) = (Vec::new(), 0usize);
        for size in node.ints("vectors_per_class").unwrap_or_default() {
            let start = vector_count;
            vector_count = start.saturating_add(count("vectors_per_class", size, 0)?);
            members.push(start..vector_count);
        }
        let classes = labels.len();
        let machine = Machine::read(node, vector_count, classes)?;
        let (slopes, offsets) = (numbers(node, &["prob_a"])?, numbers(node, &["prob_b"])?);
        check_len("prob_b", offsets.len(), slopes.len())?;
        if !machine.is_linear() {
            let pair_count = classes * (classes - 1) / 2;
            check_len("vectors_per_class", members.len(), classes)?;
            check_len("coefficients", machine.coefficients.len(), (classes - 1) * vector_count)?;
            check_len("rho", machine.rho.len(), pair_count)?;
            if !slopes.is_empty() {
                check_len("prob_a", slopes.len(), pair_count)?;
            }
        }
        Ok(SVMClassifier {
            machine,
            labels,
            members,
            calibration: slopes.into_iter().zip(offsets).collect(),
        })
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let rows = rows_of_width(inputs[0], self.machine.features)?;
        let scores_pairs = !self.machine.is_linear() && self.calibration.is_empty();
        let width = if scores_pairs { self.machine.rho.len().max(2) } else { self.labels.len() };
        Ok(classifier_facts(&self.labels, rows, width))
    }

    fn eval(&self, inputs: &Operands<Tensor>, job: &Job) -> Result<Vec<Tensor>> {
        let judge =
            if self.machine.is_linear() { Self::judge_linearly } else { Self::judge_by_votes };
        classify(&inputs[0], &self.labels, job, &mut |row, scores| judge(self, row, scores))
    }
}
