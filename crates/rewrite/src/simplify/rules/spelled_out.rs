use onnxsmith_ops::Operator;
use onnxsmith_ops::operators::{
    Attention, Binary, LayerNormalization, RmsNormalization, Transpose, Unary,
};

use crate::recognise;
use crate::simplify::rules::prelude::*;

pub(super) static NORMALISATION: Simplification = Simplification {
    name: "spelled-out-normalisation",
    manual: "\
A normalisation over the last axis becomes LayerNormalization from opset 17, or RMSNormalization from 23.",
    fuses: true,
    find: |spot| is_single_or_half(spot).then(|| layer_norm(spot).or_else(|| rms_norm(spot)))?,
};

pub(super) static ACTIVATION: Simplification = Simplification {
    name: "spelled-out-activation",
    manual: "\
GELU, by erf or by tanh, becomes Gelu from opset 20. `Clip(x + 3, 0, 6) / 6` becomes HardSigmoid, and
its product with `x` becomes HardSwish from opset 14.",
    fuses: true,
    find: |spot| is_single_or_half(spot).then(|| gelu(spot).or_else(|| hard_gate(spot)))?,
};

pub(super) static ATTENTION: Simplification = Simplification {
    name: "spelled-out-attention",
    manual: "\
Two products around a Softmax become Attention from opset 23. A mask must be known to hold only
ordinary numbers, or minus infinity with the guard by which PyTorch gives 0 for a wholly masked row.
A NaN among the queries or keys then gives NaN, as in PyTorch itself, where that guard gave 0.",
    fuses: true,
    find: |spot| (is_single_or_half(spot) && spot.node.is("MatMul")).then(|| attention(spot))?,
};

/// Runtimes lack these operators for other types.
fn is_single_or_half(spot: &Spot) -> bool {
    matches!(spot.result().dtype, Some(DType::F32 | DType::F16))
}

/// Adds an operator if it is one node, since another way to spell it out would gain nothing.
fn whole(
    b: &mut Builder,
    operator: impl Operator,
    operands: Operands<ValueId>,
) -> Result<Vec<ValueId>> {
    let (outputs, expansion) = b.search(&operator, &operands)?;
    ensure!(expansion.is_none(), Unsupported, "the goal lacks the operator");
    Ok(outputs)
}

/// A scale that changes nothing. A later step folds the real one into it.
fn ones(b: &mut Builder, x: ValueId) -> Result<ValueId> {
    const LONGEST_ROW: usize = 1 << 16;
    let len =
        b.fact(x).dims()?.last().and_then(Dim::size).filter(|len| (2..=LONGEST_ROW).contains(len));
    let len = len.ok_or_else(|| fault!(Undecided, "it needs the length of a row"))?;
    let ones = Tensor::vector(vec![1f32; len]).cast(b.fact(x).known_dtype()?)?;
    Ok(b.constant(ones))
}

fn layer_norm(spot: &Spot) -> Option<Step> {
    let found = recognise::LayerNorm::ending_at(spot.graph, spot.facts, spot.id)?.operator;
    // A dynamic row may have one element, which the scale would stretch.
    spot.dims(found.input)?.last()?.size()?;
    let norm =
        LayerNormalization { axis: -1, epsilon: found.epsilon, stash: DType::F32, outputs: 1 };
    spot.rewrite(Gain::Some, |b| {
        let scale = found.scale.map_or_else(|| ones(b, found.input), Ok)?;
        whole(b, norm, Operands::from([found.input, scale]).with(2, found.bias))
    })
}

fn rms_norm(spot: &Spot) -> Option<Step> {
    let found = recognise::RmsNorm::ending_at(spot.graph, spot.facts, spot.id)?.operator;
    let norm = RmsNormalization { axis: -1, epsilon: found.epsilon, stash: DType::F32, outputs: 1 };
    spot.rewrite(Gain::Some, |b| {
        let scale = ones(b, found.input)?;
        whole(b, norm, [found.input, scale].into())
    })
}

fn gelu(spot: &Spot) -> Option<Step> {
    let found = recognise::Gelu::ending_at(spot.graph, spot.facts, spot.id)?.operator;
    spot.rewrite(Gain::Some, |b| whole(b, Unary::Gelu { tanh: found.tanh }, [found.input].into()))
}

fn hard_gate(spot: &Spot) -> Option<Step> {
    let found = recognise::HardGate::ending_at(spot.graph, spot.facts, spot.id)?.operator;
    spot.rewrite(Gain::Some, |b| b.add_all(found.function, [found.input]))
}

/// A tensor without the positive number by which it was multiplied, and that number.
fn unscaled(spot: &Spot, value: ValueId) -> (ValueId, f32) {
    let split = || {
        spot.graph.sole_consumer(value)?;
        let (_, call) = spot.made_by::<Binary>(value).filter(|(it, _)| *it == Binary::MUL)?;
        let (a, b) = (call.value(0)?, call.value(1)?);
        [(a, b), (b, a)].into_iter().find_map(|(x, factor)| {
            let factor = spot.facts[factor].scalar().filter(|&factor| factor > 0.0)?;
            (spot.dims(x) == spot.dims(value)).then_some((x, factor as f32))
        })
    };
    split().unwrap_or((value, 1.0))
}

/// Whether Attention makes the same of a mask. It gives 0 for a row of minus infinity, and in ONNX
/// Runtime also for a row of the lowest number, where a Softmax gives the mean of the values.
fn hides_alike(spot: &Spot, mask: ValueId, zeroes_nan: bool) -> bool {
    let is_half = spot.result().dtype == Some(DType::F16);
    let lowest = if is_half { -65504.0 } else { f64::from(f32::MIN) };
    let is_plain = |number: f64| number > lowest || zeroes_nan && number == f64::NEG_INFINITY;
    let holds_plain = |value: Option<ValueId>| {
        let numbers = value.and_then(|value| spot.facts[value].tensor()?.to_vec::<f64>().ok());
        numbers.is_some_and(|numbers| numbers.into_iter().all(is_plain))
    };
    match spot.producer(mask).filter(|node| node.is("Where")) {
        Some(choice) => holds_plain(choice.input(1)) && holds_plain(choice.input(2)),
        None => holds_plain(Some(mask)),
    }
}

fn attention(spot: &Spot) -> Option<Step> {
    let found = recognise::Attention::ending_at(spot.graph, spot.facts, spot.id)?.operator;
    let ((queries, on_queries), (keys, on_keys)) =
        (unscaled(spot, found.queries), unscaled(spot, found.keys));
    let scale =
        Some(found.scale * on_queries * on_keys).filter(|it| it.is_normal() && *it > 0.0)?;
    let [batch, heads, rows, _] = spot.dims(queries)? else { return None };
    let columns = spot.dims(keys)?.last()?;
    let is_alike =
        |x| spot.dims(x).is_some_and(|it| it.len() == 4 && (&it[0], &it[1]) == (batch, heads));
    // ONNX Runtime stretches a mask only over the batch and the heads.
    let fits = |mask: ValueId| {
        let Some([lead @ .., own_rows, own_columns]) = spot.dims(mask) else { return false };
        let mut pairs = lead.iter().rev().zip([heads, batch]);
        (own_rows, own_columns) == (rows, columns)
            && lead.len() <= 2
            && pairs.all(|(own, size)| own == size || *own == Dim::ONE)
            && hides_alike(spot, mask, found.zeroes_nan)
    };
    (is_alike(keys) && is_alike(found.values) && found.mask.is_none_or(fits)).then_some(())?;
    let attention = Attention { scale: Some(scale), outputs: 1, ..Attention::default() };
    spot.rewrite(Gain::Some, |b| {
        let keys = b.add(Transpose { order: Some(vec![0, 1, 3, 2]) }, [keys])?;
        whole(b, attention, Operands::from([queries, keys, found.values]).with(3, found.mask))
    })
}
