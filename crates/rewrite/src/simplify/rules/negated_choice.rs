use onnxsmith_ops::operators::Where;

use crate::simplify::rules::prelude::*;

pub(super) static RULE: Simplification = Simplification {
    name: "negated-choice",
    manual: "\
`Where(Not(c), a, b)` becomes `Where(c, b, a)`.",
    fuses: false,
    find,
};

fn find(spot: &Spot) -> Option<Step> {
    spot.call.get::<Where>()?;
    let condition = spot.producer(spot.call.value(0)?).filter(|node| node.is("Not"))?.input(0)?;
    let operands = [condition, spot.call.value(2)?, spot.call.value(1)?];
    spot.rewrite(Gain::Some, |b| b.add_all(Where, operands))
}
