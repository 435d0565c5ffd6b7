//! GroupQueryAttention: causal attention with a cache that each sequence fills to its own length.
//!
//! The cache that it gives is as long as the one that it takes, or as the longest sequence if that
//! is longer. It holds zeros after a sequence's last token.

use super::cache::{cache_rows, larger, updated_cache};
use super::{has_output, refuse_flags, refuse_operands};
use crate::operators::attention::heads::*;
use crate::operators::elementwise::broadcast::check_stretches;
use crate::operators::prelude::*;
use crate::operators::steps::*;
use crate::operators::{Binary, RotaryEmbedding, Where};

const PAST: [usize; 2] = [3, 4];
const LAST_POSITIONS: usize = 5;
const LONGEST: usize = 6;
const TABLES: [usize; 2] = [7, 8];
const POSITIONS: usize = 9;
const SCORE_BIAS: usize = 10;
const SINKS: usize = 11;

#[derive(Clone, Copy, Debug)]
pub struct GroupQueryAttention {
    pub heads: i64,
    pub key_heads: i64,
    pub scale: Option<f32>,
    pub softcap: f32,
    /// How many keys a query sees, its own included.
    pub window: Option<i64>,
    pub is_causal: bool,
    pub rotates: bool,
    pub interleaved: bool,
    /// The Softmax has one more score, of 0 unless an operand gives one for each head.
    pub has_sink: bool,
    pub outputs: usize,
}

impl GroupQueryAttention {
    fn unfused(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let [mut query, mut key, value] = self.heads_of(b, inputs)?;
        // The new tokens end each sequence, but for a first prompt, which is padded on the right.
        let last = b.cast(inputs[LAST_POSITIONS], DType::I64)?;
        let (batch, tokens) = (size(b, query, 0)?, size(b, query, 2)?);
        let last = reshape(b, last, &[batch])?;
        let lengths = b.with_scalar(Binary::ADD, last, 1)?;
        let bounds = [b.add(Binary::SUB, [lengths, tokens])?, b.ints(&[0])];
        let starts = larger(b, bounds)?;
        if self.rotates {
            [query, key] = self.rotated(b, inputs, [query, key], starts)?;
        }
        let rows = cache_rows(b, inputs.get(PAST[0]), key, starts, inputs[LONGEST])?;
        let key = updated_cache(b, inputs.get(PAST[0]), key, rows)?;
        let value = updated_cache(b, inputs.get(PAST[1]), value, rows)?;

        let raw = scores(b, query, key, self.scale)?;
        let mut scores = capped(b, raw, self.softcap)?;
        if let Some(&bias) = inputs.get(SCORE_BIAS) {
            let bias = pad_to_match(b, bias, (key, 2), 0.0)?;
            scores = b.add(Binary::ADD, [scores, bias])?;
        }
        let sight = Sight {
            offset: Some(per_sequence(b, starts)?),
            behind: self.window.map(|window| window - 1),
            ahead: self.is_causal.then_some(0),
            last_key: Some(per_sequence(b, last)?),
        };
        if let Some(hidden) = sight.hidden(b, query, key)? {
            // A padding token may see no key, and must not give NaN.
            let unseen = b.scalar(lowest(b, scores)?, scores)?;
            scores = b.add(Where, [hidden, unseen, scores])?;
        }
        let weights = self.weights(b, scores, inputs.get(SINKS))?;
        let y = mix(b, weights, value, query)?;
        Ok([merge_heads(b, y)?, key, value].into_iter().take(self.outputs).collect())
    }

    fn heads_of(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<[ValueId; 3]> {
        let counts = [self.heads, self.key_heads, self.key_heads];
        if inputs.get(1).is_none() {
            let all = split_heads(b, inputs[0], counts.iter().sum())?;
            let sizes = counts.map(|count| b.ints(&[count]));
            return parts(b, all, 1, sizes);
        }
        let mut split = |index: usize| split_heads(b, inputs[index], counts[index]);
        Ok([split(0)?, split(1)?, split(2)?])
    }

    fn rotated(
        &self,
        b: &mut Builder,
        inputs: &Operands<ValueId>,
        [query, key]: [ValueId; 2],
        starts: ValueId,
    ) -> Result<[ValueId; 2]> {
        let tokens = size(b, query, 2)?;
        let steps = indices(b, tokens)?;
        let positions = match inputs.get(POSITIONS) {
            // A first prompt counts on from the very first position, and ignores the others.
            Some(&given) => {
                let (row, longest) = (pick(b, given, 0, 0)?, b.cast(inputs[LONGEST], DType::I64)?);
                let first = pick(b, row, 0, 0)?;
                let operands = [
                    b.add(Binary::EQUAL, [longest, tokens])?,
                    b.add(Binary::ADD, [first, steps])?,
                    given,
                ];
                b.add(Where, operands)?
            }
            None => {
                let starts = unsqueeze(b, starts, &[1])?;
                b.add(Binary::ADD, [starts, steps])?
            }
        };
        let [cos, sin] = TABLES.map(|table| inputs[table]);
        let pairs = fixed_size(b, cos, 1)
            .ok_or_else(|| fault!(Undecided, "it needs tables of a fixed width"))?;
        let rotation = RotaryEmbedding {
            heads: None,
            rotated: Some(pairs.saturating_mul(2)),
            interleaved: self.interleaved,
        };
        Ok([
            b.add(rotation, [query, cos, sin, positions])?,
            b.add(rotation, [key, cos, sin, positions])?,
        ])
    }

    fn weights(
        &self,
        b: &mut Builder,
        scores: ValueId,
        sinks: Option<&ValueId>,
    ) -> Result<ValueId> {
        if !self.has_sink {
            return b.add(OVER_KEYS, [scores]);
        }
        let sinks = match sinks {
            Some(&sinks) => unsqueeze(b, sinks, &[1, 2])?,
            None => b.scalar(0, scores)?,
        };
        let sizes = [size(b, scores, 0)?, b.ints(&[self.heads]), size(b, scores, 2)?, b.ints(&[1])];
        let column = expand(b, sinks, &sizes)?;
        let joined = concat(b, &[scores, column], 3)?;
        let (weights, bounds) = (b.add(OVER_KEYS, [joined])?, [b.ints(&[0]), b.ints(&[-1])]);
        slice(b, weights, 3, bounds)
    }
}

/// Checks that the sequences' lengths fit the cache, if they are constants.
fn check_lengths(inputs: &Operands<&Fact>, tokens: &Dim, held: &Dim) -> Result<()> {
    let (Ok(lasts), Some(longest), Some(tokens), Some(held)) =
        (inputs[LAST_POSITIONS].ints(), inputs[LONGEST].scalar(), tokens.number(), held.number())
    else {
        return Ok(());
    };
    let longest = longest as i64;
    if longest < tokens {
        return Err(fault!(Operands, "a total of {longest} tokens cannot hold {tokens} new ones")
            .at_input(LONGEST, ""));
    }
    let most =
        if longest == tokens { tokens } else { longest.max(held).min(held.saturating_add(tokens)) };
    match lasts
        .into_iter()
        .map(|last| last.saturating_add(1))
        .find(|length| !(1..=most).contains(length))
    {
        Some(length) => {
            Err(fault!(Operands, "a sequence must have 1 to {most} tokens here, not {length}")
                .at_input(LAST_POSITIONS, ""))
        }
        None => Ok(()),
    }
}

impl Operator for GroupQueryAttention {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[Expansion {
            name: "an update of the cache, matrix products and a Softmax",
            build: Self::unfused,
        }]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        refuse_flags(node, &["sliding_window_cache", "qk_output", "kv_cache_bit_width"])?;
        let others = [
            (12, "k_scale"),
            (13, "v_scale"),
            (14, "q_norm_weight"),
            (15, "k_norm_weight"),
            (16, "query_seqlens"),
        ];
        refuse_operands(node, &others)?;
        ["qk_norm_epsilon", "q_norm_epsilon", "k_norm_epsilon"]
            .into_iter()
            .for_each(|name| node.ignore(name));
        for name in ["k_quant_type", "v_quant_type"] {
            if node.text(name).is_some_and(|kind| !kind.eq_ignore_ascii_case("none")) {
                return Err(node.unimplemented(name).at_attribute(name, ""));
            }
        }
        if has_output(node, 3) {
            return Err(node.unimplemented("output_qk"));
        }
        let (heads, key_heads) =
            (node.required_count("num_heads")?, node.required_count("kv_num_heads")?);
        ensure!(heads % key_heads == 0, Operands, "{heads} heads do not form {key_heads} groups");
        let has = |index| node.operands.get(index).is_some();
        let rotates = node.flag("do_rotary").unwrap_or(false);
        ensure!(
            has(1) == has(2) && has(PAST[0]) == has(PAST[1]),
            Form,
            "keys and values go together"
        );
        ensure!(
            !rotates || TABLES.into_iter().all(has),
            Form,
            "`do_rotary` needs cosines and sines"
        );
        let (window, is_causal) = (
            node.int("local_window_size").filter(|&size| size >= 0),
            node.flag("causal").unwrap_or(true),
        );
        if window.is_some_and(|size| size == 0 || !is_causal) {
            let fault = fault!(Unsupported, "a window must be causal, and hold a key");
            return Err(fault.at_attribute("local_window_size", ""));
        }
        Ok(GroupQueryAttention {
            heads,
            key_heads,
            scale: node.float("scale").filter(|&scale| scale != 0.0),
            softcap: node.float("softcap").unwrap_or(0.0),
            window,
            is_causal,
            rotates,
            interleaved: node.int("rotary_interleaved") == Some(1),
            has_sink: node.int("smooth_softmax") == Some(1) || has(SINKS),
            outputs: node.output_count(),
        })
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let [batch, tokens, hidden] = axes_of(inputs, 0)?;
        let packed_heads = if inputs.get(1).is_some() { 0 } else { 2 * self.key_heads };
        let features = equal_part(&hidden, self.heads + packed_heads, 0)?;
        let (heads, key_heads) = (Dim::from(self.heads), Dim::from(self.key_heads));
        let held = if inputs.get(PAST[0]).is_some() {
            axes_of::<4>(inputs, PAST[0])?[2].clone()
        } else {
            Dim::ZERO
        };
        for (new, past) in (1..).zip(PAST) {
            if inputs.get(new).is_some_and(|new| new.fixed_len() == Some(0))
                && tokens != Dim::ZERO
                && batch != Dim::ZERO
            {
                return Err(fault!(
                    Unsupported,
                    "onnxsmith does not implement a step without new keys"
                )
                .at_input(new, ""));
            }
            expect_shape(inputs, new, &[&batch, &tokens, &(&features * &key_heads)])?;
            expect_shape(inputs, past, &[&batch, &key_heads, &held, &features])?;
            let is_quantised = inputs
                .get(past)
                .and_then(|past| past.dtype)
                .zip(inputs[0].dtype)
                .is_some_and(|(a, b)| a != b);
            ensure!(
                !is_quantised,
                Unsupported,
                "onnxsmith does not implement a cache of another element type"
            );
        }
        if inputs[LAST_POSITIONS].dims().is_ok_and(|dims| Dim::product(dims).differs(&batch)) {
            return Err(fault!(Operands, "it needs a length for each of {batch} sequences")
                .at_input(LAST_POSITIONS, ""));
        }
        check_single(inputs, LONGEST..LONGEST + 1)?;
        check_lengths(inputs, &tokens, &held)?;
        expect_shape(inputs, SINKS, &[&heads])?;
        let longest = inputs[LONGEST]
            .sizes()
            .ok()
            .and_then(|mut sizes| sizes.pop())
            .map_or_else(Dim::unknown, Dim::into_size);
        let bias: [Dim; 4] = axes_of(inputs, SCORE_BIAS)?;
        check_stretches(SCORE_BIAS, &bias[..3], &[batch.clone(), heads, tokens.clone()])?;
        if longest.exceeds(&bias[3]) {
            return Err(
                fault!(Operands, "the bias must cover {longest} keys").at_input(SCORE_BIAS, "")
            );
        }
        let y = vec![batch.clone(), tokens, &features * self.heads];
        let cache = vec![batch, key_heads, held.at_least(&longest), features];
        Ok([y, cache.clone(), cache]
            .into_iter()
            .take(self.outputs)
            .map(|shape| inputs[0].reshaped(shape))
            .collect())
    }
}
