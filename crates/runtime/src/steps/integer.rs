//! Convolutions and products of 8-bit numbers with constant weights, summed as integers.

use onnxsmith_graph::{Graph, NodeId};
use onnxsmith_kernels::{Cpu, IntegerFilter, Sizes2d, Window2d, WinogradTile, integer_conv2d};
use onnxsmith_ops::operators::{Binary, Cast, Conv, Gemm, MatMul, MatMulInteger, Window};
use onnxsmith_ops::{Call, Fact, Facts};
use onnxsmith_tensor::{DType, Tensor};

use super::conv::{Conv as FloatConv, winograd_tile};
use super::prelude::*;
use super::quantized::Dequantized;
use super::window::{Sweep, pair};
use super::{Epilogue, Integers, Product};

/// A longer sum could overflow 32 bits.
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
    /// Floats with a quarter of the multiplications can be faster than bytes.
    suits_winograd: bool,
    pub(super) epilogue: Epilogue,
}

#[derive(Clone)]
pub enum Input {
    /// Floats that are multiples of a step, as DequantizeLinear gives them.
    Grid { floats: Operand, step: f32, zero: u8 },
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
        let grid = Dequantized::giving(site, node.input(0)?)?;
        let (step, zero) = (grid.step()?, grid.unsigned_zero());
        let given = Dequantized::giving(site, node.input(1)?)?;
        let weights = site.facts[given.bytes].tensor().filter(|it| !it.is_empty())?.clone();
        let (output_axis, window) = match (site.call.get(), site.call.get(), weights.rank()) {
            (Some(Conv { window, groups: 1 }), _, 3 | 4) => {
                (0, Some(window.with_kernel_of(&Fact::constant(weights.clone())).ok()?))
            }
            (_, Some(&Gemm { alpha: 1.0, beta: 1.0, transpose_a: false, transpose_b, .. }), 2) => {
                (usize::from(!transpose_b), None)
            }
            (.., 2) if site.call.get::<MatMul>().is_some() => (1, None),
            _ => return None,
        };
        let is_short = weights.len() / weights.shape()[output_axis] <= LONGEST_SUM;
        (is_short && given.is_along(&weights, output_axis)).then_some(())?;
        let tile =
            window.as_ref().and_then(|it| winograd_tile(weights.shape(), it, &Fact::default()));
        let suits_winograd = tile == Some(WinogradTile::Four);
        let rank = window.as_ref().map(|_| weights.rank());
        let epilogue = Epilogue::new(weights.shape()[output_axis], rank);
        let (input, zeros) = (Input::Grid { floats: site.operand(0)?, step, zero }, given.zeros);
        let scales = given.scales.iter().map(|scale| scale * step).collect();
        Some((
            IntegerProduct {
                input,
                weights,
                output_axis,
                zeros,
                scales,
                window,
                suits_winograd,
                epilogue,
            },
            given.node,
        ))
    }

    pub(super) fn plan(site: Site) -> Option<Found<Work>> {
        let (mut work, dequantizer) = Self::of_dequantized(site)?;
        match site.call.operands.get(2) {
            _ if work.window.is_some() => work.epilogue.bias = site.bias(work.channels()[0])?,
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
        [0, 1].into_iter().find_map(|side| {
            let (cast, call) = site.sole_source(site.call.value(side)?)?;
            call.get::<Cast>().filter(|cast| cast.to == DType::F32)?;
            let (product, call) = site.sole_source(call.value(0)?)?;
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
                suits_winograd: false,
                epilogue,
            };
            Some(Found {
                operator: Work::IntegerProduct(work),
                nodes: vec![product, cast, site.node],
            })
        })
    }

    pub(super) fn product(&self) -> Product {
        let (Input::Grid { floats: input, .. } | Input::Bytes { bytes: input, .. }) = &self.input;
        let (zeros, scales) = (self.zeros.clone(), self.scales.clone());
        Product {
            input: input.clone(),
            weights: self.weights.clone(),
            output_axis: self.output_axis,
            window: self.window.clone(),
            groups: 1,
            integers: Some(Integers { input: self.input.clone(), zeros, scales }),
            epilogue: self.epilogue.clone(),
        }
    }

    /// The numbers of output and of input channels.
    fn channels(&self) -> [usize; 2] {
        [self.output_axis, 1 - self.output_axis].map(|axis| self.weights.shape()[axis])
    }

    pub(super) fn bind(&self, cpu: &Cpu) -> Option<Box<dyn Kernel>> {
        let kernel: Box<dyn Kernel> = match (&self.input, &self.window) {
            (Input::Grid { floats, step, .. }, Some(window))
                if self.suits_winograd && !cpu.has_fast_bytes() =>
            {
                let (weights, epilogue) = (self.float_weights(*step)?, self.epilogue.clone());
                Box::new(
                    FloatConv::by_winograd(floats.clone(), weights, window.clone(), epilogue)
                        .pack(cpu)?,
                )
            }
            _ => Box::new(self.pack(cpu)?),
        };
        release(&self.weights);
        Some(kernel)
    }

    /// A convolution's weights, for an input with this step.
    fn float_weights(&self, step: f32) -> Option<Tensor> {
        let mut weights = self.weights.to_vec::<f32>().ok()?;
        let parameters = self.zeros.iter().zip(&self.scales).cycle();
        let filter_len = weights.len() / self.channels()[0];
        for (filter, (&zero, scale)) in weights.chunks_mut(filter_len).zip(parameters) {
            filter.iter_mut().for_each(|it| *it = (*it - f32::from(zero)) * (scale / step));
        }
        Tensor::new(self.weights.shape(), weights).ok()
    }

    fn pack(&self, cpu: &Cpu) -> Option<PackedIntegerProduct> {
        let (bytes, [outputs, inputs]) = (self.weights.bytes()?, self.channels());
        let kernel = pair(&self.weights.shape()[2..], 1).unwrap_or([1; 2]);
        let taps = kernel[0] * kernel[1];
        let turned = (self.output_axis == 1).then(|| transposed(cpu, bytes, outputs));
        let bytes = turned.as_deref().map_or(bytes, bytemuck::cast_slice);
        let stride = bytes.len() / outputs;
        // Flipping the sign bit adds 128.
        let flip = u8::from(self.weights.dtype() == DType::I8) << 7;
        let filter = IntegerFilter::new(cpu, [outputs, inputs], kernel, |output, tap, run| {
            let zero = self.zeros[output % self.zeros.len()] + i16::from(flip);
            let bytes = &bytes[output * stride..][..inputs * taps];
            let weight = move |byte: u8| i16::from(byte ^ flip) - zero;
            // The compiler vectorises the first loop.
            cpu.vectorized(
                #[inline(always)]
                || match taps {
                    1 => run.iter_mut().zip(bytes).for_each(|(to, &byte)| *to = weight(byte)),
                    _ => run
                        .iter_mut()
                        .zip(bytes.chunks_exact(taps))
                        .for_each(|(to, taps)| *to = weight(taps[tap])),
                },
            );
        });
        let scales = Tensor::vector(self.scales.iter().copied().cycle().take(outputs).collect());
        let scales = self.epilogue.scaled(&scales, 1)?.into_owned();
        Some(PackedIntegerProduct { work: self.clone(), filter, scales })
    }
}

/// The columns of a matrix of bytes, each filled up to whole words. Words are faster to move.
fn transposed(cpu: &Cpu, bytes: &[u8], cols: usize) -> Vec<f32> {
    let mut words = vec![0.0; (bytes.len() / cols).div_ceil(4) * cols];
    for (band, words) in bytes.chunks(4 * cols).zip(words.chunks_exact_mut(cols)) {
        let [a, b, c, d] = [0, 1, 2, 3].map(|row| &band[row * cols % band.len()..][..cols]);
        for (col, word) in words.iter_mut().enumerate() {
            let [a, b, c, d] = [a[col], b[col], c[col], d[col]].map(u32::from);
            *word = f32::from_bits((a | b << 8 | c << 16 | d << 24).to_le());
        }
    }
    let mut turned = vec![0.0; words.len()];
    kernels::transpose(cpu, &words, words.len() / cols, cols, &mut turned);
    turned
}

fn is_for_columns(shape: &[usize], columns: usize) -> bool {
    let len: usize = shape.iter().product();
    len == 1 || len == columns && shape.last() == Some(&columns)
}

impl PackedIntegerProduct {
    fn convolve(
        &self,
        job: &Job,
        image: &View,
        (step, zero): (f32, u8),
        window: &Window,
    ) -> Option<View> {
        let sweep = Sweep::new(job, image, window, self.scales.len())?;
        let words = self.arranged(job, &sweep.image, step, zero);
        let (input, geometry) = ((words.values(), zero), (&sweep.window, &sweep.sizes));
        self.work.epilogue.of_image(job, &sweep, |out, epilogue| {
            integer_conv2d(job.cpu, input, &self.filter, geometry, out, &self.scales, epilogue);
        })
    }

    /// The floats must be dense, with the channels last.
    fn arranged(&self, job: &Job, floats: &View, step: f32, zero: u8) -> View {
        let inputs = self.work.channels()[1];
        job.make(&[floats.len() / inputs, self.filter.pixel_len()], |out| {
            self.filter.arrange_floats(job.cpu, floats.values(), step, zero, out);
        })
    }

    fn multiply(&self, job: &Job, words: &View, zero: u8, scales: &[f32]) -> Option<View> {
        let rows = words.shape[0];
        let sizes = Sizes2d { batch: 1, input: [1, rows], output: [1, rows] };
        let (input, geometry) = ((words.values(), zero), (&POINTWISE, &sizes));
        self.work.epilogue.of_rows(job, rows, |out, epilogue| {
            integer_conv2d(job.cpu, input, &self.filter, geometry, out, scales, epilogue);
        })
    }
}

impl Kernel for PackedIntegerProduct {
    fn run(&self, job: &Job) -> Option<Outputs> {
        let [outputs, inputs] = self.work.channels();
        let output = match (&self.work.input, &self.work.window) {
            (Input::Grid { floats, step, zero }, Some(window)) => {
                self.convolve(job, &job.input(floats)?, (*step, *zero), window)
            }
            (Input::Grid { floats, step, zero }, None) => {
                let words = self.arranged(job, &job.dense(job.input(floats)?), *step, *zero);
                self.multiply(job, &words, *zero, &self.scales)
            }
            (Input::Bytes { bytes, zero, scale }, _) => {
                let (tensor, scale) = (job.operand(bytes)?.storage, job.dense(job.input(scale)?));
                let zero = match zero {
                    Some(zero) => <[u8; 1]>::try_from(job.operand(zero)?.storage.bytes()?).ok()?[0],
                    None => 0,
                };
                let (bytes, is_signed) = (tensor.bytes()?, tensor.dtype() == DType::I8);
                let factors = self.scales.iter().zip(scale.values().iter().cycle());
                let scales = job.make(&[outputs], |out| {
                    out.iter_mut().zip(factors).for_each(|(out, (a, b))| *out = a * b);
                });
                // Constant factors are in the scales, and must not make them overflow.
                let is_ordinary = scales.values().iter().all(|scale| scale.abs() < 1e25);
                (is_ordinary && is_for_columns(&scale.shape, outputs)).then_some(())?;
                let zero = zero ^ u8::from(is_signed) << 7;
                let words = job.make(&[bytes.len() / inputs, self.filter.pixel_len()], |out| {
                    self.filter.arrange_bytes(job.cpu, bytes, is_signed, zero, out);
                });
                self.multiply(job, &words, zero, scales.values())
            }
        };
        Some(smallvec![output?])
    }
}
