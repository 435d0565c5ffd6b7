//! Padding.

use super::prelude::*;

pub(super) const OPERATORS: &[Operator] = &[
    op!("pad", |c| padded(c.x(), &c.sizes("pad"), c.text("mode"), c.maybe_like("value", c.x()))),
    op!("constant_pad_nd", |c| padded(
        c.x(),
        &c.sizes("pad"),
        "constant",
        Some(c.like("value", c.x()))
    )),
    op!("reflection_pad1d reflection_pad2d reflection_pad3d", |c| padded(
        c.x(),
        &c.sizes(1),
        "reflect",
        None
    )),
    op!("replication_pad1d replication_pad2d replication_pad3d", |c| padded(
        c.x(),
        &c.sizes(1),
        "replicate",
        None
    )),
    op!("_pad_circular", |c| padded(c.x(), &c.sizes(1), "circular", None)),
];

/// The amounts come in pairs, from the last axis back. A negative one crops.
pub(super) fn padded<'g>(
    x: Term<'g>,
    amounts: &[Term<'g>],
    mode: &str,
    filler: Option<Term<'g>>,
) -> Term<'g> {
    let pairs: Vec<_> =
        (1..).zip(amounts.chunks_exact(2)).map(|(back, it)| (-back, it[0], it[1])).collect();
    let grown = |amount: Term<'g>| if amount.is_non_negative() { amount } else { amount.max(0) };
    let growth: Vec<_> =
        pairs.iter().map(|&(axis, before, after)| (axis, grown(before), grown(after))).collect();
    let cropped = |x: Term<'g>| {
        let crops = pairs.iter().filter(|it| !it.1.is_non_negative() || !it.2.is_non_negative());
        crops.fold(x, |x, &(axis, before, after)| {
            x.slice(axis, grown(-before), x.size(axis) - grown(-after))
        })
    };
    match mode {
        "constant" => cropped(x.pad_axes(&growth, "constant", filler)),
        "reflect" => cropped(x.pad_axes(&growth, "reflect", None)),
        "replicate" => cropped(x.pad_axes(&growth, "edge", None)),
        "circular" => cropped(x).pad_axes(&growth, "wrap", None),
        other => x.refuse(format!("there is no padding mode {other:?}")),
    }
}
