use std::ops::Range;

use onnxsmith_ops::operators::{Slice, Split};

use crate::simplify::rules::prelude::*;

pub(super) static RULE: Simplification = Simplification {
    name: "parallel-slices",
    manual: "Slices that divide one axis of a tensor among them become a Split.",
    fuses: true,
    find,
};

fn find(spot: &Spot) -> Option<Step> {
    let (axis, own) = part(spot, spot.id)?;
    let x = spot.call.value(0)?;
    let size = spot.dims(x)?[axis].number()?;
    let others: Vec<_> = (spot.siblings(x)?.filter(|&node| spot.is_ahead(node)))
        .filter_map(|node| Some((node, part(spot, node).filter(|it| it.0 == axis)?.1)))
        .filter(|(_, range)| range.end <= own.start || own.end <= range.start)
        .chain([(spot.id, own.clone())])
        .collect();
    let (mut parts, mut sizes, mut start) = (Vec::new(), Vec::new(), 0);
    while start < size {
        let (node, range) = others.iter().find(|(_, range)| range.start == start)?;
        parts.push(*node);
        sizes.push(range.end - start);
        start = range.end;
    }
    let place = parts.iter().position(|&node| node == spot.id)?;
    parts.remove(place);
    spot.rewrite_with(&parts, Gain::Some, |b| {
        let list = b.ints(&sizes);
        let mut outputs = b.add_all(Split::new(axis as i64, sizes.len()), [x, list])?;
        outputs[..=place].rotate_right(1);
        Ok(outputs)
    })
}

/// The axis and the elements that a Slice takes, if it takes a fixed run of one axis.
fn part(spot: &Spot, id: NodeId) -> Option<(usize, Range<i64>)> {
    let call = Call::read(Some(&spot.graph[id]).filter(|node| node.is("Slice"))?).ok()?;
    call.get::<Slice>()?;
    let entry = |index, default| match spot.operand(&call, index) {
        Some(list) => <[i64; 1]>::try_from(list.ints().ok()?).ok().map(|[entry]| entry),
        None => Some(default),
    };
    let x = &spot.facts[call.value(0)?];
    let axis = x.axis(entry(3, 0)?).ok()?;
    let size = x.dims().ok()?[axis].number()?;
    let bound = |at: i64| if at < 0 { at + size } else { at }.clamp(0, size);
    let range = bound(entry(1, 0)?)..bound(entry(2, 0)?);
    (entry(4, 1)? == 1 && !range.is_empty()).then_some((axis, range))
}
