//! Embeddings, and bags of them.

use super::norms::norm;
use super::prelude::*;

pub(super) const OPERATORS: &[Operator] = &[
    op!("embedding", |c| {
        c.ignore(&["padding_idx"]);
        c.x().gather(0, c.tensor("indices"))
    }),
    op!("embedding_renorm", |c| {
        let (table, used, most) = (c.x(), c.tensor("indices").long().flat(), c.float("max_norm"));
        let rows = table.gather(0, used);
        let lengths = norm(rows, c.float("norm_type"), &[1], true);
        let rows = rows.unless(lengths.greater(most), rows * (most / (lengths + 1e-7)));
        table.scatter_rows((used.append_axes(1), rows), "none")
    }),
    op!("embedding_bag", |c| {
        let given = c.maybe("padding_idx").map(|index| index.modulo(c.x().size(0)));
        first_of_four(bags(c, given.unwrap_or(c.sheet.int(-1))))
    }),
    op!("_embedding_bag _embedding_bag_forward_only", |c| first_of_four(bags(
        c,
        c.size("padding_idx")
    ))),
];

/// The other results serve only the gradient.
fn first_of_four(result: Term) -> Vec<Value> {
    vec![result.into(), Value::Other, Value::Other, Value::Other]
}

/// A negative `padding` is no index.
fn bags<'g>(c: &Call<'g>, padding: Term<'g>) -> Term<'g> {
    let (table, indices, offsets) =
        (c.x(), c.tensor("indices").long().flat(), c.tensor("offsets").long());
    let count = offsets.size(0) - i64::from(c.flag("include_last_offset"));
    let owners = offsets
        .slice(0, 0, count)
        .at_most(indices.size(0).count_up().append_axes(1))
        .long()
        .sum(&[1], true)
        - 1;
    // Padding goes into one more bag, which is dropped.
    let owners = owners.unless(indices.equal(padding).append_axes(1), count);
    let collect = |items: Term<'g>, start: Term<'g>, reduction| {
        let empty = start.expand(c.sheet.list([count + 1, items.size(1)]));
        empty.scatter_rows((owners, items), reduction).slice(0, 0, count)
    };
    let rows = table.gather(0, indices);
    let rows =
        c.maybe("per_sample_weights").map_or(rows, |weights| rows * weights.flat().append_axes(1));
    let zero = table.number(0.0);
    let sizes = collect(owners.filled(1.0).cast_like(table), zero, "add");
    match c.int("mode") {
        0 => collect(rows, zero, "add"),
        1 => collect(rows, zero, "add") / sizes.max(1),
        _ => collect(rows, table.extreme(false), "max").unless(sizes.equal(0), 0),
    }
}
