//! Tensors put together, repeated, flipped and rolled.

use super::prelude::*;
use super::views::{at_least_3d, grid};

pub(super) const OPERATORS: &[Operator] = &[
    op!("cat concat concatenate", |c| concatenated(c.promoted_list(0), c.int("dim"))).linear(),
    op!("stack", |c| c.sheet.stack(&c.promoted_list(0), c.int("dim"))).linear(),
    op!("vstack row_stack", |c| stacked(c, 0, |x| x.at_rank(2))),
    op!("hstack", |c| stacked(c, i64::from(c.tensors(0)[0].rank() > 1), |x| x.at_rank(1))),
    op!("dstack", |c| stacked(c, 2, at_least_3d)),
    op!("column_stack", |c| stacked(c, 1, |x| if x.rank() < 2 {
        x.flat().append_axes(1)
    } else {
        x
    })),
    op!("block_diag", |c| {
        let blocks = c.promoted_list(0).into_iter().map(|block| block.at_rank(2));
        let beside = |a: Term<'g>, b: Term<'g>| {
            let rows = [a.pad(1, 0, b.size(1), 0.0), b.pad(1, a.size(1), 0, 0.0)];
            c.sheet.concat(&rows, 0)
        };
        blocks.reduce(beside).map_or(Value::Other, Value::from)
    }),
    op!("cartesian_prod", |c| match &c.tensors(0)[..] {
        [only] => *only,
        lines => c.sheet.stack(&grid(lines).into_iter().map(Term::flat).collect::<Vec<_>>(), 1),
    }),
    op!("repeat tile", |c| {
        let mut times = c.sizes(1);
        let x = c.x().at_rank(times.len() as i64);
        times.splice(..0, (times.len() as i64..x.rank()).map(|_| x.ints(&[1])));
        if x.rank() == 0 { x } else { x.with("Tile", c.sheet.list(times)) }
    })
    .linear(),
    op!("repeat_interleave.Tensor", |c| sources(c, c.x()).cast_like(c.x())),
    op!("repeat_interleave", |c| {
        let (x, axis) =
            if c.has("dim") { (c.x(), c.x().axis(c.int("dim"))) } else { (c.x().flat(), 0) };
        c.ignore(&["output_size"]);
        match c.get("repeats") {
            Value::Tensor(times) => x.gather(axis, sources(c, times.flat().expand(x.size(axis)))),
            _ => {
                let shape = c.sheet.list([
                    c.size("repeats"),
                    x.ints(&vec![1; (x.rank() - 1 - axis).max(0) as usize]),
                ]);
                x.unsqueeze(&[axis + 1]).expand(shape).merge(axis, axis + 1)
            }
        }
    }),
    op!("flip", |c| c.ints("dims").into_iter().fold(c.x(), Term::flip)).scalars().linear(),
    op!("fliplr", |c| c.x().flip(1)),
    op!("flipud", |c| c.x().flip(0)),
    op!("rot90", |c| {
        let (x, axes) = (c.x(), c.per_axis("dims", 2, 0));
        match c.int("k").rem_euclid(4) {
            1 => x.flip(axes[1]).swap(axes[0], axes[1]),
            2 => x.flip(axes[0]).flip(axes[1]),
            3 => x.flip(axes[0]).swap(axes[0], axes[1]),
            _ => x,
        }
    }),
    op!("roll", |c| {
        let (x, shifts, axes) = (c.x(), c.sizes("shifts"), c.ints("dims"));
        match axes.is_empty() {
            true => {
                shifts.into_iter().fold(x.flat(), |x, shift| rolled(x, 0, shift)).reshape(x.shape())
            }
            false => {
                axes.into_iter().zip(shifts).fold(x, |x, (axis, shift)| rolled(x, axis, shift))
            }
        }
    })
    .linear(),
];

/// An empty list goes with tensors of any rank.
fn concatenated(mut parts: Vec<Term>, axis: i64) -> Term {
    let first = parts[0];
    parts.retain(|part| part.rank() != 1 || !part.is_empty());
    if parts.is_empty() { first } else { first.sheet.concat(&parts, axis) }
}

fn stacked<'g>(c: &Call<'g>, axis: i64, lift: fn(Term<'g>) -> Term<'g>) -> Term<'g> {
    concatenated(c.promoted_list(0).into_iter().map(lift).collect(), axis)
}

pub(super) fn rolled<'g>(x: Term<'g>, axis: i64, shift: Term<'g>) -> Term<'g> {
    if x.is_empty() {
        return x;
    }
    let cut = (-shift).modulo(x.size(axis));
    x.sheet.concat(&[x.slice(axis, cut, i64::MAX), x.slice(axis, 0, cut)], axis)
}

/// Each position, as often as `times` says.
fn sources<'g>(c: &Call<'g>, times: Term<'g>) -> Term<'g> {
    let (times, ends) = (times.long(), times.long().cumsum(0));
    let places = c.size_or("output_size", times.total()).count_up();
    ends.at_most(places.append_axes(1)).long().sum(&[1], false)
}
