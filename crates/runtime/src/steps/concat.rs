//! Concatenation, in the layout of the largest part.

use super::prelude::*;

#[derive(Clone)]
pub(crate) struct Concat {
    parts: Vec<Operand>,
    axis: i64,
}

impl Concat {
    pub(super) fn plan(site: Site) -> Option<Found<Work>> {
        let &operators::Concat { axis } = site.call.get()?;
        site.alone(Work::Concat(Concat {
            parts: site.call.operands.iter().cloned().collect(),
            axis,
        }))
    }
}

impl Kernel for Concat {
    fn run(&self, job: &Job) -> Option<Vec<View>> {
        let parts: Vec<View> =
            self.parts.iter().map(|part| job.input(part)).collect::<Option<_>>()?;
        let largest = parts.iter().max_by_key(|part| part.len())?;
        let (axis, order, shape) = (largest.axis(self.axis), largest.order(), job.shape()?);
        let blocks: usize =
            order.iter().take_while(|&&outer| outer != axis).map(|&outer| shape[outer]).product();
        let shape: Vec<usize> = order.iter().map(|&axis| shape[axis]).collect();
        let output = job.make(&shape, |out| {
            let (block_len, mut start) = (out.len() / blocks, 0);
            for part in parts.iter().map(|part| job.dense(part.permuted(&order))) {
                let len = part.len() / blocks;
                for (block, values) in
                    out.chunks_exact_mut(block_len).zip(part.values().chunks_exact(len))
                {
                    block[start..][..len].copy_from_slice(values);
                }
                start += len;
            }
        });
        Some(vec![output.unpermuted(&order)])
    }
}
