use onnxsmith_ops::operators::Concat;

use crate::simplify::rules::prelude::*;

pub(super) static RULE: Simplification = Simplification {
    name: "concat-chain",
    manual: "\
A Concat takes in the operands of one that only it reads and that joins along the same axis, and
drops its empty operands.",
    fuses: false,
    find,
};

/// Taking in a long list again and again would take quadratic time.
const MOST_TAKEN: usize = 64;

fn find(spot: &Spot) -> Option<Step> {
    let &concat = spot.call.get::<Concat>()?;
    let axis = spot.result().axis(concat.axis).ok()?;
    let (mut parts, mut is_changed) = (Vec::new(), false);
    for &part in spot.node.inputs.iter().flatten() {
        let inner = spot
            .graph
            .sole_consumer(part)
            .and_then(|_| spot.producer(part))
            .filter(|node| node.is("Concat"));
        let is_along = |_: &_| {
            spot.made_by::<Concat>(part)
                .is_some_and(|(inner, _)| spot.result().axis(inner.axis) == Ok(axis))
        };
        match inner.filter(|node| node.inputs.len() <= MOST_TAKEN).filter(is_along) {
            Some(inner) => parts.extend(inner.inputs.iter().flatten()),
            None if spot.dims(part)?[axis] == Dim::ZERO => {}
            None => {
                parts.push(part);
                continue;
            }
        }
        is_changed = true;
    }
    (is_changed && !parts.is_empty()).then_some(())?;
    spot.rewrite(Gain::NoLoss, |b| b.add_all(concat, parts.into_iter().collect::<Operands<_>>()))
}
