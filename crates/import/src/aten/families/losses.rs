//! Loss functions.

use super::activations::log_sigmoid;
use super::norms::norm;
use super::prelude::*;
use super::transcendental::times_log;

pub(super) const OPERATORS: &[Operator] = &[
    op!("mse_loss", |c| reduced(c, error(c).square())),
    op!("l1_loss", |c| reduced(c, error(c))),
    op!("smooth_l1_loss", |c| {
        let (error, beta) = (error(c), c.float("beta"));
        reduced(c, (error - beta / 2.0).unless(error.less(beta), error.square() / (2.0 * beta)))
    }),
    op!("huber_loss", |c| {
        let (error, delta) = (error(c), c.float("delta"));
        reduced(c, ((error - delta / 2.0) * delta).unless(error.less(delta), error.square() * 0.5))
    }),
    op!("binary_cross_entropy", |c| {
        let [x, target] = c.floats([0, 1]);
        reduced(c, weighted(c, (target - 1) * (-x).log1p().max(-100) - target * x.log().max(-100)))
    }),
    op!("binary_cross_entropy_with_logits", |c| {
        let [x, target] = c.floats([0, 1]);
        let emphasis =
            c.maybe("pos_weight").map_or(x.number(1.0), |weight| (weight - 1) * target + 1);
        reduced(c, weighted(c, (1.0 - target) * x - log_sigmoid(x) * emphasis))
    }),
    op!("soft_margin_loss", |c| reduced(c, -log_sigmoid(c.x() * c.like(1, c.x())))),
    op!("kl_div", |c| {
        let [x, target] = c.floats([0, 1]);
        reduced(
            c,
            match c.flag("log_target") {
                true => target.exp() * (target - x),
                false => times_log([target, target], Term::log) - target * x,
            },
        )
    }),
    op!("poisson_nll_loss", |c| {
        let ([x, target], eps) = (c.floats([0, 1]), c.float("eps"));
        let loss =
            if c.flag("log_input") { x.exp() - target * x } else { x - target * (x + eps).log() };
        let stirling =
            target * target.log() - target + (target * std::f64::consts::TAU).log() * 0.5;
        reduced(c, if c.flag("full") { loss + stirling.unless(target.at_most(1), 0) } else { loss })
    }),
    op!("margin_ranking_loss", |c| {
        let [a, b, target] = c.floats([0, 1, 2]);
        reduced(c, (c.float("margin") - target * (a - b)).relu())
    }),
    op!("hinge_embedding_loss", |c| {
        let (x, target) = (c.x(), c.like(1, c.x()));
        let apart = (c.float("margin") - x).relu().unless(target.equal(1), 0);
        reduced(c, apart + x.unless(target.equal(-1), 0))
    }),
    op!("cosine_embedding_loss", |c| {
        let ([a, b], target) = (c.floats([0, 1]), c.like(2, c.x()));
        let dot = |a: Term<'g>, b| (a * b).sum(&[-1], false);
        let cosine = dot(a, b) / ((dot(a, a) + 1e-12) * (dot(b, b) + 1e-12)).sqrt();
        let apart = a.number(0.0).unless(target.equal(-1), (cosine - c.float("margin")).relu());
        reduced(c, apart.unless(target.equal(1), 1.0 - cosine))
    }),
    op!("triplet_margin_loss", |c| {
        let [anchor, near, far] = c.floats([0, 1, 2]);
        let distance = |a: Term<'g>, b| norm(a - b + c.float("eps"), c.float("p"), &[-1], false);
        let apart = if c.flag("swap") {
            distance(anchor, far).min(distance(near, far))
        } else {
            distance(anchor, far)
        };
        reduced(c, (distance(anchor, near) - apart + c.float("margin")).relu())
    }),
    op!("multi_margin_loss", |c| {
        let (x, target) = (c.x().at_rank(2), c.tensor(1).flat().append_axes(1));
        let hinges =
            (x - x.gather_elements(1, target) + c.float("margin")).relu().pow(c.float("p"));
        let hinges =
            c.maybe("weight").map_or(hinges, |weight| hinges * weight.flat().gather(0, target));
        let losses = hinges.unless(x.positions(1).equal(target), 0).mean(&[1], false);
        reduced(c, losses.reshape(c.tensor(1).shape()))
    }),
    op!("nll_loss nll_loss2d nll_loss_nd", |c| likelihood(c, c.x(), 0.0).0),
    op!("nll_loss_forward nll_loss2d_forward", |c| likelihood(c, c.x(), 0.0)),
    op!("cross_entropy_loss", |c| {
        let (axis, smoothing) = (class_axis(c), c.float("label_smoothing"));
        let (scores, target) = (c.x().along("LogSoftmax", axis), c.tensor(1));
        match target.is_float() {
            true => {
                let target =
                    target * (1.0 - smoothing) + smoothing / scores.size(axis).scalar_like(scores);
                reduced(c, -by_class(c, scores * target).sum(&[axis], false))
            }
            false => likelihood(c, scores, smoothing).0,
        }
    }),
];

fn reduced<'g>(c: &Call<'g>, losses: Term<'g>) -> Term<'g> {
    match c.int("reduction") {
        0 => losses,
        1 => losses.mean(&losses.all_axes(), false),
        _ => losses.total(),
    }
}

fn error<'g>(c: &Call<'g>) -> Term<'g> {
    let [x, target] = c.floats([0, 1]);
    (x - target).abs()
}

fn weighted<'g>(c: &Call<'g>, losses: Term<'g>) -> Term<'g> {
    c.maybe("weight").map_or(losses, |weight| losses * weight)
}

fn class_axis(c: &Call) -> i64 {
    i64::from(c.x().rank() > 1)
}

fn by_class<'g>(c: &Call<'g>, scores: Term<'g>) -> Term<'g> {
    c.maybe("weight")
        .map_or(scores, |weight| scores * weight.append_axes(scores.rank() - 1 - class_axis(c)))
}

/// The loss for logarithms of probabilities, and the weight of the labels that count.
fn likelihood<'g>(c: &Call<'g>, scores: Term<'g>, smoothing: f64) -> (Term<'g>, Term<'g>) {
    let (axis, scores) = (class_axis(c), by_class(c, scores));
    let labels = if axis == 0 { c.tensor(1).scalar() } else { c.tensor(1) }.long();
    let is_ignored = labels.equal(c.size("ignore_index").scalar());
    let labels = labels.unless(is_ignored, 0);
    let mut losses = scores.gather_elements(axis, labels.unsqueeze(&[axis])).squeeze(&[axis])
        * (smoothing - 1.0);
    if smoothing > 0.0 {
        losses = losses - scores.mean(&[axis], false) * smoothing;
    }
    let weights = c.maybe("weight").map_or(scores.number(1.0), |weight| weight.gather(0, labels));
    let (losses, total) = (losses.unless(is_ignored, 0), weights.unless(is_ignored, 0).total());
    match c.int("reduction") {
        0 if axis == 1 => (losses, scores.number(0.0)),
        1 => (losses.total() / total, total),
        _ => (losses.total(), total),
    }
}
