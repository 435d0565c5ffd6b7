//! Norms and distances.

use super::extremes::extreme;
use super::prelude::*;

pub(super) const OPERATORS: &[Operator] = &[
    op!("linalg_vector_norm", |c| of_vectors(c, c.float("ord"))).scalars(),
    op!("norm", |c| of_vectors(c, c.float_or("p", 2.0))).scalars(),
    op!("frobenius_norm", |c| of_vectors(c, 2.0)).scalars(),
    op!("linalg_matrix_norm", of_matrices),
    op!("linalg_norm", |c| match c.has("ord") && c.axes(c.x()).len() == 2 {
        true => of_matrices(c),
        false => of_vectors(c, c.float_or("ord", 2.0)),
    })
    .scalars(),
    op!("dist", |c| {
        let [a, b] = c.floats([0, 1]);
        norm((a - b).flat(), c.float("p"), &[0], false)
    }),
    op!("pairwise_distance", |c| {
        let [a, b] = c.floats([0, 1]);
        let distances =
            norm((a - b + c.float("eps")).at_rank(1), c.float("p"), &[-1], c.flag("keepdim"));
        if a.rank().max(b.rank()) == 0 { distances.scalar() } else { distances }
    }),
    op!("cdist _cdist_forward", |c| {
        norm(c.x().unsqueeze(&[-2]) - c.tensor(1).unsqueeze(&[-3]), c.float("p"), &[-1], false)
    }),
    op!("pdist _pdist_forward", |c| {
        let (x, rows) = (c.x(), c.x().size(0).count_up());
        let pairs = rows.append_axes(1).less(rows).map("NonZero");
        norm(x.gather(0, pairs.at(0, 0)) - x.gather(0, pairs.at(0, 1)), c.float("p"), &[1], false)
    }),
    op!("cosine_similarity", |c| {
        let ([a, b], axis) = (c.floats([0, 1]), [c.int("dim")]);
        let unit = |x: Term<'g>| x / norm(x, 2.0, &axis, true).max(c.float("eps"));
        (unit(a.expand_like(b).widened()) * unit(b.expand_like(a).widened()))
            .sum(&axis, false)
            .cast_like(a)
    })
    .scalars(),
    op!("renorm", |c| {
        let (x, most) = (c.x(), c.float("maxnorm"));
        let lengths = norm(x, c.float("p"), &x.other_axes(&[c.int("dim")]), true);
        x.unless(lengths.greater(most), x * (most / (lengths + 1e-7)))
    }),
    op!("_weight_norm", |c| weight_norm(c).0),
    op!("_weight_norm_interface", weight_norm),
];

pub(super) fn norm<'g>(x: Term<'g>, order: f64, axes: &[i64], keep: bool) -> Term<'g> {
    let wide = x.widened();
    let length = match order {
        2.0 if !axes.is_empty() && !x.is_empty() => wide.reduce("ReduceL2", axes, keep),
        f64::INFINITY if x.is_empty() => wide.sum(axes, keep),
        f64::INFINITY => extreme(wide.abs(), true, axes, keep),
        f64::NEG_INFINITY => extreme(wide.abs(), false, axes, keep),
        0.0 => wide.truth().cast_like(wide).sum(axes, keep),
        _ => wide.abs().pow(order).sum(axes, keep).pow(1.0 / order),
    };
    length.cast_like(x)
}

fn of_vectors<'g>(c: &Call<'g>, order: f64) -> Term<'g> {
    let x = if c.get(0).is_complex() { super::complex::magnitude(c) } else { c.typed() };
    norm(x, order, &c.axes(x), c.flag("keepdim"))
}

fn of_matrices<'g>(c: &Call<'g>) -> Term<'g> {
    let (x, axes) = (c.typed(), c.axes(c.x()));
    let (&[rows, columns], order) = (&axes[..], c.get("ord")) else {
        return c.refuse("a matrix has two axes");
    };
    let (summed, compared, order) = match order.as_float() {
        Some(order) if order.abs() == 1.0 => (rows, columns, order),
        Some(order) if order.is_infinite() => (columns, rows, order),
        None if c.text("ord") == "fro" => return of_vectors(c, 2.0),
        _ => return c.refuse("this norm needs singular values, which ONNX cannot compute"),
    };
    let result =
        norm(x.abs().sum(&[summed], true), f64::INFINITY.copysign(order), &[compared], true);
    if c.flag("keepdim") { result } else { result.squeeze(&axes) }
}

/// The weight, and the lengths of its directions. Axis -1 stands for the whole tensor.
fn weight_norm<'g>(c: &Call<'g>) -> (Term<'g>, Term<'g>) {
    let (direction, axis) = (c.x(), c.int("dim"));
    let axes = if axis == -1 { direction.all_axes() } else { direction.other_axes(&[axis]) };
    let lengths = norm(direction, 2.0, &axes, true);
    (direction * (c.tensor("g") / lengths), lengths)
}
