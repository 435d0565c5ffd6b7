//! MultiHeadAttention: attention whose operands are projected, but for their bias.

use super::attending::{Attending, Masks};
use super::{has_output, refuse_operands};
use crate::operators::Binary;
use crate::operators::attention::heads::*;
use crate::operators::prelude::*;
use crate::operators::steps::*;

const BIAS: usize = 3;
const MASK: usize = 4;
const SCORE_BIAS: usize = 5;
const PAST: [usize; 2] = [6, 7];

#[derive(Clone, Copy, Debug)]
pub struct MultiHeadAttention {
    pub attending: Attending,
    pub outputs: usize,
}

impl MultiHeadAttention {
    /// The last operand given holds the missing ones too, on an axis after that of the heads.
    fn unstacked(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let first = usize::from(inputs.get(1).is_some());
        let facts = b.facts(inputs);
        let [batch, tokens, _, _, features] = axes_of(&facts, first)?;
        let (heads, count) = (self.attending.heads.into(), (3 - first).into());
        expect_shape(&facts, first, &[&batch, &tokens, &heads, &count, &features])?;
        let mut operands = inputs.clone();
        for index in first..3 {
            let part = pick(b, inputs[first], 3, (index - first) as i64)?;
            operands = operands.with(index, Some(pack(b, part)?));
        }
        self.infer(&b.facts(&operands))?;
        self.unfused(b, &operands)
    }

    fn unfused(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        if inputs.get(2).is_none() {
            return self.unstacked(b, inputs);
        }
        let mut heads = [inputs[0], inputs[1], inputs[2]];
        // Keys and values that come split into heads have had their bias.
        let packed = if b.fact(inputs[1]).rank()? == 3 { 3 } else { 1 };
        let widths = [size(b, inputs[0], 2)?, size(b, inputs[0], 2)?, size(b, inputs[2], -1)?];
        let biases = inputs.get(BIAS).map(|&bias| parts(b, bias, 0, widths)).transpose()?;
        for (index, part) in heads.iter_mut().enumerate().take(packed) {
            let biased = plus(b, *part, biases.map(|biases| biases[index]).as_ref())?;
            *part = split_heads(b, biased, self.attending.heads)?;
        }
        for (part, past) in heads[1..].iter_mut().zip(PAST) {
            *part = after_past(b, inputs.get(past), *part)?;
        }
        let offset =
            if self.attending.is_causal { self.causal_offset(b, inputs, heads)? } else { None };
        let masks = Masks {
            padding: inputs.get(MASK).copied(),
            bias: inputs.get(SCORE_BIAS).copied(),
            offset,
        };
        let y = self.attending.attend(b, heads, masks)?;
        Ok([y, heads[1], heads[2]].into_iter().take(self.outputs).collect())
    }

    /// The queries follow the past keys. A single query sees all keys, however many are new.
    fn causal_offset(
        &self,
        b: &mut Builder,
        inputs: &Operands<ValueId>,
        [query, key, _]: [ValueId; 3],
    ) -> Result<Option<ValueId>> {
        let past = inputs.get(PAST[0]).map(|&past| size(b, past, 2)).transpose()?;
        let (queries, new_keys) = (&b.fact(query).dims()?[2], b.fact(inputs[1]));
        if queries.differs(&Dim::ONE) || *queries == new_keys.dims()?[new_keys.axis(-2)?] {
            return Ok(past);
        }
        let operands = [size(b, query, 2)?, b.ints(&[2])];
        let is_single = b.add(Binary::LESS, operands)?;
        let factors = [b.cast(is_single, DType::I64)?, size(b, key, 2)?];
        let beyond = b.add(Binary::MUL, factors)?;
        plus(b, beyond, past.as_ref()).map(Some)
    }
}

impl Operator for MultiHeadAttention {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[Expansion { name: "heads, matrix products and a Softmax", build: Self::unfused }]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        refuse_operands(node, &[(8, "past_sequence_length"), (9, "cache_indirection")])?;
        if has_output(node, 3) {
            return Err(node.unimplemented("qk"));
        }
        let has = |index| node.operands.get(index).is_some();
        ensure!(has(1) || !has(2), Form, "values need their keys");
        ensure!(has(PAST[0]) == has(PAST[1]), Form, "past keys and past values go together");
        Ok(MultiHeadAttention { attending: Attending::read(node)?, outputs: node.output_count() })
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        if inputs.get(2).is_none() {
            return crate::derive::infer(self, inputs);
        }
        let count = self.attending.heads;
        let [batch, queries, hidden] = axes_of(inputs, 0)?;
        let (heads, features) = (Dim::from(count), equal_part(&hidden, count, 0)?);
        let ([_, _, new, _], [_, _, _, value_size]) =
            (head_axes(inputs, 1, Some(count))?, head_axes(inputs, 2, Some(count))?);
        let is_packed = inputs[1].rank()? == 3;
        let has_past = inputs.get(PAST[0]).is_some();
        ensure!(
            is_packed || !has_past,
            Unsupported,
            "onnxsmith does not implement a past for keys that are split into heads"
        );
        let earlier = if has_past { axes_of::<4>(inputs, PAST[0])?[2].clone() } else { Dim::ZERO };
        for (index, size) in [(1, &features), (2, &value_size)] {
            if is_packed {
                expect_shape(inputs, index, &[&batch, &new, &(size * count)])?;
            } else {
                expect_shape(inputs, index, &[&batch, &heads, &new, size])?;
            }
            expect_shape(inputs, PAST[index - 1], &[&batch, &heads, &earlier, size])?;
        }
        let (keys, width) = (earlier + new, &value_size * count);
        expect_shape(inputs, BIAS, &[&(hidden * 2 + &width)])?;
        self.attending.check_masks(inputs, [MASK, SCORE_BIAS], [&batch, &queries, &keys])?;
        let cache = |size: Dim| vec![batch.clone(), heads.clone(), keys.clone(), size];
        let shapes = [vec![batch.clone(), queries, width], cache(features), cache(value_size)];
        Ok(shapes.into_iter().take(self.outputs).map(|shape| inputs[0].reshaped(shape)).collect())
    }
}
