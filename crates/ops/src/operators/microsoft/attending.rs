//! The masks and the scores that Attention and MultiHeadAttention share.

use crate::operators::attention::heads::*;
use crate::operators::elementwise::broadcast::check_stretches;
use crate::operators::prelude::*;
use crate::operators::steps::*;
use crate::operators::{Binary, Where};

/// How the queries attend to the keys, once all are split into heads.
#[derive(Clone, Copy, Debug)]
pub struct Attending {
    pub heads: i64,
    pub scale: Option<f32>,
    /// What is added to the score of a masked key. It is finite, so a row may be masked whole.
    pub penalty: f32,
    pub is_causal: bool,
}

/// The optional operands that act on the scores.
pub(super) struct Masks {
    pub(super) padding: Option<ValueId>,
    pub(super) bias: Option<ValueId>,
    /// The position of the first query, if that is not 0.
    pub(super) offset: Option<ValueId>,
}

impl Attending {
    pub(super) fn read(node: &Reader) -> Result<Attending> {
        Ok(Attending {
            heads: node.required_count("num_heads")?,
            scale: node.float("scale").filter(|&scale| scale != 0.0),
            penalty: node.float("mask_filter_value").unwrap_or(-10000.0),
            is_causal: node.flag("unidirectional").unwrap_or(false),
        })
    }

    /// The result, with the heads side by side.
    pub(super) fn attend(
        &self,
        b: &mut Builder,
        [query, key, value]: [ValueId; 3],
        masks: Masks,
    ) -> Result<ValueId> {
        let lowest = lowest(b, query)?;
        let (seen, mut penalties) = (b.scalar(0, query)?, None);
        if let Some(mask) = masks.padding {
            let is_token = tokens_of(b, mask, query, key)?;
            let penalty = b.scalar(f64::from(self.penalty).max(lowest), query)?;
            penalties = Some(b.add(Where, [is_token, seen, penalty])?);
        }
        let sight =
            Sight { offset: masks.offset, ahead: self.is_causal.then_some(0), ..Sight::default() };
        if let Some(is_later) = sight.hidden(b, query, key)? {
            let unseen = b.scalar(lowest, query)?;
            penalties = Some(b.add(Where, [is_later, unseen, penalties.unwrap_or(seen)])?);
        }
        if let Some(bias) = masks.bias {
            penalties = Some(plus(b, bias, penalties.as_ref())?);
        }
        let scores = scores(b, query, key, self.scale)?;
        let masked = plus(b, scores, penalties.as_ref())?;
        let weights = b.add(OVER_KEYS, [masked])?;
        let y = mix(b, weights, value, query)?;
        merge_heads(b, y)
    }

    /// Checks a mask and the bias of the scores, at their positions among the operands.
    pub(super) fn check_masks(
        &self,
        inputs: &Operands<&Fact>,
        [mask, bias]: [usize; 2],
        [batch, queries, keys]: [&Dim; 3],
    ) -> Result<()> {
        let scores = [batch.clone(), self.heads.into(), queries.clone(), keys.clone()];
        check_stretches(bias, &axes_of::<4>(inputs, bias)?, &scores)?;
        let Some(Ok(dims)) = inputs.get(mask).map(|mask| mask.dims()) else { return Ok(()) };
        match dims {
            [len] if !len.differs(batch) || !len.differs(&(batch * 2)) => Ok(()),
            [len] if !len.differs(&(batch * 3 + 2)) => {
                Err(fault!(Unsupported, "onnxsmith does not implement masks of cumulative lengths")
                    .at_input(mask, ""))
            }
            [_, _] => check_stretches(mask, dims, &[batch.clone(), keys.clone()]),
            [_, _, _] => expect_shape(inputs, mask, &[batch, queries, keys]),
            [_, _, side, _] if !keys.exceeds(side) => {
                expect_shape(inputs, mask, &[batch, &Dim::ONE, side, side])
            }
            _ => Err(fault!(Operands, "this is no mask for {batch} sequences of {keys} keys")
                .at_input(mask, "")),
        }
    }
}

/// True where a mask of any form lets a query see a key.
fn tokens_of(b: &mut Builder, mask: ValueId, query: ValueId, key: ValueId) -> Result<ValueId> {
    let flags = match b.fact(mask).rank()? {
        1 => return between_bounds(b, mask, key),
        2 => unsqueeze(b, mask, &[1, 2])?,
        3 => unsqueeze(b, mask, &[1])?,
        // It covers the longest sequences, of which the queries are the last rows so far.
        _ => {
            let (queries, keys) = (size(b, query, 2)?, size(b, key, 2)?);
            let first = b.add(Binary::SUB, [keys, queries])?;
            let rows = slice(b, mask, 2, [first, keys])?;
            chunks::<1>(b, rows, 3, keys)?[0]
        }
    };
    let zero = b.scalar(0, flags)?;
    b.add(Binary::GREATER, [flags, zero])
}

/// For a list of where each sequence ends, which another of where each starts may follow.
fn between_bounds(b: &mut Builder, list: ValueId, key: ValueId) -> Result<ValueId> {
    let keys = size(b, key, 2)?;
    let keys = indices(b, keys)?;
    if b.fact(list).dims()?[0] == b.fact(key).dims()?[0] {
        let ends = per_sequence(b, list)?;
        return b.add(Binary::LESS, [keys, ends]);
    }
    let (list, batch, len) = (b.cast(list, DType::I64)?, size(b, key, 0)?, size(b, list, 0)?);
    // Each of these steps fails for any other length than one or two numbers for each sequence.
    let sizes = [b.add(Binary::DIV, [len, batch])?, batch];
    let (rows, two) = (reshape(b, list, &sizes)?, b.ints(&[2]));
    let rows = expand(b, rows, &[two, batch])?;
    let factors = [pick(b, rows, 0, 1)?, b.with_scalar(Binary::SUB, sizes[0], 1)?];
    let (ends, starts) = (pick(b, rows, 0, 0)?, b.add(Binary::MUL, factors)?);
    let before = b.with_scalar(Binary::SUB, starts, 1)?;
    let (before, ends) = (per_sequence(b, before)?, per_sequence(b, ends)?);
    let inside = [b.add(Binary::GREATER, [keys, before])?, b.add(Binary::LESS, [keys, ends])?];
    b.add(Binary::AND, inside)
}
