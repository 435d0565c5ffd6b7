//! `softmax(queries * keys * scale + mask) * values`, and the softmax in it.

use onnxsmith_graph::{Graph, NodeId, ValueId};
use onnxsmith_ops::Facts;
use onnxsmith_ops::operators::{Binary, MatMul, Softmax, Unary, Where};

use super::trail::{Found, Trail};

/// A softmax over the last axis.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RowSoftmax {
    pub input: ValueId,
    /// `Where(IsNaN(p), 0, p)` follows, as PyTorch writes it for rows that are wholly masked.
    pub zeroes_nan: bool,
}

impl RowSoftmax {
    pub fn ending_at(graph: &Graph, facts: &Facts, last: NodeId) -> Option<Found<RowSoftmax>> {
        Trail::follow(graph, facts, last, Self::giving)
    }

    fn giving(trail: &mut Trail, result: ValueId) -> Option<RowSoftmax> {
        let guarded = trail.attempt(|trail| {
            let (Where, call) = trail.pass(result)?;
            let tested = trail.unary(call.value(0)?, Unary::IsNaN)?;
            let is_zero = trail.scalar(call.value(1)?, tested)?.to_bits() == 0;
            call.value(2).filter(|&kept| is_zero && kept == tested)
        });
        let (Softmax { axis, .. }, call) = trail.pass(guarded.unwrap_or(result))?;
        let input = call.value(0)?;
        (axis == -1 || trail.facts[input].rank().ok()? as i64 - 1 == axis)
            .then_some(RowSoftmax { input, zeroes_nan: guarded.is_some() })
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Attention {
    pub queries: ValueId,
    /// Already transposed: a column for each key.
    pub keys: ValueId,
    pub values: ValueId,
    pub scale: f32,
    pub mask: Option<ValueId>,
    /// As for [`RowSoftmax`].
    pub zeroes_nan: bool,
}

impl Attention {
    pub fn ending_at(graph: &Graph, facts: &Facts, last: NodeId) -> Option<Found<Attention>> {
        Trail::follow(graph, facts, last, |trail, result| {
            let [weights, values] = factors(trail, result)?;
            let RowSoftmax { input, zeroes_nan } = RowSoftmax::giving(trail, weights)?;
            let with_mask = |trail: &mut Trail, scores, mask| {
                let ([queries, keys], scale) = scaled_product(trail, scores)?;
                Some(Attention { queries, keys, values, scale, mask, zeroes_nan })
            };
            trail
                .either_way(input, Binary::ADD, |trail, a, b| with_mask(trail, a, Some(b)))
                .or_else(|| with_mask(trail, input, None))
        })
        .filter(|Found { operator, nodes }| {
            let is_inner = |value| graph.producer(value).is_some_and(|node| nodes.contains(&node));
            !operator.mask.into_iter().chain([operator.values]).any(is_inner)
        })
    }
}

fn factors(trail: &mut Trail, product: ValueId) -> Option<[ValueId; 2]> {
    let (MatMul, call) = trail.pass(product)?;
    Some([call.value(0)?, call.value(1)?])
}

fn scaled_product(trail: &mut Trail, scores: ValueId) -> Option<([ValueId; 2], f32)> {
    let multiplied = trail.either_way(scores, Binary::MUL, |trail, product, factor| {
        Some((product, trail.scalar(factor, product)?))
    });
    let divided = |trail: &mut Trail| {
        let [product, divisor] = trail.binary(scores, Binary::DIV)?;
        Some((product, trail.scalar(divisor, product)?.recip()))
    };
    let (product, scale) = multiplied.or_else(|| trail.attempt(divided)).unwrap_or((scores, 1.0));
    Some((factors(trail, product)?, Some(scale as f32).filter(|scale| scale.is_normal())?))
}
