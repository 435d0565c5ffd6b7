//! Diagonals and triangles.

use super::prelude::*;

pub(super) const OPERATORS: &[Operator] = &[
    op!("diagonal linalg_diagonal", |c| diagonal(c.x(), c.int("offset"), plane(c))).view(),
    op!("diagonal_scatter", |c| {
        let x = c.x();
        let places = diagonal(x.addresses(), c.int("offset"), plane(c));
        x.flat().scatter(0, (places.flat(), c.like("src", x).flat()), "none").reshape(x.shape())
    }),
    op!("diag_embed", |c| {
        let (matrices, plane) = (embedded(c.x(), c.int("offset")), plane(c));
        matrices.unpermute(&[matrices.other_axes(&plane), plane.to_vec()].concat())
    }),
    op!("diag", |c| match c.x().rank() {
        1 => embedded(c.x(), c.int(1)),
        _ => diagonal(c.x(), c.int(1), [0, 1]),
    }),
    op!("diagflat", |c| embedded(c.x().flat(), c.int("offset"))),
    op!("trace", |c| diagonal(c.accumulated(), 0, [0, 1]).total()),
    op!("triu", |c| triangle(c, true)),
    op!("tril", |c| triangle(c, false)),
    op!("triu_indices", |c| triangle_indices(c, Term::at_least)),
    op!("tril_indices", |c| triangle_indices(c, Term::at_most)),
    op!("eye", |c| {
        let (rows, columns) = (c.size("n"), c.size_or("m", c.size("n")));
        rows.count_up().append_axes(1).equal(columns.count_up()).cast(c.dtype_or(c.float))
    }),
];

fn plane(c: &Call) -> [i64; 2] {
    [c.int("dim1"), c.int("dim2")]
}

pub(super) fn diagonal(x: Term, offset: i64, plane: [i64; 2]) -> Term {
    let x = x.permute(&[x.other_axes(&plane), plane.to_vec()].concat());
    let (row, column) = (offset.saturating_neg().max(0), offset.max(0));
    let length = (x.size(-2) - row).min(x.size(-1) - column).max(0);
    let places = length.count_up() * (x.size(-1) + 1) + (x.size(-1) * row + column);
    x.merge(-2, -1).gather(-1, places)
}

fn embedded(x: Term, offset: i64) -> Term {
    let (before, after) = (offset.max(0), offset.saturating_neg().max(0));
    let columns = x.pad(-1, before, after, 0.0);
    let places = columns.size(-1).count_up();
    let is_on = (places.append_axes(1) + offset).equal(places);
    x.number(0.0).unless(is_on, columns.unsqueeze(&[-2]))
}

fn triangle<'g>(c: &Call<'g>, is_upper: bool) -> Term<'g> {
    c.x().node("Trilu").input(c.size(1).scalar()).set("upper", is_upper).one()
}

fn triangle_indices<'g>(c: &Call<'g>, keeps: fn(Term<'g>, Term<'g>) -> Term<'g>) -> Term<'g> {
    let offsets = c.size("col").count_up() - c.size("row").count_up().append_axes(1);
    keeps(offsets, c.size("offset")).map("NonZero").cast(c.dtype_or(DType::I64))
}
