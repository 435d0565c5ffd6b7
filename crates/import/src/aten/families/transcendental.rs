//! Exponentials, logarithms and trigonometry.

use std::f64::consts::{LN_2, LN_10, PI};

use super::arithmetic::{has_sign_bit, with_sign_of};
use super::prelude::*;

pub(super) const OPERATORS: &[Operator] = &[
    op!("exp", |c| match *c.get(0) {
        Value::Complex(real, angle) =>
            Value::Complex(real.exp() * angle.cos(), real.exp() * angle.sin()),
        _ => c.real().exp().into(),
    }),
    op!("exp2 special_exp2", |c| c.real().number(2.0).pow(c.real())),
    op!("expm1 special_expm1", |c| c.real().map("Expm1")),
    op!("log", |c| c.real().log()),
    op!("log2", |c| {
        // Rounding must not move a power of 2 below its exponent: a floor often follows.
        let x = c.real();
        let near = x.log() / LN_2;
        near.unless(x.number(2.0).pow(near.round()).equal(x), near.round())
    }),
    op!("log10", |c| c.real().log() / LN_10),
    op!("log1p special_log1p", |c| c.real().log1p()),
    op!("logaddexp", |c| log_add_exp(c.floats([0, 1]), 1.0)),
    op!("logaddexp2", |c| log_add_exp(c.floats([0, 1]), LN_2)),
    op!("logit special_logit", |c| {
        let x = c.real();
        let x = match c.float_or("eps", -1.0) {
            eps if eps < 0.0 => x,
            eps => x.min(1.0 - eps).unless(x.less(eps), eps),
        };
        (x / (1.0 - x)).log()
    }),
    op!("xlogy special_xlogy", |c| times_log(c.floats([0, 1]), Term::log)),
    op!("special_xlog1py", |c| times_log(c.floats([0, 1]), Term::log1p)),
    op!("sin", |c| c.real().sin()),
    op!("cos", |c| c.real().cos()),
    op!("tan", |c| c.real().map("Tan")),
    op!("asin arcsin", |c| c.real().map("Asin")),
    op!("acos arccos", |c| c.real().map("Acos")),
    op!("atan arctan", |c| c.real().map("Atan")),
    op!("sinh", |c| c.real().map("Sinh")),
    op!("cosh", |c| c.real().map("Cosh")),
    op!("tanh", |c| c.real().tanh()),
    op!("asinh arcsinh", |c| c.real().map("Asinh")),
    op!("acosh arccosh", |c| c.real().map("Acosh")),
    op!("atanh arctanh", |c| c.real().map("Atanh")),
    op!("atan2 arctan2", |c| {
        let [y, x] = c.floats([0, 1]);
        angle(y, x)
    }),
    op!("sinc special_sinc", |c| {
        let x = c.real() * PI;
        (x.sin() / x).unless(x.equal(0), 1)
    }),
];

/// `unit` is the natural logarithm of the base.
fn log_add_exp([a, b]: [Term; 2], unit: f64) -> Term {
    let gap = (a - b).abs().unless(a.equal(b), 0);
    a.max(b) + (gap * -unit).exp().log1p() / unit
}

pub(super) fn times_log<'g>([x, y]: [Term<'g>; 2], log: fn(Term<'g>) -> Term<'g>) -> Term<'g> {
    (x * log(y)).unless(x.equal(0) & !y.is_nan(), 0)
}

pub(super) fn angle<'g>(y: Term<'g>, x: Term<'g>) -> Term<'g> {
    let slope = (y / x).unless(y.equal(0) & x.equal(0), 0);
    let slope = slope.unless(y.is_inf() & x.is_inf(), y.sign() * x.sign());
    let near = slope.map("Atan");
    near.unless(has_sign_bit(x), near + with_sign_of(y.number(PI), y))
}
