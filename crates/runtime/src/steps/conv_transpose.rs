//! Transposed convolution, as an ordinary one that gives every phase of the stride its own channels.

use onnxsmith_kernels::{Cpu, PackedFilter, Sizes2d, Window2d};
use onnxsmith_ops::Fact;
use onnxsmith_ops::operators::Window;
use onnxsmith_tensor::Tensor;

use super::prelude::*;
use super::window::{channels_last, pair};

#[derive(Clone)]
pub(crate) struct ConvTranspose {
    input: Operand,
    operator: operators::ConvTranspose,
    window: Window,
    weights: Tensor,
    /// For each phase and channel.
    bias: Option<Vec<f32>>,
    kernel: [usize; 2],
    strides: [usize; 2],
}

pub(super) struct PackedConvTranspose(ConvTranspose, PackedFilter);

impl ConvTranspose {
    pub(super) fn plan(site: Site) -> Option<Found<Work>> {
        let operator = site.call.get::<operators::ConvTranspose>().filter(|it| it.groups() == 1)?;
        let weights = site.weights(1)?.clone();
        let &[_, channels, ref sizes @ ..] = weights.shape() else { return None };
        let window = operator.window(&Fact::constant(weights.clone())).ok()?;
        let strides: Vec<_> = (0..sizes.len()).map(|axis| window.stride(axis) as usize).collect();
        let is_plain = |axis: usize| window.dilation(axis) == 1 && strides[axis] <= sizes[axis];
        (0..sizes.len()).all(is_plain).then_some(())?;
        let (kernel, strides) = (pair(sizes, 1)?, pair(&strides, 1)?);
        let (input, operator) = (site.operand(0)?, operator.clone());
        let bias = site.bias(channels)?.map(|bias| bias.repeat(strides[0] * strides[1]));
        site.alone(Work::ConvTranspose(ConvTranspose {
            input,
            operator,
            window,
            weights,
            bias,
            kernel,
            strides,
        }))
    }

    /// The taps of each phase.
    fn taps(&self) -> [usize; 2] {
        [0, 1].map(|axis| self.kernel[axis].div_ceil(self.strides[axis]))
    }

    pub(super) fn pack(&self, cpu: &Cpu) -> Option<PackedConvTranspose> {
        let (&[inputs, outputs, ..], taps) = (self.weights.shape(), self.taps()) else {
            return None;
        };
        let (given, [down, across]) = (self.weights.read_once::<f32>().ok()?, self.strides);
        let (area, filter_len) = (self.kernel[0] * self.kernel[1], inputs * taps[0] * taps[1]);
        let mut weights = vec![0.0; down * across * outputs * filter_len];
        for tap in 0..area {
            let (y, x) = (tap / self.kernel[1], tap % self.kernel[1]);
            let phase = y % down * across + x % across;
            let flipped = (taps[0] - 1 - y / down) * taps[1] + taps[1] - 1 - x / across;
            for output in 0..outputs {
                let filter = &mut weights[(phase * outputs + output) * filter_len..][..filter_len];
                for (input, taps) in filter.chunks_exact_mut(taps[0] * taps[1]).enumerate() {
                    taps[flipped] = given[(input * outputs + output) * area + tap];
                }
            }
        }
        let filter = PackedFilter::new(cpu, &weights, down * across * outputs, inputs, taps, 1);
        release(&self.weights);
        Some(PackedConvTranspose(self.clone(), filter.for_many_uses(cpu)))
    }
}

impl Kernel for PackedConvTranspose {
    fn run(&self, job: &Job) -> Option<Outputs> {
        let Self(work, filter) = self;
        let (image, shape) = (job.input(&work.input)?, job.shape()?);
        let (order, taps, strides) = (channels_last(image.rank()), work.taps(), work.strides);
        let cut = |(axis, &size): (usize, &usize)| {
            Some(work.operator.cut(&work.window, axis, &size.into())?.0 as usize)
        };
        let cuts =
            || pair(&image.shape[2..].iter().enumerate().map(cut).collect::<Option<Vec<_>>>()?, 0);
        let cuts = *job.derived(cuts)?;
        let (input, wanted) = (pair(&image.shape[2..], 1)?, pair(&shape[2..], 1)?);
        let image = job.dense(image.permuted(&order));
        // The zeros that fill up a short phase would make NaN of an infinity.
        let is_filled = (0..2).any(|axis| taps[axis] * strides[axis] > work.kernel[axis]);
        if is_filled && !image.values().iter().fold(true, |all, x| all & x.is_finite()) {
            return None;
        }
        let output = [0, 1].map(|axis| (cuts[axis] + wanted[axis]).div_ceil(strides[axis]));
        let pads_begin = taps.map(|taps| taps - 1);
        let window = Window2d { kernel: taps, strides: [1; 2], dilations: [1; 2], pads_begin };
        let (batch, channels) = (shape[0], shape[1]);
        let epilogue = kernels::Epilogue { bias: work.bias.as_deref(), ..Default::default() };
        let phases =
            job.make(&[batch, output[0], output[1], strides[0], strides[1], channels], |out| {
                let sizes = Sizes2d { batch, input, output };
                kernels::conv2d(job.cpu, image.values(), filter, &window, &sizes, out, &epilogue);
            });
        let whole = [batch, output[0] * strides[0], output[1] * strides[1], channels];
        let mut result = job.reshape(&phases.permuted(&[0, 1, 3, 2, 4, 5]), &whole)?;
        for axis in 0..2 {
            result = result.narrowed(axis + 1, cuts[axis]..cuts[axis] + wanted[axis]);
        }
        let shape: Axes = order.iter().map(|&axis| shape[axis]).collect();
        Some(smallvec![job.reshape(&result, &shape)?.unpermuted(&order)])
    }
}
