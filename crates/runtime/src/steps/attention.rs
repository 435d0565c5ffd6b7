//! Attention, a few queries at a time, so that their scores stay in the cache.

use onnxsmith_kernels::{Cpu, Epilogue, Matrix, PackedMatrix, matmul_packed};

use super::matmul::stack_of;
use super::normalize::zero_nan_rows;
use super::prelude::*;

/// Enough to repay reading all keys and values, and a multiple of the kernels' tile.
const QUERIES_PER_BLOCK: usize = 48;

#[derive(Clone)]
pub(crate) struct Attention {
    queries: Operand,
    /// A column for each key.
    keys: Operand,
    values: Operand,
    scale: f32,
    mask: Option<Operand>,
    zeroes_nan: bool,
}

impl Attention {
    pub(super) fn plan(site: Site) -> Option<Found<Work>> {
        site.call.get::<operators::MatMul>()?;
        let Found { operator: found, nodes } =
            recognise::Attention::ending_at(site.graph, site.facts, site.node)?;
        // Constants are better packed once.
        let computed =
            |value| site.facts[value].tensor().is_none().then_some(Operand::Value(value));
        let attention = Attention {
            queries: site.operand_for(found.queries),
            keys: computed(found.keys)?,
            values: computed(found.values)?,
            scale: found.scale,
            mask: found.mask.map(|mask| site.operand_for(mask)),
            zeroes_nan: found.zeroes_nan,
        };
        Some(Found { operator: Work::Attention(attention), nodes })
    }

    fn attend(
        &self,
        cpu: &Cpu,
        [queries, keys, values]: [View; 3],
        mask: Option<View>,
        out: &mut [f32],
    ) {
        let [keys, values] = [keys, values].map(|view| PackedMatrix::new(cpu, view.matrix()));
        let (key_count, plain) = (keys.cols(), Epilogue::default());
        let mut scratch = vec![0.0; 2 * QUERIES_PER_BLOCK.min(queries.shape[0]) * key_count];
        for (block, out) in out.chunks_mut(QUERIES_PER_BLOCK * values.cols()).enumerate() {
            let (first, count) = (block * QUERIES_PER_BLOCK, out.len() / values.cols());
            let (scores, weights) =
                scratch[..2 * count * key_count].split_at_mut(count * key_count);
            let rows = |view: &View| view.narrowed(0, first..first + count);
            matmul_packed(cpu, rows(&queries).matrix(), &keys, scores, &plain);
            self.scale_and_mask(scores, mask.as_ref().map(rows));
            kernels::softmax(cpu, scores, key_count, weights);
            if self.zeroes_nan {
                zero_nan_rows(weights, key_count);
            }
            matmul_packed(cpu, Matrix::new(weights, count, key_count), &values, out, &plain);
        }
    }

    fn scale_and_mask(&self, scores: &mut [f32], mask: Option<View>) {
        let scale = self.scale;
        let Some(mask) = mask else {
            if scale != 1.0 {
                scores.iter_mut().for_each(|score| *score *= scale);
            }
            return;
        };
        let addends = mask.values();
        for (row, scores) in scores.chunks_exact_mut(mask.shape[1]).enumerate() {
            let (scores, addends) = (scores.iter_mut(), &addends[row * mask.strides[0]..]);
            let apply = |score: &mut f32, addend: f32| *score = *score * scale + addend;
            match mask.strides[1] {
                0 => scores.for_each(|score| apply(score, addends[0])),
                1 => scores.zip(addends).for_each(|(score, &addend)| apply(score, addend)),
                step => scores.enumerate().for_each(|(i, score)| apply(score, addends[i * step])),
            }
        }
    }
}

impl Kernel for Attention {
    fn run(&self, job: &Job) -> Option<Vec<View>> {
        let shape = job.shape()?;
        let (stack, &[rows, columns]) = shape.split_last_chunk()?;
        let [queries, keys, values] =
            [&self.queries, &self.keys, &self.values].map(|operand| stack_of(job, operand, stack));
        let factors = [queries?, keys?, values?];
        let key_count = factors[2].shape[stack.len()];
        // The mask has stretched the scores.
        if factors[0].shape[stack.len()] != rows || factors[1].shape[stack.len() + 1] != key_count {
            return None;
        }
        let mask = job.optional(self.mask.as_ref(), |mask| {
            mask.broadcast(&[stack, &[rows, key_count]].concat())
        })?;
        let cpu = job.cpu;
        Some(vec![job.make(&shape, |out| {
            cpu.for_each_chunk(out, rows * columns, |head, out| {
                let of_head = |view: &View| view.stacked(head);
                self.attend(cpu, factors.each_ref().map(of_head), mask.as_ref().map(of_head), out);
            });
        })])
    }
}
