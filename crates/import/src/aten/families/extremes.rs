//! The largest and the smallest elements.
//!
//! PyTorch gives NaN if one takes part, and sorts it last. ONNX's runtimes do with it as they like.

use super::prelude::*;

pub(super) const OPERATORS: &[Operator] = &[
    op!("amax", |c| value(c, true)).scalars(),
    op!("amin", |c| value(c, false)).scalars(),
    op!("aminmax", |c| (value(c, false), value(c, true))).scalars(),
    op!("max", |c| with_position(c, true)).scalars(),
    op!("min", |c| with_position(c, false)).scalars(),
    op!("argmax", |c| position(c, true)).scalars(),
    op!("argmin", |c| position(c, false)).scalars(),
];

fn may_hold_nan(x: Term) -> bool {
    x.is_float() && !x.sheet.assumes_no_nan
}

pub(super) fn extreme<'g>(x: Term<'g>, is_largest: bool, axes: &[i64], keep: bool) -> Term<'g> {
    let plain = if is_largest { x.largest(axes, keep) } else { x.smallest(axes, keep) };
    if may_hold_nan(x) { plain.unless(x.is_nan().largest(axes, keep), f64::NAN) } else { plain }
}

/// Like [`Term::top`], where NaN counts as infinity.
pub(super) fn top<'g>(
    x: Term<'g>,
    count: Term<'g>,
    axis: i64,
    is_largest: bool,
) -> (Term<'g>, Term<'g>) {
    if !may_hold_nan(x) {
        return x.top(count, axis, is_largest);
    }
    let places = x.unless(x.is_nan(), f64::INFINITY).top(count, axis, is_largest).1;
    (x.gather_elements(axis, places), places)
}

pub(super) fn sorted(x: Term, axis: i64, is_descending: bool) -> (Term, Term) {
    top(x, x.size(axis), axis, is_descending)
}

fn value<'g>(c: &Call<'g>, is_largest: bool) -> Term<'g> {
    extreme(c.x(), is_largest, &c.axes(c.x()), c.flag("keepdim"))
}

fn with_position<'g>(c: &Call<'g>, is_largest: bool) -> Value<'g> {
    let values = value(c, is_largest);
    if c.has("dim") { (values, position(c, is_largest)).into() } else { values.into() }
}

fn position<'g>(c: &Call<'g>, is_largest: bool) -> Term<'g> {
    let along = |x: Term<'g>, axis: i64, keep: bool| {
        let plain = x.position_of(is_largest, axis, keep);
        if !may_hold_nan(x) {
            return plain;
        }
        let first_nan = x.is_nan().cast(DType::I32).position_of(true, axis, keep);
        plain.unless(x.is_nan().largest(&[axis], keep), first_nan)
    };
    let (x, keep) = (c.x(), c.flag("keepdim"));
    match c.has("dim") {
        true => along(x, c.int("dim"), keep),
        false => along(x.flat(), 0, false).at_rank(if keep { x.rank() } else { 0 }),
    }
}
