//! Running totals and differences along an axis.

use super::prelude::*;

pub(super) const OPERATORS: &[Operator] = &[
    op!("cumsum", |c| c.accumulated().cumsum(c.int("dim"))).scalars(),
    op!("cumprod", |c| c.accumulated().with("CumProd", c.sheet.int(c.x().axis(c.int("dim")))))
        .scalars(),
    op!("logcumsumexp", |c| c.x().along("LogCumSumExp", c.int("dim"))).scalars(),
    op!("cummax", |c| running_extreme(c, Term::greater)).scalars(),
    op!("cummin", |c| running_extreme(c, Term::less)).scalars(),
    op!("diff", |c| {
        let (axis, dtype) = (c.int("dim"), c.common_type(&[0, 3, 4]));
        let parts = [c.maybe("prepend"), Some(c.x()), c.maybe("append")];
        let parts: Vec<_> = parts.into_iter().flatten().map(|part| part.cast(dtype)).collect();
        match c.count("n") {
            0 => c.x(),
            order => (0..order).fold(c.sheet.concat(&parts, axis), |x, _| difference(x, axis)),
        }
    }),
    op!("trapezoid trapz", |c| trapezoids(c)
        .sum(&[c.x().axis(c.int("dim")) - c.x().rank()], false)),
    op!("cumulative_trapezoid", |c| trapezoids(c).cumsum(c.x().axis(c.int("dim")) - c.x().rank())),
];

fn neighbours(x: Term, axis: i64) -> (Term, Term) {
    (x.slice(axis, 0, -1), x.slice(axis, 1, i64::MAX))
}

fn difference(x: Term, axis: i64) -> Term {
    let (earlier, later) = neighbours(x, axis);
    if x.dtype() == DType::Bool { later.with("Xor", earlier) } else { later - earlier }
}

fn trapezoids<'g>(c: &Call<'g>) -> Term<'g> {
    let [heights, places] = c.floats([0, 1]);
    let axis = heights.axis(c.int("dim")) - heights.rank();
    let widths = match places.rank() {
        0 => places,
        1 => difference(places, 0).append_axes(-1 - axis),
        _ => difference(places.at_rank(heights.rank()), axis),
    };
    let (left, right) = neighbours(heights, axis);
    (left + right) * widths / 2
}

/// Each round doubles the stretch that an element has seen. Of equal elements, the last one counts.
fn running_extreme<'g>(
    c: &Call<'g>,
    beats: fn(Term<'g>, Term<'g>) -> Term<'g>,
) -> (Term<'g>, Term<'g>) {
    let (x, axis) = (c.x(), c.int("dim"));
    let rounds =
        x.dim(axis).number().map_or(31, |size| (size.max(1) as u64).next_power_of_two().ilog2());
    (0..rounds.min(62)).fold((x, x.positions(axis).expand_like(x)), |(values, places), round| {
        let earlier = (x.size(axis).count_up() - (1i64 << round)).max(0);
        let rival = values.gather(axis, earlier);
        let wins = beats(rival, values) | rival.is_nan() & !values.is_nan();
        (values.unless(wins, rival), places.unless(wins, places.gather(axis, earlier)))
    })
}
