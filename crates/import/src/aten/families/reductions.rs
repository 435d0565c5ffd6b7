//! Sums, means and moments.

use super::prelude::*;

pub(super) const OPERATORS: &[Operator] = &[
    op!("sum", |c| reduced(c, c.accumulated(), Term::sum)).scalars().linear(),
    op!("nansum", |c| reduced(c, without_nan(c.accumulated()), Term::sum)).scalars(),
    op!("prod", |c| reduced(c, c.accumulated(), |x, axes, keep| x.reduce(
        "ReduceProd",
        axes,
        keep
    )))
    .scalars(),
    op!("mean", |c| reduced(c, c.typed(), Term::mean)).scalars().linear(),
    op!("nanmean", |c| {
        let x = c.typed();
        reduced(c, without_nan(x), Term::sum) / reduced(c, (!x.is_nan()).cast_like(x), Term::sum)
    })
    .scalars(),
    op!("any", |c| logical(c, Term::largest)).scalars(),
    op!("all", |c| logical(c, Term::smallest)).scalars(),
    op!("count_nonzero", |c| reduced(c, c.x().truth().long(), Term::sum)).scalars(),
    op!("logsumexp special_logsumexp", |c| reduced(c, c.real(), log_sum_exp)).scalars(),
    op!("var", variance).scalars(),
    op!("std", |c| variance(c).sqrt()).scalars(),
    op!("var_mean", |c| (variance(c), reduced(c, c.x(), Term::mean))).scalars(),
    op!("std_mean", |c| (variance(c).sqrt(), reduced(c, c.x(), Term::mean))).scalars(),
    op!("sum_to_size", |c| {
        let (x, sizes) = (c.x(), c.sizes("size"));
        let extra = x.rank() - sizes.len() as i64;
        let is_summed = |&axis: &i64| {
            axis < extra
                || sizes.get((axis - extra) as usize).is_some_and(|size| size.known() == Some(1))
        };
        x.sum(&(0..x.rank()).filter(is_summed).collect::<Vec<_>>(), true).reshape(c.shape("size"))
    })
    .shares(Sharing::Untraceable),
    op!("cov", |c| covariance(c, c.float("correction"))),
    op!("corrcoef", |c| {
        let matrix = covariance(c, 1.0);
        let deviations = match matrix.rank() {
            0 => matrix.sqrt(),
            _ => super::diagonals::diagonal(matrix, 0, [0, 1]).sqrt(),
        };
        (matrix / deviations / deviations.append_axes(deviations.rank())).clamp(-1, 1)
    }),
];

fn reduced<'g>(
    c: &Call<'g>,
    x: Term<'g>,
    reduce: impl Fn(Term<'g>, &[i64], bool) -> Term<'g>,
) -> Term<'g> {
    reduce(x, &c.axes(x), c.flag("keepdim"))
}

fn without_nan(x: Term) -> Term {
    if x.is_float() { x.unless(x.is_nan(), 0) } else { x }
}

/// Here an empty list of axes means none, and bytes give bytes.
fn logical<'g>(c: &Call<'g>, reduce: fn(Term<'g>, &[i64], bool) -> Term<'g>) -> Term<'g> {
    let x = c.x();
    let axes = if c.has("dim") { c.ints("dim") } else { x.all_axes() };
    let result = reduce(x.truth(), &axes, c.flag("keepdim"));
    if x.dtype() == DType::U8 { result.cast_like(x) } else { result }
}

/// Runtimes differ on ReduceLogSumExp of infinities, which masks are made of.
fn log_sum_exp<'g>(x: Term<'g>, axes: &[i64], keep: bool) -> Term<'g> {
    let peak = x.largest(axes, true);
    let peak = peak.unless(peak.is_inf(), 0);
    let result = (x - peak).exp().sum(axes, true).log() + peak;
    if keep { result } else { result.squeeze(axes) }
}

fn variance<'g>(c: &Call<'g>) -> Term<'g> {
    let (x, axes) = (c.x().widened(), c.axes(c.x()));
    let correction = c.float_or("correction", c.int_or("unbiased", 1) as f64);
    let squares = (x - x.mean(&axes, true)).square().sum(&axes, c.flag("keepdim"));
    (squares / (x.count(&axes).scalar_like(x) - correction).max(0)).cast_like(c.x())
}

fn covariance<'g>(c: &Call<'g>, correction: f64) -> Term<'g> {
    let x = c.real().at_rank(2);
    let ones = x.number(1.0).expand(x.size(1));
    let [counts, importances] =
        ["fweights", "aweights"].map(|name| c.maybe_like(name, x).unwrap_or(ones));
    let weights = counts * importances;
    let total = weights.total();
    let centred = x - (x * weights).sum(&[1], true) / total;
    let freedom = (total - (weights * importances).total() / total * correction).max(0);
    let matrix = centred.matmul((centred * weights).t()) / freedom;
    if x.dim(0).number() == Some(1) { matrix.scalar() } else { matrix }
}
