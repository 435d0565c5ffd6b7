//! `Clip(x + 3, 0, 6) / 6`, alone or times `x`.

use onnxsmith_graph::{Graph, NodeId, ValueId};
use onnxsmith_ops::Facts;
use onnxsmith_ops::operators::{Binary, Clip, Unary};

use super::trail::{Found, Trail};

const SIXTH: f32 = 1.0 / 6.0;
const HARD_SIGMOID: Unary = Unary::HardSigmoid { alpha: SIXTH, beta: 0.5 };

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct HardGate {
    pub input: ValueId,
    /// HardSigmoid or HardSwish.
    pub function: Unary,
}

impl HardGate {
    pub(crate) fn ending_at(graph: &Graph, facts: &Facts, last: NodeId) -> Option<Found<HardGate>> {
        Trail::follow(graph, facts, last, |trail, result| {
            let gated = trail.either_way(result, Binary::MUL, |trail, x, gate| {
                let (Unary::HardSigmoid { alpha, beta: 0.5 }, call) = trail.pass(gate)? else {
                    return None;
                };
                call.value(0).filter(|&input| input == x && is_sixth(alpha.into()))
            });
            if let Some(input) = gated {
                return Some(HardGate { input, function: Unary::HardSwish });
            }
            let whole = sixth_of(trail, result)?;
            let swished = trail.either_way(whole, Binary::MUL, |trail, x, gate| {
                shifted_and_clipped(trail, gate).filter(|&input| input == x)
            });
            Some(match swished {
                Some(input) => HardGate { input, function: Unary::HardSwish },
                None => {
                    HardGate { input: shifted_and_clipped(trail, whole)?, function: HARD_SIGMOID }
                }
            })
        })
    }
}

/// Allows for a constant that was printed with six digits.
fn is_sixth(number: f64) -> bool {
    (number * 6.0 - 1.0).abs() < 3e-6
}

fn sixth_of(trail: &mut Trail, result: ValueId) -> Option<ValueId> {
    let multiplied = trail.either_way(result, Binary::MUL, |trail, x, factor| {
        is_sixth(trail.scalar(factor, x)?).then_some(x)
    });
    multiplied.or_else(|| {
        let [x, divisor] = trail.binary(result, Binary::DIV)?;
        (trail.scalar(divisor, x)? == 6.0).then_some(x)
    })
}

fn shifted_and_clipped(trail: &mut Trail, result: ValueId) -> Option<ValueId> {
    let (Clip, call) = trail.pass(result)?;
    let bounds = call.with_facts(
        |value| &trail.facts[value],
        |inputs| inputs.get(1)?.scalar().zip(inputs.get(2)?.scalar()),
    );
    (bounds? == (0.0, 6.0)).then_some(())?;
    trail.either_way(call.value(0)?, Binary::ADD, |trail, x, shift| {
        (trail.scalar(shift, x)? == 3.0).then_some(x)
    })
}
