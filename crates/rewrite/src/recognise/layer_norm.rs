//! `(x - mean) / sqrt(variance + epsilon)` over the last axis, with its scale and bias, and the same
//! without the mean.

use onnxsmith_graph::{Graph, NodeId, ValueId};
use onnxsmith_ops::Facts;
use onnxsmith_ops::operators::{Binary, Reduce, Reduction, Unary};

use super::trail::{Found, Trail};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LayerNorm {
    pub input: ValueId,
    pub epsilon: f32,
    /// Like the bias, a constant of rank 1.
    pub scale: Option<ValueId>,
    pub bias: Option<ValueId>,
}

impl LayerNorm {
    pub fn ending_at(graph: &Graph, facts: &Facts, last: NodeId) -> Option<Found<LayerNorm>> {
        Trail::follow(graph, facts, last, |trail, result| {
            let biased = trail.either_way(result, Binary::ADD, |trail, y, bias| {
                Some(LayerNorm { bias: Some(row(trail, bias, y)?), ..scaled(trail, y)? })
            });
            biased.or_else(|| scaled(trail, result))
        })
    }
}

fn scaled(trail: &mut Trail, result: ValueId) -> Option<LayerNorm> {
    let scaled = trail.either_way(result, Binary::MUL, |trail, y, scale| {
        Some(LayerNorm { scale: Some(row(trail, scale, y)?), ..normalised(trail, y)? })
    });
    scaled.or_else(|| normalised(trail, result))
}

/// The parameter, if it is a constant list that does not stretch, nor visibly stretch `y`.
fn row(trail: &Trail, parameter: ValueId, y: ValueId) -> Option<ValueId> {
    let &[len @ (2..)] = trail.facts[parameter].tensor()?.shape() else { return None };
    let own_len = trail.facts[y].dims().ok().and_then(|dims| dims.last()?.size());
    own_len.is_none_or(|own_len| own_len == len).then_some(parameter)
}

fn normalised(trail: &mut Trail, result: ValueId) -> Option<LayerNorm> {
    let RmsNorm { input: centred, epsilon } = RmsNorm::giving(trail, result)?;
    let [input, mean] = trail.binary(centred, Binary::SUB)?;
    (averaged(trail, mean)? == input).then_some(LayerNorm {
        input,
        epsilon,
        scale: None,
        bias: None,
    })
}

/// `x / sqrt(mean(x * x) + epsilon)`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct RmsNorm {
    pub input: ValueId,
    pub epsilon: f32,
}

impl RmsNorm {
    pub(crate) fn ending_at(graph: &Graph, facts: &Facts, last: NodeId) -> Option<Found<RmsNorm>> {
        Trail::follow(graph, facts, last, Self::giving)
    }

    fn giving(trail: &mut Trail, result: ValueId) -> Option<RmsNorm> {
        let multiplied = trail.either_way(result, Binary::MUL, |trail, input, inverse| {
            let root =
                trail.attempt(|trail| trail.unary(inverse, Unary::Reciprocal)).or_else(|| {
                    let [one, root] = trail.binary(inverse, Binary::DIV)?;
                    (trail.scalar(one, input)? == 1.0).then_some(root)
                })?;
            Self::dividing(trail, [input, root])
        });
        multiplied.or_else(|| {
            let operands = trail.binary(result, Binary::DIV)?;
            Self::dividing(trail, operands)
        })
    }

    fn dividing(trail: &mut Trail, [input, root]: [ValueId; 2]) -> Option<RmsNorm> {
        let padded = trail.unary(root, Unary::Sqrt)?;
        trail.either_way(padded, Binary::ADD, |trail, mean_square, epsilon| {
            let epsilon = trail.scalar(epsilon, input)? as f32;
            let squares = averaged(trail, mean_square)?;
            let (operator, call) = trail.pass::<Binary>(squares)?;
            let is_square = match operator {
                Binary::MUL => call.value(1)? == input,
                Binary::POW => trail.scalar(call.value(1)?, input)? == 2.0,
                _ => false,
            };
            (is_square && call.value(0)? == input).then_some(RmsNorm { input, epsilon })
        })
    }
}

/// What the value is the mean of, along the last axis alone.
fn averaged(trail: &mut Trail, mean: ValueId) -> Option<ValueId> {
    let (reduce, call) = trail.pass::<Reduce>(mean)?;
    let is_last = call.with_facts(
        |value| &trail.facts[value],
        |inputs| match inputs.get(1)?.ints().ok()?[..] {
            [axis] => Some(axis == -1 || inputs[0].rank().ok()? as i64 - 1 == axis),
            _ => None,
        },
    )?;
    call.value(0).filter(|_| is_last && reduce.keep_axes && reduce.reduction == Reduction::Mean)
}
