//! Attention, which exists from opset 23.
//!
//! Opset 24 adds the lengths of padded keys, and hides the keys that a short mask does not reach,
//! where 23 stretches a mask of length 1. Opset 25 adds windows.

use super::heads::*;
use crate::operators::elementwise::broadcast::check_stretches;
use crate::operators::prelude::*;
use crate::operators::steps::*;
use crate::operators::{Binary, Reduce, Reduction, Where};

const MASK: usize = 3;
const PAST_KEY: usize = 4;
const PAST_VALUE: usize = 5;
const LENGTHS: usize = 6;

/// The stage at which the fourth output shows the scores.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum ShownScores {
    #[default]
    Raw,
    Capped,
    Masked,
    Normalised,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Attention {
    /// For operands of rank 3.
    pub query_heads: Option<i64>,
    pub key_heads: Option<i64>,
    pub scale: Option<f32>,
    pub softcap: f32,
    pub is_causal: bool,
    pub left_window: Option<i64>,
    pub right_window: Option<i64>,
    /// The keys beyond the end of the mask are hidden.
    pub pads_mask: bool,
    /// Numbers of heads are an error for operands of rank 4.
    pub forbids_idle_heads: bool,
    pub softmax_type: Option<DType>,
    /// The type in which the values are mixed, if not that of the queries.
    pub mixing_type: Option<DType>,
    pub shown: ShownScores,
    pub outputs: usize,
}

impl Attention {
    fn spelled_out(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let by_head =
            |b: &mut Builder, x: ValueId, heads: Option<i64>| match (b.fact(x).rank()?, heads) {
                (3, Some(heads)) => split_heads(b, x, heads),
                _ => Ok(x),
            };
        let query = by_head(b, inputs[0], self.query_heads)?;
        let (key, value) =
            (by_head(b, inputs[1], self.key_heads)?, by_head(b, inputs[2], self.key_heads)?);
        let key = after_past(b, inputs.get(PAST_KEY), key)?;
        let value = after_past(b, inputs.get(PAST_VALUE), value)?;

        let raw = scores(b, query, key, self.scale)?;
        let bounded = capped(b, raw, self.softcap)?;
        let bias = self.bias(b, inputs, query, key)?;
        let masked = plus(b, bounded, bias.as_ref())?;
        let dtype = b.fact(query).known_dtype()?;
        let mixing_type = self.mixing_type.unwrap_or(dtype);
        let logits = b.cast(masked, self.softmax_type.unwrap_or(mixing_type))?;
        let weights = b.add(OVER_KEYS, [logits])?;
        let mut weights = b.cast(weights, mixing_type)?;
        // Otherwise every query sees the first key.
        let may_see_nothing =
            inputs.get(MASK).or(inputs.get(LENGTHS)).is_some() || self.left_window.is_some();
        if let Some(bias) = bias.filter(|_| may_see_nothing) {
            weights = zero_blind_rows(b, weights, bias)?;
        }
        let mixed = mix(b, weights, value, query)?;
        let mut y = b.cast(mixed, dtype)?;
        if query != inputs[0] {
            y = merge_heads(b, y)?;
        }
        let shown = b.cast([raw, bounded, masked, weights][self.shown as usize], dtype)?;
        Ok([y, key, value, shown].into_iter().take(self.outputs).collect())
    }

    /// What is added to the scores: minus infinity for a hidden key.
    fn bias(
        &self,
        b: &mut Builder,
        inputs: &Operands<ValueId>,
        query: ValueId,
        key: ValueId,
    ) -> Result<Option<ValueId>> {
        let (seen, unseen) = (b.scalar(0, query)?, b.scalar(f64::NEG_INFINITY, query)?);
        let mut mask = match inputs.get(MASK) {
            Some(&mask) if b.fact(mask).known_dtype()? == DType::Bool => {
                Some(b.add(Where, [mask, seen, unseen])?)
            }
            mask => b.cast_like(mask, query)?,
        };
        if let Some(short) = mask.filter(|_| self.pads_mask) {
            mask = Some(pad_to_match(b, short, (key, 2), f64::NEG_INFINITY)?);
        }
        let ahead = if self.is_causal { Some(0) } else { self.right_window };
        let mut sight = Sight { behind: self.left_window, ahead, ..Sight::default() };
        let is_relative = ahead.or(self.left_window).is_some();
        if let Some(&lengths) = inputs.get(LENGTHS) {
            let lengths = per_sequence(b, lengths)?;
            if is_relative {
                let queries = size(b, query, 2)?;
                sight.offset = Some(b.add(Binary::SUB, [lengths, queries])?);
            }
            // The last query stands at the last key, so a causal one never sees the padding.
            if ahead != Some(0) {
                sight.last_key = Some(b.with_scalar(Binary::SUB, lengths, 1)?);
            }
        } else if let Some(&past) = inputs.get(PAST_KEY).filter(|_| is_relative) {
            sight.offset = Some(size(b, past, 2)?);
        }
        let Some(hidden) = sight.hidden(b, query, key)? else { return Ok(mask) };
        let by_position = b.add(Where, [hidden, unseen, seen])?;
        plus(b, by_position, mask.as_ref()).map(Some)
    }

    /// Whether padding the mask and stretching it come to the same.
    fn mask_is_whole(&self, inputs: &Operands<&Fact>) -> Result<bool> {
        let Some(mask) = inputs.get(MASK) else { return Ok(true) };
        let keys = self.key_axes(inputs, 1, PAST_KEY)?;
        Ok(mask
            .dims()?
            .last()
            .is_none_or(|last| *last == keys[2] || !self.pads_mask && last.differs(&Dim::ONE)))
    }

    /// The sizes of the keys or the values, together with the past ones.
    fn key_axes(&self, inputs: &Operands<&Fact>, new: usize, past: usize) -> Result<[Dim; 4]> {
        let [batch, heads, mut tokens, features] = head_axes(inputs, new, self.key_heads)?;
        if inputs.get(past).is_some() {
            let [_, _, earlier, _] = axes_of(inputs, past)?;
            expect_shape(inputs, past, &[&batch, &heads, &earlier, &features])?;
            tokens = earlier + tokens;
        }
        Ok([batch, heads, tokens, features])
    }
}

/// A query that sees no key gets weights of 0, where Softmax gives NaN.
fn zero_blind_rows(b: &mut Builder, weights: ValueId, bias: ValueId) -> Result<ValueId> {
    let best = match b.fact(bias).rank()? {
        0 => bias,
        rank => {
            let keys = b.ints(&[rank as i64 - 1]);
            b.add(Reduce::new(Reduction::Max), [bias, keys])?
        }
    };
    let finite = b.scalar(lowest(b, bias)?, bias)?;
    let is_blind = b.add(Binary::LESS, [best, finite])?;
    if let Some(rows) = b.fact(is_blind).tensor()
        && !rows.as_slice::<bool>()?.contains(&true)
    {
        return Ok(weights);
    }
    let zero = b.scalar(0, weights)?;
    b.add(Where, [is_blind, zero, weights])
}

impl Operator for Attention {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[Expansion { name: "two matrix products around a Softmax", build: Self::spelled_out }]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        use ShownScores::*;
        let wrong = |name: &str, value: i64| {
            fault!(Form, "`{name}` cannot be {value}").at_attribute(name, "")
        };
        let window = |name| match node.int(name) {
            Some(size @ ..-1) => Err(wrong(name, size)),
            size => Ok(size.filter(|&size| size >= 0)),
        };
        let shown = match node.int("qk_matmul_output_mode").unwrap_or(0) {
            mode @ 0..4 => [Raw, Capped, Masked, Normalised][mode as usize],
            mode => return Err(wrong("qk_matmul_output_mode", mode)),
        };
        let softmax_type = node.dtype("softmax_precision")?;
        if let Some(dtype) =
            softmax_type.filter(|dtype| !dtype.is_float() || dtype.bits() < Some(16))
        {
            return Err(wrong("softmax_precision", dtype.code().into()));
        }
        let has = |index| node.operands.get(index).is_some();
        ensure!(has(PAST_KEY) == has(PAST_VALUE), Form, "past keys and past values go together");
        ensure!(!has(PAST_KEY) || !has(LENGTHS), Form, "past keys cannot go with padded keys");
        Ok(Attention {
            query_heads: node.count("q_num_heads", 0)?.filter(|&heads| heads > 0),
            key_heads: node.count("kv_num_heads", 0)?.filter(|&heads| heads > 0),
            scale: node.float("scale"),
            softcap: node.float("softcap").unwrap_or(0.0),
            is_causal: node.flag("is_causal").unwrap_or(false),
            left_window: window("left_window_size")?,
            right_window: window("right_window_size")?,
            pads_mask: node.opset >= 24,
            forbids_idle_heads: node.opset >= 25,
            softmax_type,
            mixing_type: None,
            shown,
            outputs: node.output_count(),
        })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        b.require_opset(23, "Attention")?;
        ensure!(
            self.pads_mask == (b.opset() >= 24) || self.mask_is_whole(&b.facts(inputs))?,
            Unsupported,
            "opset {} reads a mask that is shorter than the keys differently",
            b.opset()
        );
        ensure!(
            self.outputs == 1 || inputs.get(LENGTHS).is_none(),
            Unsupported,
            "padded keys cannot go with outputs for the cache"
        );
        let needs_heads = (0..3).any(|index| b.fact(inputs[index]).rank() != Ok(4));
        b.node("Attention", inputs)
            .set_flag("is_causal", self.is_causal)
            .set_some("kv_num_heads", self.key_heads.filter(|_| needs_heads))
            .set_some("left_window_size", self.left_window)
            .set_some("q_num_heads", self.query_heads.filter(|_| needs_heads))
            .set_some("qk_matmul_output_mode", Some(self.shown as i64).filter(|&mode| mode != 0))
            .set_some("right_window_size", self.right_window)
            .set_some("scale", self.scale)
            .set_some("softcap", Some(self.softcap).filter(|&cap| cap != 0.0))
            .set_some("softmax_precision", self.softmax_type)
            .outputs(self.outputs)
            .finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let rank = inputs[0].rank()?;
        let has_idle_heads = rank == 4 && self.query_heads.or(self.key_heads).is_some();
        ensure!(
            !has_idle_heads || !self.forbids_idle_heads,
            Operands,
            "operands of rank 4 take no numbers of heads"
        );
        let [batch, heads, queries, features] = head_axes(inputs, 0, self.query_heads)?;
        let (key, value) =
            (self.key_axes(inputs, 1, PAST_KEY)?, self.key_axes(inputs, 2, PAST_VALUE)?);
        let groups_evenly = heads.number().zip(key[1].number()).is_none_or(|(all, shared)| {
            all == shared || all > shared && all.checked_rem(shared) == Some(0)
        });
        if key[0].differs(&batch) || key[3].differs(&features) || !groups_evenly {
            return Err(fault!(
                Operands,
                "the keys {} do not fit the queries {}",
                inputs[1],
                inputs[0]
            )
            .at_input(1, "")
            .at_input(0, ""));
        }
        if shapes_differ(&key[..3], &value[..3]) {
            return Err(fault!(
                Operands,
                "the values {} do not fit the keys {}",
                inputs[2],
                inputs[1]
            )
            .at_input(2, "")
            .at_input(1, ""));
        }
        expect_shape(inputs, LENGTHS, &[&batch])?;
        let scores = vec![batch.clone(), heads.clone(), queries.clone(), key[2].clone()];
        if let Some(Ok(mask)) = inputs.get(MASK).map(|mask| mask.dims()) {
            let mut reached = scores.clone();
            if let Some(last) = mask.last().filter(|&last| self.pads_mask && !last.exceeds(&key[2]))
            {
                reached[3] = last.clone();
            }
            check_stretches(MASK, mask, &reached)?;
        }
        let y = match rank {
            3 => vec![batch, queries, heads * &value[3]],
            _ => vec![batch, heads, queries, value[3].clone()],
        };
        let outputs = [(0, y), (0, key.to_vec()), (2, value.to_vec()), (0, scores)];
        Ok(outputs
            .into_iter()
            .take(self.outputs)
            .map(|(like, shape)| inputs[like].reshaped(shape))
            .collect())
    }

    fn eval(&self, inputs: &Operands<Tensor>, job: &Job) -> Result<Vec<Tensor>> {
        // Rounding the weights to half precision would double the error of the result.
        let is_half = inputs[0].dtype().bits() == Some(16) && self.softmax_type.is_none();
        let mixing_type = is_half.then_some(DType::F32);
        crate::derive::eval(&Attention { mixing_type, ..*self }, job.inputs, job.context)
    }

    fn multiply_adds(&self, inputs: &Operands<&Fact>, output: &Fact) -> Result<Dim> {
        let per_key = Dim::product(inputs[0].dims()?) + Dim::product(output.dims()?);
        Ok(per_key * &self.key_axes(inputs, 1, PAST_KEY)?[2])
    }
}
