//! Attention with its projections.

use super::attending::{Attending, Masks};
use super::{refuse_flags, refuse_operands};
use crate::operators::attention::heads::*;

use crate::operators::MatMul;
use crate::operators::prelude::*;
use crate::operators::steps::*;

const MASK: usize = 3;
const PAST: usize = 4;
const SCORE_BIAS: usize = 5;

/// The second output is the cache: keys and values, stacked.
#[derive(Clone, Copy, Debug)]
pub struct Attention {
    pub attending: Attending,
    /// The widths of the queries, keys and values. By default each has a third of the weights.
    pub widths: Option<[i64; 3]>,
    pub outputs: usize,
}

impl Attention {
    fn unfused(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let product = b.add(MatMul, [inputs[0], inputs[1]])?;
        let projected = plus(b, product, inputs.get(2))?;
        self.after_projection(b, projected, inputs)
    }

    /// The outputs, given the queries, keys and values side by side.
    pub(crate) fn after_projection(
        &self,
        b: &mut Builder,
        projected: ValueId,
        inputs: &Operands<ValueId>,
    ) -> Result<Vec<ValueId>> {
        let widths = match self.widths {
            Some(widths) => widths.map(|width| b.ints(&[width])),
            None => [part_size(b, inputs[1], 1, 3)?; 3],
        };

        let mut heads = parts(b, projected, 2, widths)?;
        for (index, part) in heads.iter_mut().enumerate() {
            *part = split_heads(b, *part, self.attending.heads)?;
            if let (Some(&past), 1..) = (inputs.get(PAST), index) {
                let past = pick(b, past, 0, index as i64 - 1)?;
                *part = after_past(b, Some(&past), *part)?;
            }
        }
        let past = inputs.get(PAST).filter(|_| self.attending.is_causal);
        let offset = past.map(|&past| size(b, past, 3)).transpose()?;
        let masks = Masks {
            padding: inputs.get(MASK).copied(),
            bias: inputs.get(SCORE_BIAS).copied(),
            offset,
        };
        let mut outputs = vec![self.attending.attend(b, heads, masks)?];
        if self.outputs > 1 {
            outputs.push(stack(b, &heads[1..], 0)?);
        }
        Ok(outputs)
    }
}

impl Operator for Attention {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[Expansion { name: "projections, matrix products and a Softmax", build: Self::unfused }]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        refuse_flags(node, &["do_rotary", "past_present_share_buffer"])?;
        refuse_operands(node, &[(6, "past_sequence_length")])?;
        node.ignore("rotary_embedding_dim");
        let widths = match node.ints("qkv_hidden_sizes").as_deref() {
            None | Some([]) => None,
            Some(&[query @ 1..=0xffff_ffff, key, value @ 1..=0xffff_ffff]) if query == key => {
                Some([query, key, value])
            }
            Some(_) => {
                let fault = fault!(
                    Operands,
                    "it needs three positive widths, of which the first two are equal"
                );
                return Err(fault.at_attribute("qkv_hidden_sizes", ""));
            }
        };
        Ok(Attention { attending: Attending::read(node)?, widths, outputs: node.output_count() })
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let ([batch, tokens, features], [_, total]) = (axes_of(inputs, 0)?, axes_of(inputs, 1)?);
        let (key_width, value_width, total) = match self.widths {
            Some([_, key, value]) => (key.into(), value.into(), (2 * key + value).into()),
            None => (equal_part(&total, 3, 1)?, equal_part(&total, 3, 1)?, total),
        };
        expect_shape(inputs, 1, &[&features, &total])?;
        expect_shape(inputs, 2, &[&total])?;
        let heads = self.attending.heads;
        let (head_size, value_size) =
            (equal_part(&key_width, heads, 1)?, equal_part(&value_width, heads, 1)?);
        let has_cache = inputs.get(PAST).is_some() || self.outputs > 1;
        ensure!(
            !has_cache || !head_size.differs(&value_size),
            Operands,
            "a cache needs keys and values of one width"
        );
        let earlier = if inputs.get(PAST).is_some() {
            axes_of::<5>(inputs, PAST)?[3].clone()
        } else {
            Dim::ZERO
        };
        let mut cache = [2.into(), batch.clone(), heads.into(), earlier, head_size];
        expect_shape(inputs, PAST, &cache.each_ref())?;
        cache[3] = &cache[3] + &tokens;
        self.attending.check_masks(inputs, [MASK, SCORE_BIAS], [&batch, &tokens, &cache[3]])?;
        let shapes = [vec![batch, tokens, value_width], cache.to_vec()];
        Ok(shapes.into_iter().take(self.outputs).map(|shape| inputs[0].reshaped(shape)).collect())
    }
}
