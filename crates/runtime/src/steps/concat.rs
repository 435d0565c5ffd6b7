//! Concatenation, in the layout of the largest part.

use super::prelude::*;
use crate::walk::VALUES_PER_TASK;

type Parts<T> = SmallVec<[T; 8]>;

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
    fn run(&self, job: &Job) -> Option<Outputs> {
        let parts: Parts<View> =
            self.parts.iter().map(|part| job.input(part)).collect::<Option<_>>()?;
        let largest = parts.iter().max_by_key(|part| part.len())?;
        let (axis, order, shape) = (largest.axis(self.axis), largest.order(), job.shape()?);
        let blocks: usize =
            order.iter().take_while(|&&outer| outer != axis).map(|&outer| shape[outer]).product();
        let shape: Axes = order.iter().map(|&axis| shape[axis]).collect();
        let as_rows = |part: &View| {
            let rows = job.reshape(&part.permuted(&order), &[blocks, part.len() / blocks])?;
            Some(if rows.strides[1] == 1 { rows } else { job.dense(rows) })
        };
        let parts: Parts<View> = parts.iter().map(as_rows).collect::<Option<_>>()?;
        let parts: Parts<_> =
            parts.iter().map(|it| (it.values(), it.shape[1], it.strides[0])).collect();
        let output = job.make(&shape, |out| {
            let block_len = out.len() / blocks;
            let per_task = VALUES_PER_TASK.div_ceil(block_len);
            job.cpu.for_each_chunk(out, per_task * block_len, |task, out| {
                for (index, mut block) in (task * per_task..).zip(out.chunks_exact_mut(block_len)) {
                    for &(values, len, stride) in &parts {
                        let own;
                        (own, block) = block.split_at_mut(len);
                        own.copy_from_slice(&values[index * stride..][..len]);
                    }
                }
            });
        });
        Some(smallvec![output.unpermuted(&order)])
    }
}
