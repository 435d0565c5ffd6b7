//! Pools and spatial means. Their results are channels-last.

use onnxsmith_ops::operators::{Pooling, Reduction, Window};

use super::prelude::*;
use super::window::{Sweep, channels_last};

#[derive(Clone)]
pub(crate) struct Pool {
    input: Operand,
    window: Window,
    pooling: Pooling,
}

impl Pool {
    pub(super) fn plan(site: Site) -> Option<Found<Work>> {
        let operators::Pool { pooling, window } = site.call.get::<operators::Pool>()?.clone();
        if let Pooling::MaxWithIndices { .. } = pooling {
            return None;
        }
        site.alone(Work::Pool(Pool { input: site.operand(0)?, window, pooling }))
    }
}

impl Kernel for Pool {
    fn run(&self, job: &Job) -> Option<Outputs> {
        let input = job.input(&self.input)?;
        let channels = input.shape[1];
        let Sweep { image, order, window, pads_end, sizes, output_shape } =
            Sweep::new(job, &input, &self.window, channels)?;
        let output = job.make(&output_shape, |out| match self.pooling {
            Pooling::Average { count_padding } => {
                let counted = count_padding.then_some(pads_end);
                kernels::average_pool2d(
                    job.cpu,
                    image.values(),
                    channels,
                    &window,
                    &sizes,
                    counted,
                    out,
                );
            }
            _ => kernels::max_pool2d(job.cpu, image.values(), channels, &window, &sizes, out),
        });
        Some(smallvec![output.unpermuted(&order)])
    }
}

/// The mean over all axes but the first two.
#[derive(Clone)]
pub(crate) struct Mean {
    input: Operand,
}

impl Mean {
    pub(super) fn plan(site: Site) -> Option<Found<Work>> {
        let reduction = match site.call.get::<operators::Reduce>() {
            Some(reduce) => {
                let reduced = site
                    .call
                    .with_facts(|value| &site.facts[value], |inputs| reduce.reduced_axes(inputs));
                let [false, false, ref spatial @ ..] = reduced.ok()?[..] else { return None };
                (!spatial.contains(&false)).then_some(reduce.reduction)?
            }
            None => site.call.get::<operators::GlobalPool>()?.reduction,
        };
        site.alone(Work::Mean(Mean {
            input: site.operand(0).filter(|_| reduction == Reduction::Mean)?,
        }))
    }
}

impl Kernel for Mean {
    fn run(&self, job: &Job) -> Option<Outputs> {
        let input = job.input(&self.input)?;
        let &[batch, channels] = input.shape.first_chunk()?;
        let image = job.dense(input.permuted(&channels_last(input.rank())));
        let pixels = input.len() / (batch * channels);
        Some(smallvec![job.make(job.shape()?, |out| {
            kernels::global_average_pool(job.cpu, image.values(), batch, pixels, channels, out);
        })])
    }
}
