use onnxsmith_graph::Node;
use onnxsmith_ops::operators::{Reshape, Squeeze, Transpose, Unsqueeze};

use crate::simplify::rules::prelude::*;

pub(super) static RULE: Simplification = Simplification {
    name: "reshape-chain",
    manual: "\
A run of Reshape, Flatten, Squeeze, Unsqueeze and transposes of axes of size 1 becomes one node, or
none. A Reshape that only merges axes for a Transpose, to be undone after it, goes too.",
    fuses: false,
    find,
};

/// A target that gives `to` for every size of the dynamic axes.
pub(super) fn constant_target(from: &[Dim], to: &[Dim]) -> Option<Vec<i64>> {
    let size = |(axis, size): (usize, &Dim)| match size.number() {
        Some(number @ 1..) => Some(number),
        _ if from.get(axis) == Some(size) => Some(0),
        Some(_) => None,
        None => Some(-1),
    };
    let target: Vec<i64> = to.iter().enumerate().map(size).collect::<Option<_>>()?;
    // A size like `n - 1`, or one that depends on data, may well be 0, and then leaves -1 open.
    let may_be_empty = |(&given, size): (&i64, &Dim)| given == 0 && !size.is_positive();
    match target.iter().filter(|&&size| size == -1).count() {
        0 => Some(target),
        1 if !target.iter().zip(to).any(may_be_empty) => Some(target),
        _ => None,
    }
}

/// The positions of the axes of size 1 that `long` has beyond those of `short`.
fn added_axes(short: &[Dim], long: &[Dim]) -> Option<Vec<i64>> {
    let (mut rest, mut added) = (short.iter().peekable(), Vec::new());
    for (axis, size) in (0..).zip(long) {
        if rest.next_if_eq(&size).is_none() {
            added.push((*size == Dim::ONE).then_some(axis)?);
        }
    }
    rest.peek().is_none().then_some(added)
}

/// The value in another shape, by at most one node with constant operands.
pub(super) fn reshaped(b: &mut Builder, x: ValueId, to: &[Dim]) -> Result<ValueId> {
    let from = b.fact(x).dims()?.to_vec();
    if from == to {
        Ok(x)
    } else if let Some(axes) = added_axes(&from, to) {
        let axes = b.ints(&axes);
        b.add(Unsqueeze, [x, axes])
    } else if let Some(axes) = added_axes(to, &from) {
        let axes = b.ints(&axes);
        b.add(Squeeze, [x, axes])
    } else {
        let target = constant_target(&from, to)
            .ok_or_else(|| fault!(Undecided, "no constant says this shape"))?;
        let target = b.ints(&target);
        b.add(Reshape::default(), [x, target])
    }
}

fn order_of(spot: &Spot, node: &Node) -> Option<Vec<usize>> {
    let rank = spot.dims(node.input(0).filter(|_| node.is("Transpose"))?)?.len();
    Call::read(node).ok()?.get::<Transpose>()?.order_for(rank).ok()
}

/// The input of a node that keeps the order of its elements.
fn source(spot: &Spot, node: &Node) -> Option<ValueId> {
    let x = node.input(0)?;
    let moves_only_ones = |order: Vec<usize>| {
        spot.dims(x).is_some_and(|dims| {
            order.into_iter().filter(|&axis| dims[axis] != Dim::ONE).is_sorted()
        })
    };
    let keeps_order = node.is_any(&["Reshape", "Flatten", "Squeeze", "Unsqueeze"]);
    (keeps_order || order_of(spot, node).is_some_and(moves_only_ones)).then_some(x)
}

/// The node's own result from a value with the same elements in the same order.
fn finished(spot: &Spot, b: &mut Builder, x: ValueId) -> Result<Vec<ValueId>> {
    let by_constant = spot.result().dims().and_then(|to| reshaped(b, x, to));
    let Err(fault) = by_constant else { return by_constant.map(|y| vec![y]) };
    let (&reshape, target) =
        spot.call.get::<Reshape>().zip(spot.call.value(1)).ok_or(fault.clone())?;
    // A 0 would copy from another input now.
    let is_no_copy = |size: &Dim| size.is_named() && Reshape::is_nonzero(size, b.fact(x));
    let stands_alone = reshape.literal_zero || spot.facts[target].sizes()?.iter().all(is_no_copy);
    if stands_alone { b.add_all(reshape, [x, target]) } else { Err(fault) }
}

fn find(spot: &Spot) -> Option<Step> {
    let before = spot.producer(source(spot, spot.node)?)?;
    match source(spot, before) {
        Some(x) => spot.rewrite(Gain::NoLoss, |b| finished(spot, b, x)),
        None => around_transpose(spot, before),
    }
}

fn around_transpose(spot: &Spot, transpose: &Node) -> Option<Step> {
    let (order, merged) = (order_of(spot, transpose)?, transpose.input(0)?);
    let x = source(spot, spot.producer(merged)?)?;
    let groups = merged_axes(spot.dims(x)?, spot.dims(merged)?)?;
    let order =
        order.into_iter().flat_map(|axis| groups[axis].clone()).map(|axis| axis as i64).collect();
    spot.rewrite(Gain::Some, |b| {
        let turned = b.add(Transpose { order: Some(order) }, [x])?;
        finished(spot, b, turned)
    })
}

/// For each axis of `merged`, the run of axes of `dims` that it is the product of.
fn merged_axes(dims: &[Dim], merged: &[Dim]) -> Option<Vec<std::ops::Range<usize>>> {
    let mut start = 0;
    let group = |size: &Dim| {
        let end = (start..=dims.len()).find(|&end| Dim::product(&dims[start..end]) == *size)?;
        Some(std::mem::replace(&mut start, end)..end)
    };
    merged.iter().map(group).collect::<Option<_>>().filter(|_| start == dims.len())
}
