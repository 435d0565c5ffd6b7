//! Views that regroup, reorder or repeat axes, and conversions.

use super::prelude::*;

pub(super) const OPERATORS: &[Operator] = &[
    op!("alias detach lift lift_fresh positive resolve_conj resolve_neg data", |c| c.x())
        .view()
        .back(regrouped),
    op!("clone _lazy_clone", |c| c.x()).linear(),
    op!("contiguous", |c| c.x()).shares(Sharing::IfUnchanged),
    converting(op!("to type_as", converted)),
    op!("_to_copy", converted),
    op!("copy", |c| {
        let target = c.parts(0).0;
        let fit = |part: Term<'g>| part.cast_like(target).expand_like(target);
        match c.get(0).is_complex() {
            true => Value::Complex(fit(c.parts(1).0), fit(c.parts(1).1)),
            false => fit(c.tensor(1)).into(),
        }
    }),
    op!("view _unsafe_view", |c| c.x().reshape(c.shape("size"))).view().back(regrouped),
    op!("view.dtype", |c| c.x().node("BitCast").set("to", c.dtype_or(DType::F32)).one())
        .shares(Sharing::Untraceable),
    op!("view_as", |c| c.x().reshape(c.tensor(1).shape())).view().back(regrouped),
    reshaping(op!("reshape", |c| c.x().reshape(c.shape(1)))),
    reshaping(op!("reshape_as", |c| c.x().reshape(c.tensor(1).shape()))),
    reshaping(op!("ravel", |c| c.x().flat())),
    reshaping(op!("flatten", |c| c.x().at_rank(1).merge(c.int("start_dim"), c.int("end_dim")))),
    op!("unflatten", |c| {
        let (x, axis, mut sizes) = (c.x(), c.int("dim"), c.sizes("sizes"));
        // -1 would be ambiguous if another axis is empty.
        if let Some(open) = sizes.iter().position(|size| size.known() == Some(-1)) {
            let others = sizes.iter().enumerate().filter(|&(at, _)| at != open);
            sizes[open] = others.fold(x.size(axis), |rest, (_, &size)| rest / size);
        }
        x.replace_axes(axis, axis, &sizes)
    })
    .view()
    .back(regrouped),
    op!("unsqueeze", |c| c.x().unsqueeze(&[c.int("dim")])).view().back(regrouped),
    op!("squeeze", |c| {
        let (x, named) = (c.x().at_rank(1), c.ints("dim"));
        let axes = if c.has("dim") && c.x().rank() > 0 { x.axes(&named) } else { x.all_axes() };
        // Export takes a dynamic axis not to be 1.
        x.squeeze(
            &axes.into_iter().filter(|&axis| x.dim(axis).number() == Some(1)).collect::<Vec<_>>(),
        )
    })
    .view()
    .back(regrouped),
    op!("atleast_1d", |c| c.get(0).map(&|x| x.at_rank(1))).view().back(regrouped),
    op!("atleast_2d", |c| c.get(0).map(&|x| x.at_rank(2))).view().back(regrouped),
    op!("atleast_3d", |c| c.get(0).map(&at_least_3d)).view().back(regrouped),
    op!("permute", |c| c.x().permute(&c.ints("dims")))
        .view()
        .back(|c, _, view| view.unpermute(&c.ints("dims"))),
    op!("transpose swapaxes swapdims", |c| c.x().swap(c.int(1), c.int(2)))
        .scalars()
        .view()
        .back(|c, _, view| if view.rank() == 0 { view } else { view.swap(c.int(1), c.int(2)) }),
    op!("t numpy_T", |c| c.x().reverse_axes()).view().back(|_, _, view| view.reverse_axes()),
    op!("mT", |c| if c.x().rank() == 0 { c.x() } else { c.x().t() }).view(),
    op!("movedim moveaxis", |c| {
        let x = c.x();
        let (from, to) = (x.axes(&c.ints(1)), x.axes(&c.ints(2)));
        let mut others = x.other_axes(&from).into_iter();
        let source = |axis| {
            to.iter().zip(&from).find(|it| *it.0 == axis).map(|it| *it.1).or_else(|| others.next())
        };
        x.permute(&(0..x.rank()).filter_map(source).collect::<Vec<_>>())
    })
    .scalars()
    .view(),
    op!("expand broadcast_to", |c| {
        let kept = |size: Term<'g>| if size.known() == Some(-1) { size.ints(&[1]) } else { size };
        c.x().expand(c.sheet.list(c.sizes("size").into_iter().map(kept)))
    })
    .view(),
    op!("expand_as", |c| c.x().expand_like(c.tensor(1))).view(),
    op!("broadcast_tensors", |c| broadcast(&c.tensors(0))).shares(Sharing::Untraceable),
    op!("meshgrid", |c| {
        let mut lines = c.tensors(0);
        let is_swapped = c.text("indexing") == "xy" && lines.len() > 1;
        lines[..if is_swapped { 2 } else { 0 }].reverse();
        let mut grids = grid(&lines);
        grids[..if is_swapped { 2 } else { 0 }].reverse();
        grids
    })
    .shares(Sharing::Untraceable),
    op!("resize", |c| {
        let shape = c.shape("size");
        let count = shape.reduce("ReduceProd", &[0], true);
        let kept = in_memory_order(c, c.x()).slice(0, 0, count);
        kept.pad(0, 0, count - kept.size(0), 0.0).reshape(shape)
    })
    .shares(Sharing::Untraceable),
    op!("as_strided", |c| in_memory_order(c, c.x()).gather(0, strided_addresses(c))).view(),
    op!("as_strided_scatter", |c| {
        let places = (strided_addresses(c).flat(), c.tensor("src").flat());
        match c.layout.as_ref().is_some_and(|layout| layout.is_contiguous()) {
            true => c.x().flat().scatter(0, places, "none").reshape(c.x().shape()),
            false => c.refuse("its tensor is not contiguous"),
        }
    }),
    op!("pixel_shuffle", |c| on_images(c.x(), |x| blocks(x, "DepthToSpace", c.int(1)))),
    op!("pixel_unshuffle", |c| on_images(c.x(), |x| blocks(x, "SpaceToDepth", c.int(1)))),
    op!("channel_shuffle native_channel_shuffle", |c| {
        let (x, groups) = (c.x(), c.size("groups"));
        x.replace_axes(1, 1, &[groups, x.size(1) / groups]).swap(1, 2).reshape(x.shape())
    }),
];

const fn reshaping(operator: Operator) -> Operator {
    operator.shares(Sharing::IfStridesAllow).back(regrouped)
}

/// A conversion may join or part complex numbers, so it sees them whole.
const fn converting(operator: Operator) -> Operator {
    Operator { sharing: Sharing::IfUnchanged, ..operator }
}

fn regrouped<'g>(_: &Call<'g>, old: Term<'g>, view: Term<'g>) -> Term<'g> {
    view.reshape(old.shape())
}

fn converted<'g>(c: &Call<'g>) -> Value<'g> {
    c.ignore(&["copy"]);
    let model = if c.has("other") { "other" } else { "self" };
    let dtype = c.dtype_or(c.parts(model).0.dtype());
    let is_complex =
        if c.has("dtype") { types::is_complex(dtype) } else { c.get(model).is_complex() };
    let (real, imaginary) = c.parts(0);
    match types::real_part(dtype) {
        part if is_complex => Value::Complex(real.cast(part), imaginary.cast(part)),
        DType::Bool if c.get(0).is_complex() => (real.truth() | imaginary.truth()).into(),
        _ => real.cast(dtype).into(),
    }
}

pub(super) fn at_least_3d(x: Term) -> Term {
    if x.rank() >= 3 { x } else { x.at_rank(2).append_axes(1) }
}

pub(super) fn broadcast<'g>(terms: &[Term<'g>]) -> Vec<Term<'g>> {
    let widest = terms.iter().copied().reduce(Term::expand_like);
    terms.iter().map(|term| term.expand_like(widest.unwrap_or(*term))).collect()
}

/// Spreads each list along an axis of its own.
pub(super) fn grid<'g>(lines: &[Term<'g>]) -> Vec<Term<'g>> {
    let lines: Vec<_> = lines.iter().map(|line| line.flat()).collect();
    let spread = |(later, line): (usize, &Term<'g>)| {
        line.append_axes(later as i64).expand(line.sheet.list(lines.iter().map(|it| it.size(0))))
    };
    lines.iter().rev().enumerate().map(spread).rev().collect()
}

/// The elements as they lay in memory, if they filled a stretch of it.
fn in_memory_order<'g>(c: &Call<'g>, x: Term<'g>) -> Term<'g> {
    match c.layout.as_ref().and_then(|layout| layout.dense_order()) {
        Some(order) => x.permute(&order).flat(),
        None => c.refuse("it reads memory that its tensor does not fill"),
    }
}

/// The positions that `size`, `stride` and `storage_offset` name, from the tensor's own start.
fn strided_addresses<'g>(c: &Call<'g>) -> Term<'g> {
    let own = c.layout.as_ref().map_or(0, |layout| layout.offset);
    let start = c.size_or("storage_offset", c.sheet.ints(&[own])).scalar() - own;
    let steps = c.sizes("size").into_iter().zip(c.sizes("stride"));
    let last = steps.clone().fold(start, |sum, (size, stride)| sum + (size - 1) * stride);
    let is_beyond = last.at_least(c.x().len()).known() == Some(1);
    if is_beyond || !start.is_non_negative() {
        return c.refuse("it reads memory outside its tensor");
    }
    steps.fold(start, |sum, (size, stride)| sum.append_axes(1) + size.count_up() * stride)
}

fn blocks<'g>(x: Term<'g>, op_type: &str, size: i64) -> Term<'g> {
    x.node(op_type).set("blocksize", size).set("mode", "CRD").one()
}

/// Applies a step for one batch axis to images with any number of them.
fn on_images<'g>(x: Term<'g>, step: impl Fn(Term<'g>) -> Term<'g>) -> Term<'g> {
    match x.rank() {
        4 => step(x),
        ..4 => step(x.unsqueeze(&[0])).squeeze(&[0]),
        rank => step(x.merge(0, -4)).replace_axes(0, 0, &[x.sizes(0..rank - 3)]),
    }
}
