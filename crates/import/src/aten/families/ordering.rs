//! Sorting, order statistics, searching and counting.

use super::extremes::{sorted, top};
use super::prelude::*;

pub(super) const OPERATORS: &[Operator] = &[
    op!("sort", in_order).scalars(),
    op!("argsort", |c| in_order(c).1).scalars(),
    op!("msort", |c| sorted(c.x(), 0, false).0).scalars(),
    op!("topk", |c| {
        c.ignore(&["sorted"]);
        top(c.x(), c.size("k"), c.int("dim"), c.flag("largest"))
    })
    .scalars(),
    op!("kthvalue", |c| picked(c, sorted(c.x(), c.int("dim"), false), c.size("k") - 1)).scalars(),
    op!("median", |c| median(c, false)).scalars(),
    op!("nanmedian", |c| median(c, true)).scalars(),
    op!("mode", |c| {
        let axis = c.x().axis(c.int("dim"));
        let (values, places) = sorted(c.x(), axis, false);
        let counts = values
            .unsqueeze(&[axis])
            .equal(values.unsqueeze(&[axis + 1]))
            .cast(DType::I32)
            .sum(&[axis], false);
        let last_of_run =
            counts.position_of(true, axis, true) + counts.largest(&[axis], true).long() - 1;
        picked(c, (values, places), last_of_run)
    })
    .scalars(),
    op!("quantile", |c| quantile(c, false)),
    op!("nanquantile", |c| quantile(c, true)),
    op!("bucketize", |c| {
        let [x, edges] = c.promoted([0, 1]);
        insertion_points(c, edges, x)
    }),
    op!("searchsorted", |c| {
        let [edges, x] = c.promoted([0, 1]);
        // Counting needs no order.
        c.ignore(&["sorter"]);
        insertion_points(c, if edges.rank() > 1 { edges.unsqueeze(&[-2]) } else { edges }, x)
    }),
    op!("_unique2 unique_dim", |c| {
        c.ignore(&["sorted", "return_inverse", "return_counts"]);
        let node = c.x().node("Unique").set_if(c.has("dim"), "axis", c.int_or("dim", 0));
        let found = node.many(4);
        let inverse = if c.has("dim") { found[2] } else { found[2].reshape(c.x().shape()) };
        let asked = |name, term: Term<'g>| {
            if c.flag(name) || c.has("dim") { term.into() } else { Value::Other }
        };
        vec![found[0].into(), asked("return_inverse", inverse), asked("return_counts", found[3])]
    }),
    op!("bincount", |c| {
        let x = c.x().long();
        let bins = (x.pad(0, 0, 1, -1.0).largest(&[0], true) + 1).max(c.size("minlength"));
        let weights = c.maybe("weights").map_or(x.filled(1.0), |it| {
            if it.dtype() == DType::F32 { it } else { it.cast(DType::F64) }
        });
        weights.number(0.0).expand(bins).scatter(0, (x, weights), "add")
    }),
];

fn in_order<'g>(c: &Call<'g>) -> (Term<'g>, Term<'g>) {
    c.ignore(&["stable"]);
    sorted(c.x(), c.int("dim"), c.flag("descending"))
}

/// The value and the position at one rank of a sorted axis. The rank may differ from row to row.
fn picked<'g>(
    c: &Call<'g>,
    (values, places): (Term<'g>, Term<'g>),
    rank: Term<'g>,
) -> (Term<'g>, Term<'g>) {
    let axis = c.int_or("dim", 0);
    let rank = rank.expand_like(values.slice(axis, 0, 1));
    let pick = |all: Term<'g>| {
        let one = all.gather_elements(axis, rank);
        if c.flag("keepdim") { one } else { one.squeeze(&[axis]) }
    };
    (pick(values), pick(places))
}

/// Sorts, and also gives how many numbers each row has.
fn sorted_numbers(x: Term, axis: i64) -> (Term, Term, Term) {
    let (values, places) = sorted(x, axis, false);
    (values, places, (!x.is_nan()).long().sum(&[axis], true))
}

fn median<'g>(c: &Call<'g>, skips_nan: bool) -> Value<'g> {
    let (x, axis) = if c.has("dim") { (c.x(), c.int("dim")) } else { (c.x().flat(), 0) };
    let (values, places, numbers) = sorted_numbers(x, axis);
    let middle = (numbers - 1).max(0) / 2;
    let rank = if skips_nan { middle } else { middle.unless(numbers.less(x.size(axis)), numbers) };
    let found = picked(c, (values, places), rank);
    if c.has("dim") { found.into() } else { found.0.into() }
}

fn quantile<'g>(c: &Call<'g>, skips_nan: bool) -> Term<'g> {
    let (x, shares) = (c.x(), c.like("q", c.x()));
    let has_axis = c.has("dim") && x.rank() > 0;
    let axis = x.at_rank(1).axis(c.int_or("dim", 0));
    let rows = if has_axis { x.move_axis(axis, -1) } else { x.flat() };
    let (values, _, numbers) = sorted_numbers(rows, -1);
    let rank = (numbers - 1).max(0).cast_like(x) * shares.flat();
    let rank = if skips_nan {
        rank
    } else {
        rank.unless(numbers.less(rows.size(-1)), numbers.cast_like(x))
    };
    let at = |rank: Term<'g>| values.gather_elements(-1, rank.long());
    let (below, above) = (at(rank.floor()), at(rank.ceil()));
    let found = match c.text("interpolation") {
        "lower" => below,
        "higher" => above,
        "nearest" => at(rank.round()),
        "midpoint" => below + (above - below) * 0.5,
        _ => below + (above - below) * (rank - rank.floor()),
    };
    let found = match (c.flag("keepdim"), found.move_axis(-1, 0)) {
        (true, found) if has_axis => found.unsqueeze(&[axis + 1]),
        (true, found) => found.append_axes(x.rank()),
        (false, found) => found,
    };
    if shares.rank() == 0 { found.squeeze(&[0]) } else { found }
}

fn insertion_points<'g>(c: &Call<'g>, edges: Term<'g>, x: Term<'g>) -> Term<'g> {
    let (x, is_right) = (x.append_axes(1), c.flag("right") | (c.text("side") == "right"));
    let is_before = !if is_right { x.less(edges) } else { x.at_most(edges) };
    is_before.cast(if c.flag("out_int32") { DType::I32 } else { DType::I64 }).sum(&[-1], false)
}
