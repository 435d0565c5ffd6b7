//! Instance and group normalisation, with the channels last.

use super::prelude::*;
use super::window::channels_last;

#[derive(Clone)]
pub(crate) struct GroupNorm {
    operands: [Operand; 3],
    /// `None` is one for each channel.
    groups: Option<usize>,
    epsilon: f32,
}

impl GroupNorm {
    pub(super) fn plan(site: Site) -> Option<Found<Work>> {
        let (groups, epsilon) = match (site.call.get(), site.call.get()) {
            (Some(&operators::InstanceNormalization { epsilon }), _) => (None, epsilon),
            (_, Some(&operators::GroupNormalization { groups, epsilon, .. })) => {
                (Some(groups), epsilon)
            }
            _ => return None,
        };
        let operands = [site.operand(0)?, site.operand(1)?, site.operand(2)?];
        site.alone(Work::GroupNorm(GroupNorm { operands, groups, epsilon }))
    }
}

impl Kernel for GroupNorm {
    fn run(&self, job: &Job) -> Option<Outputs> {
        let [input, scale, bias] = self.operands.each_ref().map(|operand| job.input(operand));
        let (input, scale, bias) =
            (input.filter(|it| it.rank() > 2)?, job.dense(scale?), job.dense(bias?));
        let (channels, order) = (input.shape[1], channels_last(input.rank()));
        let groups = self.groups.unwrap_or(channels);
        // A parameter may have one element for each group.
        let spread = |list: &View| {
            let times = channels / list.len();
            job.make(&[channels], |out| {
                out.chunks_mut(times).zip(list.values()).for_each(|(out, &value)| out.fill(value));
            })
        };
        let (scale, bias, cpu) = (spread(&scale), spread(&bias), job.cpu);
        let (scale, bias) = (scale.values(), bias.values());
        let image_len = input.len() / input.shape[0];
        // Planes that lie together are normalised as rows.
        if input.is_dense() {
            let (plane, ones) =
                (image_len / channels, job.make(&[image_len / groups], |ones| ones.fill(1.0)));
            return Some(smallvec![job.make(&input.shape, |out| {
                kernels::layer_norm(
                    cpu,
                    input.values(),
                    ones.len(),
                    ones.values(),
                    None,
                    self.epsilon,
                    out,
                );
                for (out, (scale, bias)) in
                    out.chunks_exact_mut(plane).zip(scale.iter().zip(bias).cycle())
                {
                    out.iter_mut().for_each(|value| *value = *value * scale + bias);
                }
            })]);
        }
        let input = job.dense(input.permuted(&order));
        let output = job.make(&input.shape, |out| {
            cpu.for_each_chunk(out, image_len, |index, out| {
                let image = &input.values()[index * image_len..][..image_len];
                kernels::group_norm(cpu, image, groups, [scale, bias], self.epsilon, out);
            });
        });
        Some(smallvec![output.unpermuted(&order)])
    }
}
