//! What a product or a convolution does to its result before storing it.

use std::borrow::Cow;

use onnxsmith_graph::ValueId;
use onnxsmith_kernels::Activation;
use onnxsmith_ops::operators::Arithmetic;
use onnxsmith_ops::{Dim, Facts};
use onnxsmith_tensor::Tensor;

use super::prelude::*;
use super::rearrange::Change;
use super::site::weights;
use super::window::Sweep;
use super::{Binary, Rearrange};

/// Weights multiplied by a factor in this range neither overflow nor lose their digits.
const FOLDED_FACTORS: std::ops::Range<f32> = 1e-12..1e12;
/// A bias that shrinks by more than this factor has been cancelled.
const CANCELLATION: f32 = 4096.0;

/// `activation(product * scale + bias + residual)`, with a scale and a bias for each channel.
#[derive(Clone)]
pub struct Epilogue {
    channels: usize,
    /// The rank of a convolution's result, whose channels are axis 1. A product's come last.
    image_rank: Option<usize>,
    /// Goes into the weights when they are packed.
    pub scale: Option<Vec<f32>>,
    pub bias: Option<Vec<f32>>,
    /// The addend, and the sum to whose shape it stretches.
    pub residual: Option<(Operand, ValueId)>,
    pub activation: Option<Activation>,
    /// A reshape has been absorbed, so no axis is known to be the channels.
    is_reshaped: bool,
}

impl Epilogue {
    pub(super) fn new(channels: usize, image_rank: Option<usize>) -> Epilogue {
        let (scale, bias, residual, activation) = (None, None, None, None);
        Epilogue { channels, image_rank, scale, bias, residual, activation, is_reshaped: false }
    }

    /// Takes on the work that turns `value`, the result so far, into `result`, if it can.
    pub(super) fn absorb(
        &mut self,
        facts: &Facts,
        value: ValueId,
        work: &Work,
        result: ValueId,
    ) -> Option<()> {
        let own = Operand::Value(value);
        match work {
            Work::Rearrange(Rearrange { input, change: Change::Reshape })
                if *input == own && self.image_rank.is_none() =>
            {
                self.is_reshaped = true;
            }
            Work::Activate(work) if self.activation.is_none() => {
                self.activation = Some(work.activation)
            }
            Work::ScaleShift(work)
                if self.image_rank.is_some()
                    && self.is_affine()
                    && work.scale.len() == self.channels =>
            {
                self.multiply(work.scale.values().to_vec())?;
                self.shift(work.shift.values().to_vec());
            }
            Work::Binary(Binary { function, operands: [a, b] })
                if a != b && !grows(facts, value, result) =>
            {
                let other = if *a == own { b } else { a };
                match function {
                    Arithmetic::Add => self.add(other, result)?,
                    Arithmetic::Mul => self.multiply(self.per_channel(other)?)?,
                    Arithmetic::Div if *a == own => {
                        self.multiply(
                            self.per_channel(other)?.into_iter().map(f32::recip).collect(),
                        )?;
                    }
                    _ => return None,
                }
            }
            _ => return None,
        }
        Some(())
    }

    fn is_affine(&self) -> bool {
        !self.is_reshaped && self.residual.is_none() && self.activation.is_none()
    }

    /// A constant's element for each channel, if it varies along no other axis and can still go
    /// into the scale or the bias.
    pub(super) fn per_channel(&self, operand: &Operand) -> Option<Vec<f32>> {
        let tensor = weights(operand).filter(|_| self.is_affine())?;
        let later_axes = self.image_rank.map_or(0, |rank| rank - 2);
        let along = tensor.shape().iter().rev().nth(later_axes).copied().unwrap_or(1);
        if along != tensor.len() || ![1, self.channels].contains(&along) {
            return None;
        }
        Some(tensor.to_vec().ok()?.into_iter().cycle().take(self.channels).collect())
    }

    pub(super) fn add(&mut self, addend: &Operand, sum: ValueId) -> Option<()> {
        match self.per_channel(addend).filter(|shifts| !self.is_cancelled_by(shifts)) {
            Some(shifts) => self.shift(shifts),
            None if self.residual.is_some() || self.activation.is_some() => return None,
            None => self.residual = Some((addend.clone(), sum)),
        }
        Some(())
    }

    /// Adding a large number and taking it away again rounds, which their sum would not.
    fn is_cancelled_by(&self, shifts: &[f32]) -> bool {
        let mut pairs = self.bias.iter().flatten().zip(shifts);
        pairs.any(|(bias, shift)| bias.abs() > CANCELLATION * (bias + shift).abs().max(1.0))
    }

    pub(super) fn shift(&mut self, mut shifts: Vec<f32>) {
        shifts.iter_mut().zip(self.bias.iter().flatten()).for_each(|(shift, bias)| *shift += bias);
        self.bias = Some(shifts);
    }

    pub(super) fn multiply(&mut self, factors: Vec<f32>) -> Option<()> {
        let times = |values: &Vec<f32>| values.iter().zip(&factors).map(|(a, b)| a * b).collect();
        let scale = self.scale.as_ref().map_or_else(|| factors.clone(), times);
        if !scale.iter().all(|&factor| factor == 0.0 || FOLDED_FACTORS.contains(&factor.abs())) {
            return None;
        }
        (self.scale, self.bias) = (Some(scale), self.bias.as_ref().map(times));
        Some(())
    }

    /// The weights times the scale. The channel changes after every `run` of them.
    pub(super) fn scaled<'a>(&self, weights: &'a Tensor, run: usize) -> Option<Cow<'a, [f32]>> {
        let mut weights = weights.read_once::<f32>().ok()?;
        if let Some(scale) = &self.scale {
            for (run, factor) in weights.to_mut().chunks_mut(run).zip(scale.iter().cycle()) {
                run.iter_mut().for_each(|weight| *weight *= factor);
            }
        }
        Some(weights)
    }

    /// The result of a product with so many rows, unless a factor or an addend has stretched it.
    pub(super) fn of_rows(
        &self,
        job: &Job,
        rows: usize,
        compute: impl FnOnce(&mut [f32], &kernels::Epilogue),
    ) -> Option<View> {
        let shape = job.shape()?;
        (rows * self.channels == shape.iter().product::<usize>()).then_some(())?;
        self.apply(job, shape, std::convert::identity, compute)
    }

    /// The result of a convolution, which `compute` writes with the channels last.
    pub(super) fn of_image(
        &self,
        job: &Job,
        Sweep { order, output_shape, .. }: &Sweep,
        compute: impl FnOnce(&mut [f32], &kernels::Epilogue),
    ) -> Option<View> {
        let output = self.apply(job, output_shape, |residual| residual.permuted(order), compute)?;
        Some(output.unpermuted(order))
    }

    /// Gives `compute` the epilogue as the kernels take it, and a dense output of the given shape.
    /// `arrange` orders the residual's axes like that output's.
    fn apply(
        &self,
        job: &Job,
        shape: &[usize],
        arrange: impl FnOnce(View) -> View,
        compute: impl FnOnce(&mut [f32], &kernels::Epilogue),
    ) -> Option<View> {
        let residual = match &self.residual {
            Some((addend, sum)) => {
                Some(job.dense(arrange(job.input(addend)?.broadcast(job.shape_of(*sum)?)?)))
            }
            None => None,
        };
        let epilogue = kernels::Epilogue {
            bias: self.bias.as_deref(),
            residual: residual.as_ref().map(View::values),
            activation: self.activation.unwrap_or_default(),
        };
        let fill = |out: &mut [f32]| compute(out, &epilogue);
        Some(if self.image_rank.is_some() {
            job.make_image(shape, fill)
        } else {
            job.make(shape, fill)
        })
    }
}

/// Whether broadcasting is likely to make the result larger, which a kernel would decline.
pub(super) fn grows(facts: &Facts, value: ValueId, result: ValueId) -> bool {
    let (Ok(before), Ok(after)) = (facts[value].dims(), facts[result].dims()) else { return false };
    before.len() != after.len() || before.iter().zip(after).any(|(a, b)| *a == Dim::ONE && a != b)
}
