//! Comparisons, logic, and choices between elements.

use super::arithmetic::on_pair;
use super::gathering::coordinates;
use super::prelude::*;

pub(super) const OPERATORS: &[Operator] = &[
    op!("eq python::eq", |c| on_pair(c, Term::equal)),
    op!("ne not_equal python::ne", |c| !on_pair(c, Term::equal)),
    op!("lt less python::lt", |c| on_pair(c, Term::less)),
    op!("gt greater python::gt", |c| on_pair(c, Term::greater)),
    op!("le less_equal python::le", |c| on_pair(c, Term::at_most)),
    op!("ge greater_equal python::ge", |c| on_pair(c, Term::at_least)),
    op!("logical_and", |c| c.x().truth() & c.tensor(1).truth()),
    op!("logical_or", |c| c.x().truth() | c.tensor(1).truth()),
    op!("logical_xor", |c| c.x().truth().with("Xor", c.tensor(1).truth())),
    op!("logical_not python::sym_not", |c| !c.x().truth()),
    op!("isnan", |c| c.x().is_nan()),
    op!("isinf", |c| c.x().is_inf()),
    op!("isfinite", |c| !(c.x().is_nan() | c.x().is_inf())),
    op!("isposinf", |c| c.real().equal(f64::INFINITY)),
    op!("isneginf", |c| c.real().equal(f64::NEG_INFINITY)),
    op!("isclose", is_close),
    op!("allclose", |c| everywhere(is_close(c))),
    op!("equal", |c| {
        let [a, b] = c.promoted([0, 1]);
        match (a.fact().contradicts(&b.fact()), a.dims() == b.dims()) {
            (true, _) => c.sheet.number(0.0, DType::Bool),
            (_, true) => everywhere(a.equal(b)),
            _ => c.refuse("it is not known whether the shapes are equal"),
        }
    }),
    op!("isin", |c| {
        let [x, wanted] = c.promoted([0, 1]);
        let found = x.append_axes(1).equal(wanted.flat()).largest(&[-1], false);
        if c.flag("invert") { !found } else { found }
    }),
    op!("where python::sym_ite", |c| match c.has(1) {
        true => {
            let [then, otherwise] = c.promoted([1, 2]);
            otherwise.unless(c.x().truth(), then).into()
        }
        false => Value::from(coordinates(c.x().at_rank(1))),
    }),
    op!("masked_fill", |c| c.x().unless(c.tensor("mask").truth(), c.like("value", c.x()))),
    op!("maximum max.other python::sym_max", |c| on_pair(c, Term::max)),
    op!("minimum min.other python::sym_min", |c| on_pair(c, Term::min)),
    op!("fmax", |c| on_pair(c, |a, b| b.unless(a.greater(b) | b.is_nan(), a))),
    op!("fmin", |c| on_pair(c, |a, b| b.unless(a.less(b) | b.is_nan(), a))),
    op!("clamp clip clamp_min clamp_max", |c| {
        let x = c.x().cast(c.common_type(&[0, 1, 2]));
        let [low, high] = ["min", "max"].map(|name| c.maybe_like(name, x));
        let number = |bound: Option<Term>, absent| match bound {
            Some(bound) => bound.fact().scalar().filter(|_| bound.rank() == 0),
            None => Some(absent),
        };
        let bounds = number(low, f64::NEG_INFINITY).zip(number(high, f64::INFINITY));
        // Clip with one bound takes the largest finite number for the other.
        if low.is_some() && high.is_some() && bounds.is_some_and(|(low, high)| low <= high) {
            x.node("Clip").input(low).input(high).one()
        } else {
            let raised = low.map_or(x, |low| x.max(low));
            high.map_or(raised, |high| raised.min(high))
        }
    }),
    op!("heaviside", |c| on_pair(c, |x, at_zero| x
        .greater(0)
        .cast_like(x)
        .unless(x.equal(0), at_zero))),
];

fn everywhere(truths: Term) -> Term {
    truths.smallest(&truths.all_axes(), false)
}

fn is_close<'g>(c: &Call<'g>) -> Term<'g> {
    let [a, b] = c.floats([0, 1]);
    let gap = (a - b).abs();
    let is_near = gap.at_most(b.abs() * c.float("rtol") + c.float("atol")) & !gap.is_inf();
    let is_close = is_near | a.equal(b);
    if c.flag("equal_nan") { is_close | a.is_nan() & b.is_nan() } else { is_close }
}
