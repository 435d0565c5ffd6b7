//! Transcendental functions on vectors. The polynomials are minimax fits, highest power first.

use crate::simd::Arithmetic;
use std::f32::consts::{LOG2_E, SQRT_2};

/// `(exp(r) - 1 - r) / r²` for `|r| <= ln(2) / 2`.
const EXP: [f32; 5] = [1.395063e-3, 8.36897e-3, 4.1666202e-2, 1.6666518e-1, 5.0e-1];
/// `(2^r - 1) / r` for `|r| <= 1/2`.
const POW2: [f32; 6] =
    [1.54763e-4, 1.340027e-3, 9.618004e-3, 5.550328e-2, 2.402265e-1, 6.931472e-1];
/// `(tanh(x) - x) / x³` in `x²`, for `|x| <= 0.55`.
const TANH: [f32; 5] = [-6.282473e-3, 2.1077758e-2, -5.385386e-2, 1.3332602e-1, -3.333332e-1];
/// `erf(x) / x - 1` in `x²`, for `|x| <= 0.75`.
const ERF: [f32; 6] =
    [-6.761097e-4, 5.1159817e-3, -2.6835434e-2, 1.1283393e-1, -3.761262e-1, 1.2837917e-1];
/// `log2` of the normal distribution's upper tail, for `0 <= x <= 6`.
const LOG_TAIL: [f32; 9] = [
    -1.7335306e-6,
    2.6727063e-5,
    -1.2871891e-4,
    -2.6917836e-4,
    7.227514e-3,
    -5.2603964e-2,
    -4.5917413e-1,
    -1.1511093e+0,
    -9.9999994e-1,
];

/// Adding this rounds to an integer, and leaves that plus the exponent bias in the lowest bits.
const ROUNDER: f32 = 12_582_912.0 + 127.0;
/// The first part of ln(2) is short enough for its product with an exponent to be exact.
const LN_2_PARTS: [f32; 2] = [355.0 / 512.0, (std::f64::consts::LN_2 - 355.0 / 512.0) as f32];

#[inline(always)]
fn polynomial<S: Arithmetic, const N: usize>(
    s: S,
    coefficients: [f32; N],
    x: S::Vector,
) -> S::Vector {
    let mut sum = s.splat(coefficients[0]);
    for &coefficient in &coefficients[1..] {
        sum = s.mul_add(sum, x, s.splat(coefficient));
    }
    sum
}

/// NaN passes through, and `max` wins over `min`.
#[inline(always)]
pub(crate) fn clamp<S: Arithmetic>(s: S, x: S::Vector, min: f32, max: f32) -> S::Vector {
    s.min(s.splat(max), s.max(s.splat(min), x))
}

/// `(m, n + ROUNDER)` such that `exp(x) = m * 2^n`.
#[inline(always)]
fn exp_parts<S: Arithmetic>(s: S, x: S::Vector) -> (S::Vector, S::Vector) {
    let rounded = s.mul_add(x, s.splat(LOG2_E), s.splat(ROUNDER));
    let n = s.sub(rounded, s.splat(ROUNDER));
    let r = s.mul_add(n, s.splat(-LN_2_PARTS[0]), x);
    let r = s.mul_add(n, s.splat(-LN_2_PARTS[1]), r);
    let one = s.splat(1.0);
    (s.mul_add(s.mul_add(polynomial(s, EXP, r), r, one), r, one), rounded)
}

#[inline(always)]
pub(crate) fn exp<S: Arithmetic>(s: S, x: S::Vector) -> S::Vector {
    let (mantissa, rounded) = exp_parts(s, clamp(s, x, -105.0, 89.0));
    // Two factors, since 2^n alone may be out of range when the result is not.
    let n = s.sub(rounded, s.splat(ROUNDER));
    let first = s.mul_add(n, s.splat(0.5), s.splat(ROUNDER));
    let second = s.sub(rounded, s.sub(first, s.splat(ROUNDER)));
    s.mul(s.mul(mantissa, s.shift_into_exponent(first)), s.shift_into_exponent(second))
}

/// `exp(x)` for `x <= 0`. Gives zero below about 1e-38, since subnormal numbers are slow.
#[inline(always)]
pub(crate) fn exp_non_positive<S: Arithmetic>(s: S, x: S::Vector) -> S::Vector {
    let lowest = s.splat(-87.3);
    let (mantissa, rounded) = exp_parts(s, s.max(lowest, x));
    s.if_less(x, lowest, s.splat(0.0), s.mul(mantissa, s.shift_into_exponent(rounded)))
}

#[inline(always)]
pub(crate) fn sigmoid<S: Arithmetic>(s: S, x: S::Vector) -> S::Vector {
    let (zero, one) = (s.splat(0.0), s.splat(1.0));
    let e = exp_non_positive(s, s.sub(zero, s.abs(x)));
    s.div(s.if_less(x, zero, e, one), s.add(one, e))
}

/// An odd function: `near_zero` where `|x| < limit`, elsewhere `magnitude` with the sign of `x`.
#[inline(always)]
fn join_odd<S: Arithmetic>(
    s: S,
    x: S::Vector,
    limit: f32,
    near_zero: S::Vector,
    magnitude: S::Vector,
) -> S::Vector {
    let zero = s.splat(0.0);
    s.if_less(
        s.abs(x),
        s.splat(limit),
        near_zero,
        s.if_less(x, zero, s.sub(zero, magnitude), magnitude),
    )
}

#[inline(always)]
pub(crate) fn tanh<S: Arithmetic>(s: S, x: S::Vector) -> S::Vector {
    let (one, square) = (s.splat(1.0), s.mul(x, x));
    let near_zero = s.mul(x, s.mul_add(polynomial(s, TANH, square), square, one));
    let e = exp_non_positive(s, s.mul(s.abs(x), s.splat(-2.0)));
    join_odd(s, x, 0.55, near_zero, s.div(s.sub(one, e), s.add(one, e)))
}

/// The chance that a standard normal variable exceeds `x >= 0`, with a small absolute error.
#[inline(always)]
fn normal_tail<S: Arithmetic>(s: S, x: S::Vector) -> S::Vector {
    let limit = s.splat(6.0);
    let log = polynomial(s, LOG_TAIL, s.min(limit, x));
    let rounded = s.add(log, s.splat(ROUNDER));
    let r = s.sub(log, s.sub(rounded, s.splat(ROUNDER)));
    let mantissa = s.mul_add(polynomial(s, POW2, r), r, s.splat(1.0));
    s.if_less(limit, x, s.splat(0.0), s.mul(mantissa, s.shift_into_exponent(rounded)))
}

#[inline(always)]
pub(crate) fn erf<S: Arithmetic>(s: S, x: S::Vector) -> S::Vector {
    let near_zero = s.mul_add(polynomial(s, ERF, s.mul(x, x)), x, x);
    let tail = normal_tail(s, s.mul(s.abs(x), s.splat(SQRT_2)));
    join_odd(s, x, 0.75, near_zero, s.mul_add(tail, s.splat(-2.0), s.splat(1.0)))
}

#[inline(always)]
pub(crate) fn gelu<S: Arithmetic>(s: S, x: S::Vector) -> S::Vector {
    let tail = normal_tail(s, s.abs(x));
    s.mul(x, s.if_less(x, s.splat(0.0), tail, s.sub(s.splat(1.0), tail)))
}

/// Uses `(1 + tanh(u)) / 2 = sigmoid(2u)`.
#[inline(always)]
pub(crate) fn gelu_tanh<S: Arithmetic>(s: S, x: S::Vector) -> S::Vector {
    const LINEAR: f32 = SQRT_2 * std::f32::consts::FRAC_2_SQRT_PI;
    let factor = s.mul_add(s.mul(x, x), s.splat(LINEAR * 0.044715), s.splat(LINEAR));
    s.mul(x, sigmoid(s, s.mul(x, factor)))
}
