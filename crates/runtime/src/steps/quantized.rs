//! Quantisation of activations, and what a graph says about its quantised tensors.

use onnxsmith_graph::{NodeId, ValueId};
use onnxsmith_kernels::Activation;
use onnxsmith_ops::Call;
use onnxsmith_ops::operators::{
    DequantizeLinear, DynamicQuantizeLinear, Granularity, QuantizeLinear,
};
use onnxsmith_tensor::{DType, Tensor};

use super::Activate;
use super::prelude::*;

fn is_byte(dtype: DType) -> bool {
    matches!(dtype, DType::U8 | DType::I8)
}

/// A DequantizeLinear from bytes to single precision, with a constant scale and zero point.
pub(super) struct Dequantized {
    pub(super) node: NodeId,
    pub(super) bytes: ValueId,
    pub(super) scales: Vec<f32>,
    pub(super) zeros: Vec<i16>,
    is_signed: bool,
    granularity: Granularity,
}

/// The scales and zero points of a node, if they are ordinary constants.
fn parameters(site: Site, node: NodeId) -> Option<(Vec<f32>, Vec<i16>)> {
    let (scales, zeros) = (site.graph[node].input(1)?, site.graph[node].input(2));
    let scales =
        site.facts[scales].tensor().filter(|it| it.dtype() == DType::F32)?.to_vec().ok()?;
    let zeros = match zeros {
        Some(zeros) => site.facts[zeros].tensor()?.to_vec().ok()?,
        None => vec![0; scales.len()],
    };
    let is_ordinary = |scale: &f32| (1e-15..1e15).contains(scale);
    (zeros.len() == scales.len() && scales.iter().all(is_ordinary)).then_some((scales, zeros))
}

impl Dequantized {
    pub(super) fn giving(site: Site, value: ValueId) -> Option<Dequantized> {
        let node =
            site.graph.producer(value).filter(|&node| site.graph[node].is("DequantizeLinear"))?;
        let &DequantizeLinear { granularity, output: None | Some(DType::F32) } =
            Call::read(&site.graph[node]).ok()?.get()?
        else {
            return None;
        };
        // The zero point has the same type, and is known before inference gets here.
        let (bytes, zero) = (site.graph[node].input(0)?, site.graph[node].input(2));
        let is_signed =
            site.facts[zero.unwrap_or(bytes)].dtype.filter(|&dtype| is_byte(dtype))? == DType::I8;
        let (scales, zeros) = parameters(site, node)?;
        Some(Dequantized { node, bytes, scales, zeros, is_signed, granularity })
    }

    /// The one scale of the whole tensor.
    pub(super) fn step(&self) -> Option<f32> {
        (self.scales.len() == 1).then(|| self.scales[0])
    }

    /// The first zero point, as if the bytes were unsigned.
    pub(super) fn unsigned_zero(&self) -> u8 {
        (self.zeros[0] + if self.is_signed { 128 } else { 0 }) as u8
    }

    /// Whether the scale changes along this axis at most.
    pub(super) fn is_along(&self, tensor: &Tensor, axis: usize) -> bool {
        let is_axis = |given: i64| [given, given + tensor.rank() as i64].contains(&(axis as i64));
        self.scales.len() == 1
            || self.scales.len() == tensor.shape()[axis]
                && matches!(self.granularity, Granularity::Slices { axis } if is_axis(axis))
    }
}

/// QuantizeLinear and its DequantizeLinear round to a grid, and the tensor can stay in floats.
pub(super) fn plan_rounding(site: Site) -> Option<Found<Work>> {
    let back = Dequantized::giving(site, site.graph[site.node].output(0)?)?;
    let (node, call) = site.sole_source(back.bytes)?;
    let QuantizeLinear { precision: None | Some(DType::F32), .. } = call.get()? else {
        return None;
    };
    let input = site.graph[node].input(0).filter(|&it| site.facts[it].dtype == Some(DType::F32))?;
    let (step, zero) = (back.step()?, back.zeros[0]);
    (parameters(site, node)? == (back.scales, back.zeros)).then_some(())?;
    let (min, max) = site.facts[back.bytes].dtype?.integer_range()?;
    let [min, max] = [min, max].map(|bound| bound as f32 - f32::from(zero));
    let activation = Activation::Quantize { step, min, max };
    let operator = Work::Activate(Activate { input: site.operand_for(input), activation });
    Some(Found { operator, nodes: vec![node, site.node] })
}

#[derive(Clone)]
pub(crate) struct QuantizeOverRange {
    input: Operand,
}

impl QuantizeOverRange {
    pub(super) fn plan(site: Site) -> Option<Found<Work>> {
        site.call.get::<DynamicQuantizeLinear>()?;
        site.alone(Work::QuantizeOverRange(QuantizeOverRange { input: site.operand(0)? }))
    }
}

impl Kernel for QuantizeOverRange {
    fn run(&self, job: &Job) -> Option<Outputs> {
        let input = job.dense(job.input(&self.input)?);
        let mut found = None;
        let bytes = job.make_bytes(&input.shape, |bytes| {
            found = kernels::quantize_over_range(job.cpu, input.values(), bytes);
        });
        let (scale, zero) = found?;
        let scale = job.make(&[], |out| out.fill(scale));
        Some(smallvec![bytes, scale, job.make_bytes(&[], |out| out.fill(zero))])
    }
}
