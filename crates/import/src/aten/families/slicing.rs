//! Slices and splits, and writes into them.

use super::prelude::*;

pub(super) const OPERATORS: &[Operator] = &[
    op!("slice", |c| {
        let (start, end, step) = bounds(c);
        c.x().slice_by(c.int("dim"), start, end, step)
    })
    .view()
    .back(|c, old, view| with_slice(old, c.int("dim"), bounds(c), view)),
    op!("slice_scatter", |c| with_slice(c.x(), c.int("dim"), bounds(c), c.like("src", c.x())))
        .linear(),
    op!("select", |c| c.x().gather(c.int("dim"), c.size("index").scalar())).view().back(with_item),
    op!("select_scatter", |c| with_item(c, c.x(), c.like("src", c.x()))).linear(),
    op!("narrow", |c| {
        let (x, axis) = (c.x(), c.int("dim"));
        let start = from_front(c.size("start"), x.size(axis));
        x.slice(axis, start, start + c.size("length"))
    })
    .view(),
    op!("split unsafe_split", |c| match c.get(1) {
        Value::List(_) => by_sizes(c.x(), c.int("dim"), c.sizes(1)),
        _ => by_length(c, c.size(1)),
    })
    .view(),
    op!("split_with_sizes unsafe_split_with_sizes", |c| by_sizes(c.x(), c.int("dim"), c.sizes(1)))
        .view(),
    op!("chunk unsafe_chunk", |c| {
        let (size, count) = (c.x().size(c.int("dim")), c.count("chunks"));
        match size.known() {
            Some(0) => vec![c.x(); count as usize],
            _ => by_length(c, (size + count - 1) / count),
        }
    })
    .view(),
    op!("tensor_split", |c| sections(c, c.int("dim"))).view(),
    op!("hsplit", |c| sections(c, i64::from(c.x().rank() > 1))).view(),
    op!("vsplit", |c| sections(c, 0)).view(),
    op!("dsplit", |c| sections(c, 2)).view(),
    op!("unbind", |c| {
        let axis = c.int("dim");
        (0..c.limited(c.x().fixed(axis))).map(|index| c.x().at(axis, index)).collect::<Vec<_>>()
    })
    .view(),
    op!("unfold", |c| {
        let (x, axis, size, step) = (c.x().at_rank(1), c.int(1), c.size("size"), c.size("step"));
        let starts = ((x.size(axis) - size) / step + 1).count_up() * step;
        let windows =
            x.gather(axis, starts.append_axes(1) + size.count_up()).move_axis(x.axis(axis) + 1, -1);
        if c.x().rank() == 0 { windows.squeeze(&[0]) } else { windows }
    })
    .view(),
];

type Bounds<'g> = (Term<'g>, Term<'g>, Term<'g>);

fn bounds<'g>(c: &Call<'g>) -> Bounds<'g> {
    let [start, end] = [0, i64::MAX].map(|open| c.sheet.ints(&[open]));
    (c.size_or("start", start), c.size_or("end", end), c.size("step"))
}

pub(super) fn from_front<'g>(index: Term<'g>, size: Term<'g>) -> Term<'g> {
    match index.known() {
        Some(..0) => index + size.scalar(),
        _ if index.is_non_negative() => index,
        _ => index.unless(index.less(0), index + size.scalar()),
    }
}

/// Fixed bounds give a concatenation, which every accelerator takes. Others give the scatter that
/// the rule for slices bounded by data knows.
fn with_slice<'g>(
    x: Term<'g>,
    axis: i64,
    (start, end, step): Bounds<'g>,
    part: Term<'g>,
) -> Term<'g> {
    if part.dims() == x.dims() {
        return part;
    }
    if part.is_empty() {
        return x;
    }
    if let (Some(first), Some(last), Some(1)) = (start.known(), end.known(), step.known())
        && (x.dim(axis).number().is_some()
            || first >= 0 && last >= first
            || first < last && last < 0)
    {
        let parts = [x.slice(axis, 0, start), part, x.slice(axis, end, i64::MAX)];
        let is_there = |(at, it): &(usize, Term)| !it.is_empty() && (*at != 2 || last != i64::MAX);
        let parts: Vec<_> = parts.into_iter().enumerate().filter(is_there).map(|it| it.1).collect();
        return x.sheet.concat(&parts, axis);
    }
    let places = x.size(axis).count_up().slice_by(0, start, end, step).append_axes(1);
    x.swap(0, axis).scatter_rows((places, part.swap(0, axis)), "none").swap(0, axis)
}

fn with_item<'g>(c: &Call<'g>, x: Term<'g>, item: Term<'g>) -> Term<'g> {
    let (axis, index) = (x.axis(c.int("dim")), c.size("index"));
    let item = item.unsqueeze(&[axis]);
    if index.known().is_some() && x.dim(axis).number().is_some() {
        let start = from_front(index, x.size(axis));
        return with_slice(x, axis, (start, start + 1, x.ints(&[1])), item);
    }
    x.scatter(axis, (index.scalar().expand_like(item), item), "none")
}

fn by_sizes<'g>(x: Term<'g>, axis: i64, sizes: Vec<Term<'g>>) -> Vec<Term<'g>> {
    match sizes.len() {
        0 => Vec::new(),
        1 => vec![x],
        count => x.node("Split").input(x.sheet.list(sizes)).set("axis", x.axis(axis)).many(count),
    }
}

/// Parts of one length, and a last one with what is left.
fn by_length<'g>(c: &Call<'g>, length: Term<'g>) -> Vec<Term<'g>> {
    let (x, axis) = (c.x(), c.int("dim"));
    let fixed = x.size(axis).known().zip(length.known());
    let counted = fixed
        .map(|(size, length)| (size.unsigned_abs().div_ceil(length.max(1) as u64) as i64).max(1));
    let Some(count) = c.results.map(|count| count as i64).or(counted) else {
        return vec![c.refuse("the number of its parts is not known")];
    };
    let mut sizes = vec![length; (c.limited(count) - 1).max(0) as usize];
    sizes.push(x.size(axis) - length * (count - 1));
    by_sizes(x, axis, sizes)
}

/// So many nearly equal parts, or the parts between the given positions.
fn sections<'g>(c: &Call<'g>, axis: i64) -> Vec<Term<'g>> {
    let (x, size) = (c.x(), c.x().size(axis));
    let cuts = match c.get(1) {
        Value::List(_) => c.sizes(1),
        Value::Tensor(list) if list.rank() == 1 => {
            (0..c.limited(list.fixed(0))).map(|at| list.at(0, at)).collect()
        }
        _ => {
            let count = c.count(1);
            (1..count).map(|part| size / count * part + size.modulo(count).min(part)).collect()
        }
    };
    let edges = [&[x.ints(&[0])], &cuts[..], &[x.ints(&[i64::MAX])]].concat();
    edges.windows(2).map(|pair| x.slice(axis, pair[0], pair[1])).collect()
}
