//! Attention. Its result has the heads inside the queries, where the next product wants them.

use onnxsmith_graph::{NodeId, ValueId};

use super::matmul::stack_of;
use super::prelude::*;

#[derive(Clone)]
pub struct Attention {
    pub queries: Operand,
    /// A column for each key.
    pub keys: Operand,
    pub values: Operand,
    pub scale: f32,
    /// Numbers by which the queries and keys are multiplied first.
    pub factors: Vec<Operand>,
    pub mask: Option<Operand>,
    pub zeroes_nan: bool,
}

impl Attention {
    pub(super) fn plan(site: Site) -> Option<Found<Work>> {
        site.call.get::<operators::MatMul>()?;
        let Found { operator: mut found, mut nodes } =
            recognise::Attention::ending_at(site.graph, site.facts, site.node)?;
        let (mut factors, is_distinct) = (Vec::new(), found.queries != found.keys);
        for side in [&mut found.queries, &mut found.keys] {
            let is_own = |reader| nodes.contains(&reader);
            if let Some((node, [unscaled, factor])) = scaling(site, *side)
                && site.graph.sole_consumer(*side).is_some_and(is_own)
                && is_distinct
                && ![Some(found.values), found.mask].contains(&Some(*side))
            {
                *side = unscaled;
                nodes.push(node);
                factors.push(site.operand_for(factor));
            }
        }
        // Constants are better packed once.
        let computed =
            |value| site.facts[value].tensor().is_none().then_some(Operand::Value(value));
        let attention = Attention {
            queries: site.operand_for(found.queries),
            keys: computed(found.keys)?,
            values: computed(found.values)?,
            scale: found.scale,
            factors,
            mask: found.mask.map(|mask| site.operand_for(mask)),
            zeroes_nan: found.zeroes_nan,
        };
        Some(Found { operator: Work::Attention(attention), nodes })
    }
}

/// The Mul that gives a value from a computed tensor and one number, and those two.
fn scaling(site: Site, value: ValueId) -> Option<(NodeId, [ValueId; 2])> {
    let (node, call) = site.sole_source(value)?;
    call.get::<operators::Binary>().filter(|&&it| it == operators::Binary::MUL)?;
    let [a, b] = [call.value(0)?, call.value(1)?];
    let is_scaling = |&[tensor, number]: &[ValueId; 2]| {
        let (tensor, number) = (&site.facts[tensor], &site.facts[number]);
        tensor.tensor().is_none()
            && number.fixed_len() == Some(1)
            && number.rank().is_ok_and(|rank| rank < 2)
    };
    Some((node, [[a, b], [b, a]].into_iter().find(is_scaling)?))
}

impl Kernel for Attention {
    fn run(&self, job: &Job) -> Option<Outputs> {
        let shape = job.shape()?;
        let (stack, &[rows, columns]) = shape.split_last_chunk()?;
        let [queries, keys, values] =
            [&self.queries, &self.keys, &self.values].map(|operand| stack_of(job, operand, stack));
        let operands = [queries?, keys?, values?];
        let key_count = operands[2].shape[stack.len()];
        // The mask has stretched the scores.
        if operands[0].shape[stack.len()] != rows || operands[1].shape[stack.len() + 1] != key_count
        {
            return None;
        }
        let mask = job.optional(self.mask.as_ref(), |mask| {
            mask.broadcast(&joined(&[stack, &[rows, key_count]]))
        })?;
        let mut scale = self.scale;
        for factor in &self.factors {
            // Any other factor might have kept the product in range.
            let &[factor] = job.input(factor)?.values() else { return None };
            scale *= Some(factor).filter(|factor| (1e-6..1e6).contains(&factor.abs()))?;
        }
        let head = |index: usize| {
            let [queries, keys, values] = operands.each_ref().map(|view| view.stacked(index));
            let mask = mask.as_ref().map(|mask| mask.stacked(index));
            kernels::Head { queries, keys, values, mask, scale, zeroes_nan: self.zeroes_nan }
        };
        let (mut order, mut heads): (Axes, _) = ((0..shape.len()).collect(), 1);
        if let &[_, .., last] = stack {
            order.swap(stack.len() - 1, stack.len());
            heads = last;
        }
        let sizes = [stack.iter().product::<usize>() / heads, rows, heads, columns];
        let stored: Axes = order.iter().map(|&axis| shape[axis]).collect();
        let output = job.make(&stored, |out| kernels::attention(job.cpu, sizes, head, out));
        Some(smallvec![output.unpermuted(&order)])
    }
}
