use onnxsmith_ops::operators::{Expand, PRelu};

use crate::elementwise::is_elementwise;
use crate::simplify::rules::prelude::*;

pub(super) static RULE: Simplification = Simplification {
    name: "needless-expand",
    manual: "\
An element-wise operator reads a value before its Expand, or a number in place of a tensor that is
filled with it, where its other operands give the result the same shape.",
    fuses: false,
    find,
};

fn find(spot: &Spot) -> Option<Step> {
    let inputs = &spot.node.inputs;
    (is_elementwise(spot.call)
        && spot.call.get::<PRelu>().is_none()
        && (2..=3).contains(&inputs.len()))
    .then_some(())?;
    let shape = spot.result().shape.as_deref()?;
    (0..inputs.len()).find_map(|index| {
        let given = spot.call.value(index).filter(|&given| spot.producer(given).is_some())?;
        let unexpanded = spot
            .producer(given)
            .filter(|node| node.is("Expand"))
            .and_then(|_| spot.made_by::<Expand>(given)?.1.value(0));
        let number = spot.uniform(given).filter(|_| spot.facts[given].tensor().is_none());
        (unexpanded.is_some() || number.is_some()).then_some(())?;
        spot.rewrite(Gain::NoLoss, |b| {
            let mut operands = b.operands(spot.call);
            operands.0[index] = number.map(|number| b.constant(number)).or(unexpanded);
            let outputs = b.search(&*spot.call.operator, &operands)?.0;
            ensure!(
                b.fact(outputs[0]).dims()? == shape,
                Undecided,
                "the operand gives the result its shape"
            );
            Ok(outputs)
        })
    })
}
