//! Padding, in the layout of the input.

use onnxsmith_ops::Operands;
use onnxsmith_ops::operators::PadMode;

use super::prelude::*;

#[derive(Clone)]
pub(crate) struct Pad {
    operands: Operands<Operand>,
    mode: PadMode,
}

impl Pad {
    pub(super) fn plan(site: Site) -> Option<Found<Work>> {
        let &operators::Pad { mode } = site.call.get()?;
        site.alone(Work::Pad(Pad { operands: site.call.operands.clone(), mode }))
    }

    /// Fills `out`, given the size and the amounts of each of its axes.
    fn fill(&self, from: &[f32], out: &mut [f32], axes: &[[usize; 3]], filler: f32) {
        let Some(&[size, before, after]) = axes.first().filter(|_| from.len() < out.len()) else {
            return out.copy_from_slice(from);
        };
        let (from_len, len) = (from.len() / size, out.len() / (before + size + after));
        let inside = &mut out[before * len..][..size * len];
        if from_len == len {
            inside.copy_from_slice(from);
        } else {
            for (from, out) in from.chunks_exact(from_len).zip(inside.chunks_exact_mut(len)) {
                self.fill(from, out, &axes[1..], filler);
            }
        }
        for place in (0..before).chain(before + size..before + size + after) {
            let (offset, size) = (place as isize - before as isize, size as isize);
            let source = match self.mode {
                PadMode::Constant => {
                    out[place * len..][..len].fill(filler);
                    continue;
                }
                PadMode::Edge => offset.clamp(0, size - 1),
                PadMode::Wrap => offset.rem_euclid(size),
                PadMode::Reflect => offset.abs().min(2 * (size - 1) - offset),
            };
            let start = (before + source as usize) * len;
            out.copy_within(start..start + len, place * len);
        }
    }
}

impl Kernel for Pad {
    fn run(&self, job: &Job) -> Option<Outputs> {
        let input = job.input(self.operands.get(0)?)?;
        let filler = job.optional(self.operands.get(2), Some)?.map_or(0.0, |it| it.values()[0]);
        let amounts =
            || operators::Pad::fixed_amounts(&job.facts_of(&self.operands)?.map(|fact| fact)).ok();
        let (amounts, order) = (job.derived(amounts)?, input.order());
        let axis = |&axis: &usize| {
            let (size, (before, after)) = (input.shape[axis], amounts[axis]);
            let [before, after] = [usize::try_from(before).ok()?, after.try_into().ok()?];
            (self.mode != PadMode::Reflect || before.max(after) < size)
                .then_some([size, before, after])
        };
        let axes: Axes<_> = order.iter().map(axis).collect::<Option<_>>()?;
        let shape: Axes = axes.iter().map(|parts| parts.iter().sum()).collect();
        let input = job.dense(input.permuted(&order));
        Some(smallvec![
            job.make(&shape, |out| self.fill(input.values(), out, &axes, filler))
                .unpermuted(&order),
        ])
    }
}
