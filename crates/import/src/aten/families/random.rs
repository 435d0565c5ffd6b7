//! Random numbers and dropout. The draws are the runtime's, from the same distribution.

use super::prelude::*;

pub(super) const OPERATORS: &[Operator] = &[
    op!("rand rand_like", |c| uniform(blank(c))),
    op!("randn randn_like", |c| normal(blank(c))),
    op!("uniform", |c| uniform(c.x()) * (c.float("to") - c.float("from")) + c.float("from")),
    op!("normal normal_functional", |c| {
        let model = if c.has("size") { blank(c) } else { c.floats([0, 1])[0] };
        let [mean, deviation] = ["mean", "std"].map(|name| c.like(name, model));
        normal(model.expand_like(mean).expand_like(deviation)) * deviation + mean
    }),
    op!("exponential", |c| (-uniform(c.x())).log1p() / -c.float("lambd")),
    op!("randint randint_like", |c| {
        let (low, high) = (c.size_or("low", c.sheet.ints(&[0])).scalar(), c.size("high").scalar());
        let model = blank(c);
        let draws = uniform(model.cast(DType::F64)) * (high - low).cast(DType::F64);
        (draws.long() + low).cast_like(model)
    }),
    op!("randperm", |c| {
        let draws = uniform(c.sheet.number(0.0, DType::F32).expand(c.size("n")));
        draws.sorted(0, false).1.cast(c.dtype_or(DType::I64))
    }),
    op!("bernoulli", |c| {
        let draws = uniform(c.x().widened());
        draws.less(c.maybe("p").unwrap_or(c.x()).cast_like(draws)).cast_like(c.x())
    }),
    op!("multinomial", |c| {
        let (weights, count) = (c.x().widened(), c.size("num_samples"));
        // The largest weight over an exponential draw wins with a chance in proportion to it.
        let race = |weights: Term<'g>| weights / -(-uniform(weights)).log1p();
        match c.flag("replacement") {
            true => race(weights.unsqueeze(&[-2]).expand(c.sheet.list([count, count.ints(&[1])])))
                .position_of(true, -1, false),
            false => race(weights).top(count, -1, true).1,
        }
    }),
    op!("dropout", |c| dropped(c, c.x().rank()).0).shares(Sharing::IfUnchanged),
    op!("feature_dropout", |c| dropped(c, 2).0).shares(Sharing::IfUnchanged),
    op!("native_dropout", |c| dropped(c, c.x().rank())),
    op!("alpha_dropout feature_alpha_dropout", |c| match is_dropping(c) {
        true => c.refuse("it is in training mode; call `model.eval()` before the export"),
        false => c.x(),
    })
    .shares(Sharing::IfUnchanged),
];

/// Zeros in the shape and the type that are asked for.
fn blank<'g>(c: &Call<'g>) -> Term<'g> {
    match c.maybe("self") {
        Some(model) => model.cast(c.dtype_or(model.dtype())),
        None => c.sheet.number(0.0, c.dtype_or(c.float)).expand(c.shape("size")),
    }
}

fn uniform(model: Term) -> Term {
    model.widened().map("RandomUniformLike").cast_like(model)
}

fn normal(model: Term) -> Term {
    model.widened().map("RandomNormalLike").cast_like(model)
}

fn is_dropping(c: &Call) -> bool {
    (c.int_or("train", 1) != 0) & (c.float("p") > 0.0)
}

/// The result and the mask. One draw serves all elements that share their first `axes` indices.
fn dropped<'g>(c: &Call<'g>, axes: i64) -> (Term<'g>, Term<'g>) {
    if !is_dropping(c) {
        return (c.x(), c.x().filled(1.0).truth());
    }
    c.mark_training();
    with_dropout(c.x(), c.float("p"), axes)
}

pub(super) fn with_dropout(x: Term, share: f64, axes: i64) -> (Term, Term) {
    let draws = uniform(x.sheet.number(0.0, DType::F32).expand(x.sizes(0..axes)));
    let is_kept = draws.at_least(share).append_axes(x.rank() - axes);
    (x * (is_kept.cast_like(x) * if share < 1.0 { 1.0 / (1.0 - share) } else { 0.0 }), is_kept)
}
