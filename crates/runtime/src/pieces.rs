//! Runs a batch of images a few at a time, so that the tensors between steps stay in the cache.

use onnxsmith_graph::Graph;
use onnxsmith_ops::operators as op;
use onnxsmith_ops::{AnyOperator, Contents, Dim, Fact, Facts, Operand, Operands};
use onnxsmith_tensor::{Datum, Tensor};

use crate::plan::{Member, Plan};

/// The input of a piece, for each thread. A network's largest tensor is about five times that.
const PIECE_BYTES: usize = 512 << 10;
/// Each piece reads the dense layers' weights again. Beyond so many times its input, that costs more than it saves.
const MOST_DENSE_SHARE: usize = 32;

/// The proof that a network's samples never meet: each tensor has them along its first axis.
pub(crate) struct Separable {
    dense_bytes: usize,
}

impl Separable {
    pub(crate) fn of(graph: &Graph, plan: &Plan) -> Option<Separable> {
        let members = || plan.steps.iter().flat_map(|step| &step.members);
        members().find(|it| it.call.get::<op::Conv>().is_some())?;
        let facts = Facts::of(graph);
        let batch = facts[graph.main().inputs.first()?.value].dims().ok()?.first()?;
        // Otherwise a Reshape might take another axis's size for the batch's.
        let mut sizes = graph
            .main()
            .inputs
            .iter()
            .flat_map(|port| facts[port.value].dims().unwrap_or_default().iter().skip(1));
        (batch.number().is_some() || sizes.all(|size| size != batch)).then_some(())?;
        let is_batched = |fact: &Fact| {
            fact.contents == Contents::Unknown
                && fact.dims().is_ok_and(|dims| dims.first() == Some(batch))
        };
        let keeps_apart = |member: &Member| {
            let results = || member.outputs.iter().flatten().map(|&value| &facts[value]);
            let gives_sizes = results().all(|fact| matches!(fact.contents, Contents::Sizes(_)));
            gives_sizes
                || results().all(is_batched)
                    && treats_alike(member, &facts, &is_batched) == Some(true)
        };
        let is_computed = |output: &Operand| matches!(output, Operand::Value(value) if is_batched(&facts[*value]));
        (graph.main().inputs.iter().all(|port| is_batched(&facts[port.value]))
            && plan.outputs.iter().all(is_computed)
            && members().all(keeps_apart))
        .then_some(())?;
        let dense = members().filter(|it| {
            it.call.get::<op::Gemm>().is_some() || it.call.get::<op::MatMul>().is_some()
        });
        let bytes = |member: &Member| match &member.call.operands[1] {
            Operand::Constant(weights) => size_of::<f32>() * weights.len(),
            Operand::Value(value) => size_of::<f32>() * facts[*value].fixed_len().unwrap_or(0),
        };
        Some(Separable { dense_bytes: dense.map(bytes).sum() })
    }

    /// The inputs of each piece, if there should be several.
    pub(crate) fn cut(
        &self,
        inputs: &[Datum],
        threads: usize,
    ) -> Option<impl Iterator<Item = Vec<Datum>>> {
        let tensors: Vec<_> = inputs
            .iter()
            .map(|it| it.as_tensor().filter(|it| !it.is_empty()))
            .collect::<Option<_>>()?;
        let count = *tensors.first()?.shape().first()?;
        let sample = |it: &&Tensor| {
            (it.shape().first() == Some(&count)).then_some(it.bytes()?.len() / count)
        };
        let sample_bytes: Vec<_> = tensors.iter().map(sample).collect::<Option<_>>()?;
        let total: usize = sample_bytes.iter().sum();
        let each = (PIECE_BYTES * threads).checked_div(total)?.max(1);
        let is_whole_bytes = tensors.iter().all(|it| it.dtype().bits() >= Some(8));
        (is_whole_bytes && each < count && self.dense_bytes <= MOST_DENSE_SHARE * each * total)
            .then_some(())?;
        Some((0..count).step_by(each).map(move |first| {
            let part = |(whole, &bytes): (&&Tensor, &usize)| {
                let shape = [&[each.min(count - first)], &whole.shape()[1..]].concat();
                let elements =
                    whole.bytes().unwrap_or_default()[first * bytes..][..shape[0] * bytes].to_vec();
                Tensor::from_bytes(whole.dtype(), &shape, elements)
                    .expect("they fill the shape")
                    .into()
            };
            tensors.iter().zip(&sample_bytes).map(part).collect()
        }))
    }
}

/// The outputs of the whole batch, from those of each piece.
pub(crate) fn join(pieces: &[Vec<Datum>]) -> Option<Vec<Datum>> {
    let whole = |index: usize| {
        let parts: Operands<Tensor> =
            pieces.iter().map(|it| it[index].as_tensor().cloned()).collect::<Option<_>>()?;
        Some((&op::Concat { axis: 0 } as &dyn AnyOperator).fold(&parts).ok()?.pop()?.into())
    };
    (0..pieces.first()?.len()).map(whole).collect()
}

/// Whether a node whose results have the batch first computes each sample from that sample alone,
/// whatever its place and however many there are.
fn treats_alike(
    member: &Member,
    facts: &Facts,
    is_batched: &dyn Fn(&Fact) -> bool,
) -> Option<bool> {
    let (call, result) = (&member.call, facts[(*member.outputs.first()?)?].dims().ok()?);
    macro_rules! is_any {
        ($($name:ident)*) => { $(call.get::<op::$name>().is_some())||* };
    }
    call.with_facts(|value| &facts[value], |inputs| {
        let x = *inputs.get(0)?;
        let is_later = |axis: i64| x.axis(axis).is_ok_and(|axis| axis > 0);
        let is_full = |fact: &&Fact| is_batched(fact) && fact.rank() == Ok(result.len());
        let is_shared = |fact: &&Fact| fact.tensor().is_some_and(|it| it.rank() < result.len() || it.shape()[0] == 1);
        if is_any!(Binary Variadic PRelu) {
            let is_numpy = call.get::<op::Binary>().is_none_or(|it| matches!(it.broadcast, op::Broadcast::Numpy));
            return Some(is_numpy && inputs.iter().all(|it| is_full(it) || is_shared(it)));
        }
        if let Some(concat) = call.get::<op::Concat>() {
            return Some(is_later(concat.axis) && inputs.iter().all(is_full));
        }
        // A size that is a number may be written into the operands.
        let is_dynamic = result[0].number().is_none();
        if is_any!(Reshape) {
            let is_plain = result.len() == 2 || result[1..].iter().all(|size: &Dim| size.number().is_some());
            return Some(is_batched(x) && is_dynamic && is_plain && inputs[1].contents != Contents::Unknown);
        }
        (is_batched(x) && inputs.iter().skip(1).all(|it| it.tensor().is_some())).then_some(())?;
        let has_rows = x.rank().is_ok_and(|rank| rank >= 2);
        let is_single = |granularity| inputs[1].fixed_len() == Some(1) || matches!(granularity, op::Granularity::Slices { axis } if is_later(axis));
        Some(
            is_any!(Conv ConvTranspose GlobalPool InstanceNormalization GroupNormalization Unary Clip Cast Identity)
                || is_any!(Resize) && is_dynamic && inputs.get(1).is_none_or(|region| region.fixed_len() == Some(0))
                || is_any!(MatMul) && has_rows && inputs[1].rank() == Ok(2)
                || call.get::<op::Gemm>().is_some_and(|it| !it.transpose_a && inputs.get(2).is_none_or(is_shared))
                || call.get::<op::Pool>().is_some_and(|it| !matches!(it.pooling, op::Pooling::MaxWithIndices { .. }))
                || call.get::<op::BatchNormalization>().is_some_and(|it| it.training.is_none())
                || call.get::<op::LayerNormalization>().is_some_and(|it| is_later(it.axis) && inputs.iter().skip(1).all(is_shared))
                || call.get::<op::Flatten>().is_some_and(|it| it.axis == 1)
                || call.get::<op::Softmax>().is_some_and(|it| is_later(it.axis))
                || call.get::<op::Split>().is_some_and(|it| is_later(it.axis))
                || call.get::<op::Transpose>().is_some_and(|it| it.order_for(result.len()).is_ok_and(|order| order[0] == 0))
                || call.get::<op::Reduce>().is_some_and(|it| it.reduced_axes(inputs).is_ok_and(|axes| !axes[0]))
                || call.get::<op::QuantizeLinear>().is_some_and(|it| is_single(it.granularity))
                || call.get::<op::DequantizeLinear>().is_some_and(|it| is_single(it.granularity)),
        )
    })
}
