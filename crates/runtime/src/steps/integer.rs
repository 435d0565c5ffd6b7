//! Convolutions and products of 8-bit numbers with constant weights, summed as integers.

use onnxsmith_graph::{Graph, NodeId, ValueId};
use onnxsmith_kernels::{Cpu, IntegerFilter, Sizes2d, Window2d, WinogradTile};
use onnxsmith_ops::operators::{Binary, Cast, Conv, Gemm, MatMul, MatMulInteger, Window};
use onnxsmith_ops::{Call, Fact, Facts};
use onnxsmith_tensor::{DType, Tensor};

use super::conv::winograd_tile;
use super::prelude::*;
use super::quantized::Dequantized;
use super::window::{Sweep, pair};
use super::{Epilogue, release};

/// A longer sum could overflow 32 bits, and MatMulInteger would wrap round.
const LONGEST_SUM: usize = 1 << 15;
const POINTWISE: Window2d =
    Window2d { kernel: [1; 2], strides: [1; 2], dilations: [1; 2], pads_begin: [0; 2] };

#[derive(Clone)]
pub(crate) struct IntegerProduct {
    input: Input,
    weights: Tensor,
    /// The axis of the weights that has the output channels.
    output_axis: usize,
    /// Like `scales`, one for all output channels or one for each.
    zeros: Vec<i16>,
    scales: Vec<f32>,
    /// A product has none.
    window: Option<Window>,
    pub(super) epilogue: Epilogue,
}

#[derive(Clone)]
enum Input {
    /// Floats that are multiples of a step, as DequantizeLinear gives them.
    Grid { floats: Operand, step: f32 },
    /// MatMulInteger's operands, and the factor for its result.
    Bytes { bytes: Operand, zero: Option<Operand>, scale: Operand },
}

pub(super) struct PackedIntegerProduct {
    work: IntegerProduct,
    filter: IntegerFilter,
    /// For each output channel, with all constant factors in it.
    scales: Vec<f32>,
}

impl IntegerProduct {
    /// Whether a node will be such a step, as far as the Facts of the weights show it.
    pub(crate) fn takes_weights(graph: &Graph, facts: &Facts, node: NodeId) -> bool {
        Call::read(&graph[node]).is_ok_and(|call| {
            Self::of_dequantized(Site { graph, facts, node, call: &call }).is_some()
        })
    }

    /// A Conv, Gemm or MatMul of two dequantised operands, without its bias. Also gives the node
    /// that dequantises the weights.
    fn of_dequantized(site: Site) -> Option<(IntegerProduct, NodeId)> {
        let node = &site.graph[site.node];
        let step = Dequantized::giving(site, node.input(0)?)?.step()?;
        let given = Dequantized::giving(site, node.input(1)?)?;
        let weights = site.facts[given.bytes].tensor().filter(|it| !it.is_empty())?.clone();
        let (output_axis, window) = match (site.call.get(), site.call.get(), weights.rank()) {
            (Some(Conv { window, groups: 1 }), _, 3 | 4) => {
                let window = window.with_kernel_of(&Fact::constant(weights.clone())).ok()?;
                // Floats with a quarter of the multiplications are faster still.
                let tile = winograd_tile(weights.shape(), &window, &Fact::default());
                (tile != Some(WinogradTile::Four)).then_some((0, Some(window)))?
            }
            (_, Some(&Gemm { alpha: 1.0, beta: 1.0, transpose_a: false, transpose_b, .. }), 2) => {
                (usize::from(!transpose_b), None)
            }
            (.., 2) if site.call.get::<MatMul>().is_some() => (1, None),
            _ => return None,
        };
        given.is_along(&weights, output_axis).then_some(())?;
        let rank = window.as_ref().map(|_| weights.rank());
        let epilogue = Epilogue::new(weights.shape()[output_axis], rank);
        let (input, zeros) = (Input::Grid { floats: site.operand(0)?, step }, given.zeros);
        let scales = given.scales.iter().map(|scale| scale * step).collect();
        Some((
            IntegerProduct { input, weights, output_axis, zeros, scales, window, epilogue },
            given.node,
        ))
    }

    pub(super) fn plan(site: Site) -> Option<Found<Work>> {
        let (mut work, dequantizer) = Self::of_dequantized(site)?;
        match site.call.operands.get(2) {
            Some(_) if work.window.is_some() => {
                let bias = site.weights(2).filter(|bias| bias.len() == work.weights.shape()[0])?;
                work.epilogue.shift(bias.to_vec().ok()?);
            }
            Some(addend) => work.epilogue.add(addend, site.graph[site.node].output(0)?)?,
            None => {}
        }
        // Weights that other nodes read too have been folded.
        let is_own = site.call.value(1).is_some_and(|it| site.graph.sole_consumer(it).is_some());
        let nodes = is_own.then_some(dequantizer).into_iter().chain([site.node]).collect();
        Some(Found { operator: Work::IntegerProduct(work), nodes })
    }

    /// `Cast(MatMulInteger(…)) * scale`, as dynamic quantisation writes it.
    pub(super) fn plan_scaled(site: Site) -> Option<Found<Work>> {
        site.call.get::<Binary>().filter(|&&binary| binary == Binary::MUL)?;
        let source = |value: ValueId| {
            let node = site.graph.sole_consumer(value).and(site.graph.producer(value))?;
            Some((node, Call::read(&site.graph[node]).ok()?))
        };
        [0, 1].into_iter().find_map(|side| {
            let (cast, call) = source(site.call.value(side)?)?;
            call.get::<Cast>().filter(|cast| cast.to == DType::F32)?;
            let (product, call) = source(call.value(0)?)?;
            call.get::<MatMulInteger>()?;
            let constant = |index| site.facts[call.value(index)?].tensor();
            let weights = constant(1).filter(|it| !it.is_empty())?.clone();
            let &[..=LONGEST_SUM, channels] = weights.shape() else { return None };
            let zeros = match call.value(3) {
                Some(_) => {
                    constant(3).filter(|it| is_for_columns(it.shape(), channels))?.to_vec().ok()?
                }
                None => vec![0],
            };
            let operand = |index| Some(site.operand_for(call.value(index)?));
            let input = Input::Bytes {
                bytes: operand(0)?,
                zero: operand(2),
                scale: site.operand(1 - side)?,
            };
            let (scales, epilogue) = (vec![1.0], Epilogue::new(channels, None));
            let work = IntegerProduct {
                input,
                weights,
                output_axis: 1,
                zeros,
                scales,
                window: None,
                epilogue,
            };
            Some(Found {
                operator: Work::IntegerProduct(work),
                nodes: vec![product, cast, site.node],
            })
        })
    }

    /// The numbers of output and of input channels.
    fn channels(&self) -> [usize; 2] {
        [self.output_axis, 1 - self.output_axis].map(|axis| self.weights.shape()[axis])
    }

    pub(super) fn pack(&self, cpu: &Cpu) -> Option<PackedIntegerProduct> {
        let (bytes, [outputs, inputs]) = (self.weights.bytes()?, self.channels());
        let kernel = pair(&self.weights.shape()[2..], 1).unwrap_or([1; 2]);
        let taps = kernel[0] * kernel[1];
        let strides = if self.output_axis == 0 { [inputs * taps, taps] } else { [1, outputs] };
        let is_signed = self.weights.dtype() == DType::I8;
        let zeros: Vec<_> = self.zeros.iter().copied().cycle().take(outputs).collect();
        let filter = IntegerFilter::new(cpu, [outputs, inputs], kernel, |output, input, tap| {
            let byte = bytes[output * strides[0] + input * strides[1] + tap];
            (if is_signed { i16::from(byte as i8) } else { byte.into() }) - zeros[output]
        });
        let scales = Tensor::vector(self.scales.iter().copied().cycle().take(outputs).collect());
        let scales = self.epilogue.scaled(&scales, 1)?.into_owned();
        release(&self.weights);
        Some(PackedIntegerProduct { work: self.clone(), filter, scales })
    }
}

fn is_for_columns(shape: &[usize], columns: usize) -> bool {
    let len: usize = shape.iter().product();
    len == 1 || len == columns && shape.last() == Some(&columns)
}

impl PackedIntegerProduct {
    fn convolve(&self, job: &Job, image: &View, step: f32, window: &Window) -> Option<View> {
        let Sweep { image, order, window, sizes, output_shape, .. } =
            Sweep::new(job, image, window, self.scales.len())?;
        let pairs = self.pairs_of(job, &image, step);
        let arrange = |residual: View| residual.permuted(&order);
        let output = self.work.epilogue.apply(job, &output_shape, arrange, |out, epilogue| {
            let geometry = (&window, &sizes);
            kernels::integer_conv2d(
                job.cpu,
                pairs.values(),
                &self.filter,
                geometry,
                out,
                &self.scales,
                epilogue,
            );
        })?;
        Some(output.unpermuted(&order))
    }

    /// The floats must be dense, with the channels last.
    fn pairs_of(&self, job: &Job, floats: &View, step: f32) -> View {
        let inputs = self.work.channels()[1];
        job.make(&[floats.len() / inputs, inputs.div_ceil(2)], |out| {
            kernels::floats_to_pairs(job.cpu, floats.values(), inputs, step, out);
        })
    }

    fn multiply(&self, job: &Job, pairs: &View, scales: &[f32]) -> Option<View> {
        let (rows, shape) = (pairs.shape[0], job.shape()?);
        // A factor or an addend has stretched the product.
        (rows * scales.len() == shape.iter().product()).then_some(())?;
        let sizes = Sizes2d { batch: 1, input: [1, rows], output: [1, rows] };
        self.work.epilogue.apply(job, &shape, std::convert::identity, |out, epilogue| {
            kernels::integer_conv2d(
                job.cpu,
                pairs.values(),
                &self.filter,
                (&POINTWISE, &sizes),
                out,
                scales,
                epilogue,
            );
        })
    }
}

impl Kernel for PackedIntegerProduct {
    fn run(&self, job: &Job) -> Option<Vec<View>> {
        let [outputs, inputs] = self.work.channels();
        let output = match (&self.work.input, &self.work.window) {
            (Input::Grid { floats, step }, Some(window)) => {
                self.convolve(job, &job.input(floats)?, *step, window)
            }
            (Input::Grid { floats, step }, None) => {
                let pairs = self.pairs_of(job, &job.dense(job.input(floats)?), *step);
                self.multiply(job, &pairs, &self.scales)
            }
            (Input::Bytes { bytes, zero, scale }, _) => {
                let (tensor, scale) = (job.tensor(bytes)?, job.dense(job.input(scale)?));
                let zero = match zero {
                    Some(zero) => <[u8; 1]>::try_from(job.tensor(zero)?.bytes()?).ok()?[0],
                    None => 0,
                };
                let (bytes, is_signed) = (tensor.bytes()?, tensor.dtype() == DType::I8);
                let factors = self.scales.iter().zip(scale.values().iter().cycle());
                let scales: Vec<_> = factors.map(|(a, b)| a * b).collect();
                // The sum is scaled in parts, and infinite ones of both signs would give NaN.
                let is_ordinary = scales.iter().all(|scale| scale.abs() < 1e25);
                (is_ordinary && is_for_columns(&scale.shape, outputs)).then_some(())?;
                let pairs = job.make(&[bytes.len() / inputs, inputs.div_ceil(2)], |out| {
                    kernels::bytes_to_pairs(job.cpu, bytes, inputs, zero, is_signed, out);
                });
                self.multiply(job, &pairs, &scales)
            }
        };
        Some(vec![output?])
    }
}
