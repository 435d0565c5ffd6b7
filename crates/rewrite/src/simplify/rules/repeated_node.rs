use crate::simplify::rules::prelude::*;

pub(super) static RULE: Simplification = Simplification {
    name: "repeated-node",
    manual: "\
Of two nodes with the same operator, operands and attributes, the later one goes. Random operators,
QuantizeLinear and DequantizeLinear stay.",
    fuses: false,
    find,
};

fn find(spot: &Spot) -> Option<Step> {
    // Folding is what random operators, and those with subgraphs, are kept from too.
    spot.call.operator.may_fold().then_some(())?;
    let twin = &spot.graph[spot.seen.twin(spot.graph, spot.facts, spot.id)?];
    let outputs: Vec<_> = twin.outputs.iter().map_while(|&output| output).collect();
    spot.rewrite(Gain::NoLoss, |_| Ok(outputs))
}
