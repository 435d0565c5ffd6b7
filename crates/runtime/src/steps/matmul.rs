//! Products of two stacks of matrices, read at their own strides.

use super::prelude::*;

#[derive(Clone)]
pub(crate) struct MatMul {
    factors: [Operand; 2],
}

impl MatMul {
    pub(super) fn plan(site: Site) -> Option<Found<Work>> {
        site.call.get::<operators::MatMul>()?;
        site.alone(Work::MatMul(MatMul { factors: [site.operand(0)?, site.operand(1)?] }))
    }
}

/// An operand as a stack of matrices, stretched to the given leading axes.
pub(super) fn stack_of(job: &Job, operand: &Operand, stack: &[usize]) -> Option<View> {
    let view = job.input(operand)?;
    view.broadcast(&joined(&[stack, view.shape.last_chunk::<2>()?]))
}

impl Kernel for MatMul {
    fn run(&self, job: &Job) -> Option<Outputs> {
        let shape = job.shape()?;
        let (stack, &[rows, columns]) = shape.split_last_chunk()?;
        let (a, b) =
            (stack_of(job, &self.factors[0], stack)?, stack_of(job, &self.factors[1], stack)?);
        let cpu = job.cpu;
        // With one matrix on the right, all rows on the left make one product.
        if b.strides[..stack.len()].iter().all(|&stride| stride == 0) {
            let depth = b.shape[stack.len()];
            let (a, b) = (job.reshape(&a, &[a.len() / depth, depth])?, b.stacked(0));
            return Some(smallvec![job.make(shape, |out| kernels::matmul(
                cpu,
                a.matrix(),
                b,
                out
            ))]);
        }
        Some(smallvec![job.make(shape, |out| {
            cpu.for_each_chunk(out, rows * columns, |index, out| {
                kernels::matmul(cpu, a.stacked(index), b.stacked(index), out);
            });
        })])
    }
}
