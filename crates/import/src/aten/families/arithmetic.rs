//! Element-wise arithmetic and rounding.

use super::complex;
use super::prelude::*;

pub(super) const OPERATORS: &[Operator] = &[
    op!("add", |c| sum(c, [0, 1], |a, b| a + b)),
    op!("sub subtract", |c| sum(c, [0, 1], |a, b| a - b)),
    op!("rsub", |c| sum(c, [1, 0], |a, b| a - b)),
    op!("mul multiply", |c| match complex::is_involved(c) {
        true => complex::product(c),
        false => scaled(c, c.common_type(&[0, 1]), |a, b| a * b).into(),
    }),
    op!("div divide true_divide", |c| match complex::is_involved(c) {
        true => complex::quotient(c),
        false => divide(c).into(),
    }),
    op!("floor_divide", |c| on_pair(c, Term::floor_div)),
    op!("remainder", |c| on_pair(c, Term::modulo)),
    op!("fmod", |c| on_pair(c, |a, b| match a.is_float() {
        true => a.node("Mod").input(b).set("fmod", true).one(),
        false => a - a / b * b,
    })),
    op!("pow", |c| on_pair(c, power)),
    op!("float_power", |c| c.x().cast(DType::F64).pow(c.tensor(1).cast(DType::F64))),
    op!("square", |c| if c.x().dtype() == DType::Bool { c.x().long() } else { c.x().square() }),
    op!("sqrt", |c| c.real().sqrt()),
    op!("rsqrt", |c| c.real().sqrt().map("Reciprocal")),
    op!("reciprocal", |c| c.real().map("Reciprocal")),
    op!("neg negative", |c| -c.x()).linear(),
    op!("abs absolute", |c| if c.get(0).is_complex() {
        complex::magnitude(c)
    } else {
        c.x().abs()
    }),
    op!("sign sgn", |c| c.x().sign().unless(c.x().is_nan(), 0)),
    op!("signbit", |c| has_sign_bit(c.x())),
    op!("copysign", |c| {
        let [a, b] = c.floats([0, 1]);
        with_sign_of(a.abs(), b)
    }),
    op!("floor", |c| rounded(c.x(), Term::floor)),
    op!("ceil", |c| rounded(c.x(), Term::ceil)),
    op!("trunc fix", |c| rounded(c.x(), Term::trunc)),
    op!("round special_round", |c| match c.float_or("decimals", 0.0) {
        places if places < 0.0 => (c.x() / 10f64.powf(-places)).round() * 10f64.powf(-places),
        places => rounded(c.x(), |x| (x * 10f64.powf(places)).round() / 10f64.powf(places)),
    }),
    op!("frac", |c| c.x() - c.x().trunc()),
    op!("addcmul", |c| {
        let [x, a, b] = c.promoted([0, 1, 2]);
        x + a * c.like("value", x) * b
    }),
    op!("addcdiv", |c| {
        let [x, a, b] = c.floats([0, 1, 2]);
        x + a * c.like("value", x) / b
    }),
    op!("lerp", |c| {
        let [start, end, weight] = c.floats([0, 1, 2]);
        start + (end - start) * weight
    }),
    op!("ldexp", |c| {
        let [a, b] = c.floats([0, 1]);
        a * a.number(2.0).pow(b)
    }),
    op!("hypot", |c| {
        let [a, b] = c.floats([0, 1]).map(Term::abs);
        let (large, small) = (a.max(b), a.min(b));
        let length = (large * ((small / large).square() + 1).sqrt()).unless(large.equal(0), large);
        length.unless(a.is_inf() | b.is_inf(), f64::INFINITY)
    }),
    op!("deg2rad", |c| c.real() * 1f64.to_radians()),
    op!("rad2deg", |c| c.real() * 1f64.to_degrees()),
    op!("nan_to_num", |c| {
        let x = c.x();
        let most = types::largest_float(x.dtype());
        let [nan, high, low] = [("nan", 0.0), ("posinf", most), ("neginf", -most)]
            .map(|(name, usual)| c.float_or(name, usual));
        rounded(x, |x| {
            let finite =
                x.unless(x.equal(f64::INFINITY), high).unless(x.equal(f64::NEG_INFINITY), low);
            finite.unless(x.is_nan(), nan)
        })
    }),
    op!("bitwise_and __and__", |c| bitwise(c, "And")),
    op!("bitwise_or __or__", |c| bitwise(c, "Or")),
    op!("bitwise_xor __xor__", |c| bitwise(c, "Xor")),
    op!("bitwise_not", |c| if c.x().dtype() == DType::Bool {
        !c.x()
    } else {
        c.x().map("BitwiseNot")
    }),
    op!("bitwise_left_shift __lshift__", |c| on_pair(c, |a, b| shift(a, b, "LEFT"))),
    op!("bitwise_right_shift __rshift__", |c| on_pair(c, |a, b| shift(a, b, "RIGHT"))),
];

pub(super) fn on_pair<'g>(c: &Call<'g>, step: impl Fn(Term<'g>, Term<'g>) -> Term<'g>) -> Term<'g> {
    let [a, b] = c.promoted([0, 1]);
    step(a, b)
}

fn sum<'g>(c: &Call<'g>, order: [usize; 2], step: fn(Term<'g>, Term<'g>) -> Term<'g>) -> Value<'g> {
    let dtype = c.common_type(&order);
    let part = |a: Term<'g>, b: Term<'g>| {
        step(a.cast(dtype), b.cast(dtype) * c.tensor("alpha").cast(dtype))
    };
    if !complex::is_involved(c) {
        return part(c.tensor(order[0]), c.tensor(order[1])).into();
    }
    let [a, b] = order.map(|key| c.parts(key));
    Value::Complex(part(a.0, b.0), part(a.1, b.1))
}

/// PyTorch applies a number to halves in single precision, where it may not fit a half.
fn scaled<'g>(c: &Call<'g>, dtype: DType, step: fn(Term<'g>, Term<'g>) -> Term<'g>) -> Term<'g> {
    let is_extreme = |factor: f64| factor != 0.0 && !(6.2e-5..=65504.0).contains(&factor.abs());
    let is_wide = dtype == DType::F16 && c.get(1).as_float().is_some_and(is_extreme);
    let working = if is_wide { DType::F32 } else { dtype };
    step(c.x().cast(working), c.tensor(1).cast(working)).cast(dtype)
}

fn divide<'g>(c: &Call<'g>) -> Term<'g> {
    match c.text("rounding_mode") {
        "" => scaled(c, c.common_float(&[0, 1]), |a, b| a / b),
        "trunc" => on_pair(c, |a, b| rounded(a / b, Term::trunc)),
        "floor" => on_pair(c, Term::floor_div),
        other => c.refuse(format!("there is no rounding mode {other:?}")),
    }
}

/// Integer powers are squared up bit by bit, since runtimes take Pow through floats.
pub(super) fn power<'g>(base: Term<'g>, exponent: Term<'g>) -> Term<'g> {
    if base.is_float()
        || exponent.known().is_some_and(|it| (1..=3).contains(&it)) && exponent.rank() == 0
    {
        return base.pow(exponent);
    }
    let dtype = base.dtype();
    let (base, exponent) = (base.long(), exponent.long());
    // Only 0, 1 and -1 have higher powers that fit, and for those the parity decides.
    let reduced = exponent.abs().min(exponent.modulo(2) + 62).unless(exponent.equal(63), 63);
    let (mut product, mut factor) = (base.number(1.0), base);
    for bit in 0..6 {
        product = product * factor.unless((reduced / (1 << bit)).modulo(2).equal(0), 1);
        factor = factor.square();
    }
    product.unless(exponent.less(0) & !base.abs().equal(1), 0).cast(dtype)
}

/// Integers are round already.
fn rounded<'g>(x: Term<'g>, round: impl Fn(Term<'g>) -> Term<'g>) -> Term<'g> {
    if x.is_float() { round(x) } else { x }
}

pub(super) fn has_sign_bit(x: Term) -> Term {
    if x.is_float() { x.less(0) | x.map("Reciprocal").less(0) } else { x.long().less(0) }
}

pub(super) fn with_sign_of<'g>(magnitude: Term<'g>, other: Term<'g>) -> Term<'g> {
    magnitude * magnitude.number(1.0).unless(has_sign_bit(other), -1)
}

pub(super) fn bitwise<'g>(c: &Call<'g>, logic: &str) -> Term<'g> {
    on_pair(c, |a, b| match a.dtype() {
        DType::Bool => a.with(logic, b),
        _ => a.with(&format!("Bitwise{logic}"), b),
    })
}

pub(super) fn shift<'g>(a: Term<'g>, b: Term<'g>, direction: &str) -> Term<'g> {
    a.node("BitShift").input(b).set("direction", direction).one()
}
