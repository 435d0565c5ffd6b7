//! Complex numbers, as pairs of real tensors.

use super::prelude::*;
use super::transcendental::angle;

pub(super) const OPERATORS: &[Operator] = &[
    op!("complex", |c| {
        let (real, imaginary) = (c.x(), c.tensor(1));
        Value::Complex(real.expand_like(imaginary), imaginary.expand_like(real))
    }),
    op!("polar", |c| Value::Complex(c.x() * c.tensor(1).cos(), c.x() * c.tensor(1).sin())),
    of_parts(op!("view_as_complex", |c| Value::Complex(c.x().at(-1, 0), c.x().at(-1, 1)))),
    of_parts(op!("view_as_real", |c| {
        let (real, imaginary) = c.parts(0);
        c.sheet.stack(&[real, imaginary], -1)
    })),
    of_parts(op!("real", |c| c.parts(0).0)),
    of_parts(op!("imag", |c| c.parts(0).1)),
    of_parts(op!("conj _conj conj_physical _conj_physical", conjugate)),
    of_parts(op!("mH matrix_H adjoint", |c| {
        conjugate(c).map(&|x| if x.rank() == 0 { x } else { x.t() })
    })),
    op!("isreal", |c| c.parts(0).1.equal(0)),
    op!("angle", |c| match *c.get(0) {
        Value::Complex(real, imaginary) => angle(imaginary, real),
        _ => (c.real().less(0).cast_like(c.real()) * std::f64::consts::PI)
            .unless(c.real().is_nan(), c.real()),
    }),
];

/// A view that does not treat the two parts alike.
const fn of_parts(operator: Operator) -> Operator {
    Operator { sharing: Sharing::Untraceable, ..operator }
}

fn conjugate<'g>(c: &Call<'g>) -> Value<'g> {
    match *c.get(0) {
        Value::Complex(real, imaginary) => Value::Complex(real, -imaginary),
        _ => c.x().into(),
    }
}

pub(super) fn is_involved(c: &Call) -> bool {
    c.get(0).is_complex() || c.get(1).is_complex()
}

pub(super) fn magnitude<'g>(c: &Call<'g>) -> Term<'g> {
    let (real, imaginary) = c.parts(0);
    (real.square() + imaginary.square()).sqrt()
}

/// The four parts of two operands, in their common type.
fn operands<'g>(c: &Call<'g>) -> [Term<'g>; 4] {
    let (first, second, dtype) = (c.parts(0), c.parts(1), c.common_type(&[0, 1]));
    [first.0, first.1, second.0, second.1].map(|part| part.cast(dtype))
}

pub(super) fn product<'g>(c: &Call<'g>) -> Value<'g> {
    let [a, b, x, y] = operands(c);
    match (c.get(0).is_complex(), c.get(1).is_complex()) {
        (true, false) => Value::Complex(a * x, b * x),
        (false, true) => Value::Complex(a * x, a * y),
        _ => Value::Complex(a * x - b * y, a * y + b * x),
    }
}

pub(super) fn quotient<'g>(c: &Call<'g>) -> Value<'g> {
    let [a, b, x, y] = operands(c);
    if !c.get(1).is_complex() {
        return Value::Complex(a / x, b / x);
    }
    let norm = x.square() + y.square();
    Value::Complex((a * x + b * y) / norm, (b * x - a * y) / norm)
}
