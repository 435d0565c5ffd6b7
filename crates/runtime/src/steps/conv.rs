//! Convolution with constant weights over one or two axes. Its result is channels-last.

use onnxsmith_kernels::{Cpu, PackedFilter};
use onnxsmith_ops::Fact;
use onnxsmith_ops::operators::Window;
use onnxsmith_tensor::Tensor;

use super::Epilogue;
use super::prelude::*;
use super::window::{Sweep, pair};

pub(crate) struct Conv<Weights = Tensor> {
    input: Operand,
    weights: Weights,
    window: Window,
    groups: usize,
    pub(super) epilogue: Epilogue,
}

impl Conv {
    pub(super) fn plan(site: Site) -> Option<Found<Work>> {
        let operators::Conv { window, groups } = site.call.get()?;
        let weights = site.weights(1).filter(|weights| matches!(weights.rank(), 3 | 4))?.clone();
        let channels =
            Some(weights.shape()[0]).filter(|channels| channels.is_multiple_of(*groups))?;
        let window = window.with_kernel_of(&Fact::constant(weights.clone())).ok()?;
        let mut epilogue = Epilogue::new(channels, Some(weights.rank()));
        if site.operand(2).is_some() {
            epilogue.shift(site.weights(2).filter(|bias| bias.len() == channels)?.to_vec().ok()?);
        }
        site.alone(Work::Conv(Conv {
            input: site.operand(0)?,
            weights,
            window,
            groups: *groups,
            epilogue,
        }))
    }

    pub(super) fn pack(&self, cpu: &Cpu) -> Option<Conv<PackedFilter>> {
        let Conv { input, weights, window, groups, epilogue } = self;
        let &[filters, depth, ref kernel @ ..] = weights.shape() else { return None };
        let values = epilogue.scaled(weights, weights.len() / filters)?;
        Some(Conv {
            input: input.clone(),
            weights: PackedFilter::new(cpu, &values, filters, depth, pair(kernel, 1)?, *groups),
            window: window.clone(),
            groups: *groups,
            epilogue: epilogue.clone(),
        })
    }
}

impl Kernel for Conv<PackedFilter> {
    fn run(&self, job: &Job) -> Option<Vec<View>> {
        let Sweep { image, order, window, sizes, output_shape, .. } =
            Sweep::new(job, &job.input(&self.input)?, &self.window, self.weights.out_channels())?;
        let arrange = |residual: View| residual.permuted(&order);
        let output = self.epilogue.apply(job, &output_shape, arrange, |out, epilogue| {
            kernels::conv2d(job.cpu, image.values(), &self.weights, &window, &sizes, out, epilogue);
        })?;
        Some(vec![output.unpermuted(&order)])
    }
}
