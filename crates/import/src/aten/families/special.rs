//! The error function, the gamma function and their relatives.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, PI, TAU};

use super::prelude::*;

/// The recurrence moves an argument up by this much, to where the asymptotic series hold.
const SHIFT: i64 = 8;

pub(super) const OPERATORS: &[Operator] = &[
    op!("erf special_erf", |c| c.real().map("Erf")),
    op!("erfc special_erfc", |c| erfc(c.real())),
    op!("special_ndtr", |c| erfc(c.real() * -FRAC_1_SQRT_2) * 0.5),
    op!("special_entr", |c| {
        let x = c.real();
        (-x * x.log()).unless(x.equal(0), 0).unless(x.less(0), f64::NEG_INFINITY)
    }),
    op!("lgamma special_gammaln", |c| in_double(c.real(), log_gamma)),
    op!("mvlgamma special_multigammaln", |c| {
        let order = c.count("p");
        let halves = c.sheet.int(order).count_up().cast(DType::F64) * 0.5;
        in_double(c.real(), |x| {
            log_gamma(x.append_axes(1) - halves).sum(&[-1], false)
                + (order * (order - 1)) as f64 * PI.ln() / 4.0
        })
    }),
    op!("digamma special_digamma special_psi", |c| in_double(c.real(), digamma)),
];

/// The shifted series cancel too much for single precision.
fn in_double<'g>(x: Term<'g>, function: impl Fn(Term<'g>) -> Term<'g>) -> Term<'g> {
    function(x.cast(DType::F64)).cast_like(x)
}

/// The coefficients start with the constant one.
fn polynomial<'g>(x: Term<'g>, coefficients: &[f64]) -> Term<'g> {
    coefficients.iter().rev().fold(x.number(0.0), |sum, &coefficient| sum * x + coefficient)
}

/// `1 - erf` keeps no digit of the tail, which Laplace's continued fraction gives.
fn erfc(x: Term) -> Term {
    let wide = x.widened();
    let far = wide.max(2);
    let depth = if x.dtype() == DType::F64 { 60 } else { 14 };
    let fraction = (1..=depth).rev().fold(far, |rest, k| far + f64::from(k) / 2.0 / rest);
    let tail = (-far.square()).exp() * (FRAC_2_SQRT_PI / 2.0) / fraction;
    (1.0 - wide.map("Erf")).unless(wide.greater(2), tail).cast_like(x)
}

fn log_gamma(x: Term) -> Term {
    let is_reflected = x.less(0);
    let z = x.unless(is_reflected, 1.0 - x);
    let (shifted, inverse) = (z + SHIFT, 1.0 / (z + SHIFT));
    let series = polynomial(
        inverse.square(),
        &[1.0 / 12.0, -1.0 / 360.0, 1.0 / 1260.0, -1.0 / 1680.0, 1.0 / 1188.0],
    );
    let stirling = (shifted - 0.5) * shifted.log() - shifted + TAU.ln() / 2.0 + series * inverse;
    let direct = stirling - (1..SHIFT).fold(z, |product, k| product * (z + k)).log();
    let reflected = PI.ln() - ((x - x.round()) * PI).sin().abs().log() - direct;
    direct.unless(is_reflected, reflected).unless(x.abs().equal(f64::INFINITY), f64::INFINITY)
}

fn digamma(x: Term) -> Term {
    let is_reflected = x.less(0);
    let z = x.unless(is_reflected, 1.0 - x);
    let inverse = 1.0 / (z + SHIFT);
    let series = polynomial(
        inverse.square(),
        &[0.0, 1.0 / 12.0, -1.0 / 120.0, 1.0 / 252.0, -1.0 / 240.0, 1.0 / 132.0],
    );
    let direct =
        (0..SHIFT).fold((z + SHIFT).log() - inverse * 0.5 - series, |sum, k| sum - 1.0 / (z + k));
    let turn = (x - x.round()) * PI;
    let reflected = (direct - turn.cos() / turn.sin() * PI).unless(turn.equal(0), f64::NAN);
    direct.unless(is_reflected, reflected).unless(x.equal(0), -1.0 / x)
}
