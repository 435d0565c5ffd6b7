//! Elements written at indices and under masks.

use super::gathering::Indices;
use super::prelude::*;
use super::slicing::from_front;

pub(super) const OPERATORS: &[Operator] = &[
    op!("index_put _unsafe_index_put _index_put_impl", |c| {
        c.ignore(&["unsafe"]);
        let (x, values, adds) = (c.x(), c.like("values", c.x()), c.flag("accumulate"));
        let (items, is_one) = (c.get("indices").items(), values.fact().fixed_len() == Some(1));
        let mut given = items
            .iter()
            .enumerate()
            .filter_map(|(axis, it)| Some((axis as i64, it.term(c.sheet)?)));
        match (given.next(), given.next()) {
            // One number under one mask needs no shape that depends on the data.
            (Some((axis, mask)), None) if is_one && mask.dtype() == DType::Bool => {
                let mask = mask.append_axes(x.rank() - axis - mask.rank());
                x.unless(mask, if adds { x + values.scalar() } else { values.scalar() })
            }
            _ => Indices::of(c).write(x, values, if adds { "add" } else { "none" }),
        }
    }),
    op!("_unsafe_masked_index_put_accumulate", |c| {
        let values = c.x().number(0.0).unless(c.tensor("mask"), c.tensor("values"));
        Indices::of(c).clamped(c.x()).write(c.x(), values, "add")
    }),
    op!("scatter", |c| scattered(c, elements(c), c.text("reduce"))).scalars(),
    op!("scatter_add", |c| scattered(c, elements(c), "sum")).scalars(),
    op!("scatter_reduce", |c| scattered(c, elements(c), c.text("reduce"))).scalars(),
    op!("index_copy", |c| scattered(c, slices(c, c.tensor("source")), "")).scalars(),
    op!("index_add", |c| scattered(
        c,
        slices(c, c.tensor("source") * c.like("alpha", c.x())),
        "sum"
    ))
    .scalars(),
    op!("index_reduce", |c| scattered(c, slices(c, c.tensor("source")), c.text("reduce")))
        .scalars(),
    op!("index_fill", |c| {
        let (x, axis) = (c.x(), c.int("dim"));
        let places = from_front(c.tensor("index").long().flat(), x.size(axis));
        x.unless(
            x.positions(axis).append_axes(1).equal(places).largest(&[-1], false),
            c.like("value", x),
        )
    })
    .scalars(),
    op!("put", |c| {
        let (x, reduction) = (c.x(), if c.flag("accumulate") { "add" } else { "none" });
        x.flat()
            .scatter(0, (c.tensor("index").flat(), c.tensor("source").flat()), reduction)
            .reshape(x.shape())
    }),
    op!("masked_scatter", |c| {
        let x = c.x().expand_like(c.tensor("mask"));
        let mask = c.tensor("mask").expand_like(x);
        // The padding stands for the elements before the first that is set.
        let source = c.tensor("source").flat().pad(0, 1, 0, 0.0);
        x.unless(mask, source.gather(0, mask.flat().long().cumsum(0)).reshape(x.shape()))
    }),
];

type Updates<'g> = (Term<'g>, Term<'g>);

/// An index for each element. The source may be larger than the indices, or one number.
fn elements<'g>(c: &Call<'g>) -> Updates<'g> {
    let places = c.tensor("index").at_rank(1);
    let source = c.like(3, c.x());
    if source.rank() == 0 || places.is_empty() {
        return (
            places,
            source.expand(if places.is_empty() { c.sheet.ints(&[]) } else { places.shape() }),
        );
    }
    (
        places,
        (0..places.rank()).fold(source, |source, axis| source.slice(axis, 0, places.size(axis))),
    )
}

/// An index for each slice of the source.
fn slices<'g>(c: &Call<'g>, source: Term<'g>) -> Updates<'g> {
    let later = c.x().rank() - 1 - c.x().axis(c.int("dim"));
    let source = source.at_rank(1);
    (c.tensor("index").flat().append_axes(later).expand_like(source), source)
}

fn scattered<'g>(c: &Call<'g>, (places, source): Updates<'g>, reduce: &str) -> Term<'g> {
    let (x, axis) = (c.x(), c.int("dim"));
    let (reduction, neutral) = match reduce {
        "" => ("none", x.number(0.0)),
        "sum" | "add" | "mean" => ("add", x.number(0.0)),
        "prod" | "multiply" => ("mul", x.number(1.0)),
        "amax" => ("max", x.extreme(false)),
        "amin" => ("min", x.extreme(true)),
        other => return c.refuse(format!("there is no reduction {other:?}")),
    };
    let includes_self = c.int_or("include_self", 1) != 0;
    let start = if includes_self {
        x
    } else {
        x.scatter(axis, (places, neutral.expand_like(places)), "none")
    };
    let result = start.scatter(axis, (places, source), reduction);
    if reduce != "mean" {
        return result;
    }
    let counts =
        x.filled(includes_self.into()).scatter(axis, (places, source.filled(1.0)), "add").max(1);
    if x.is_float() { result / counts } else { result.floor_div(counts) }
}
