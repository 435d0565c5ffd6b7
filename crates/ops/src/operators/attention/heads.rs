//! The steps that all forms of attention share. Values have the axes batch, head, token, feature.

use crate::operators::prelude::*;
use crate::operators::steps::*;
use crate::operators::{Binary, Gather, MatMul, Softmax, Unary};

pub(crate) const OVER_KEYS: Softmax = Softmax { axis: -1, flatten: false };

/// The four sizes of an operand that has them as axes, or has `heads` heads side by side.
pub(crate) fn head_axes(
    inputs: &Operands<&Fact>,
    index: usize,
    heads: Option<i64>,
) -> Result<[Dim; 4]> {
    match (inputs[index].rank(), heads) {
        (Ok(3), Some(heads)) => {
            let [batch, tokens, hidden] = axes_of(inputs, index)?;
            Ok([batch, heads.into(), tokens, equal_part(&hidden, heads, index)?])
        }
        (Ok(3), None) => {
            Err(fault!(Operands, "an operand of rank 3 needs a number of heads")
                .at_input(index, ""))
        }
        _ => axes_of(inputs, index),
    }
}

/// Splits the last of three axes into heads and their features.
pub(crate) fn unpack(b: &mut Builder, x: ValueId, heads: i64) -> Result<ValueId> {
    let sizes = [b.ints(&[heads]), part_size(b, x, 2, heads)?];
    reshape_after(b, x, 2, &sizes)
}

/// From heads side by side to an axis of heads before that of the tokens.
pub(crate) fn split_heads(b: &mut Builder, x: ValueId, heads: i64) -> Result<ValueId> {
    let unpacked = unpack(b, x, heads)?;
    transpose(b, unpacked, &[0, 2, 1, 3])
}

/// Undoes [`unpack`].
pub(crate) fn pack(b: &mut Builder, x: ValueId) -> Result<ValueId> {
    let hidden = joint_size(b, x, 2..4)?;
    reshape_after(b, x, 2, &[hidden])
}

/// Undoes [`split_heads`].
pub(crate) fn merge_heads(b: &mut Builder, x: ValueId) -> Result<ValueId> {
    let moved = transpose(b, x, &[0, 2, 1, 3])?;
    pack(b, moved)
}

/// Keys or values, after those of earlier calls.
pub(crate) fn after_past(b: &mut Builder, past: Option<&ValueId>, new: ValueId) -> Result<ValueId> {
    past.map_or(Ok(new), |&past| concat(b, &[past, new], 2))
}

/// Repeats each head for its group of the heads of `like`. A single one is left to broadcasting.
pub(crate) fn repeat_heads(b: &mut Builder, x: ValueId, like: ValueId) -> Result<ValueId> {
    let heads = |value: ValueId| Ok::<_, crate::Fault>(b.fact(value).dims()?.get(1));
    if heads(x)? == heads(like)? || heads(x)? == Some(&Dim::ONE) {
        return Ok(x);
    }
    let (wanted, own) = (size(b, like, 1)?, size(b, x, 1)?);
    let ratio = [indices(b, wanted)?, b.add(Binary::DIV, [wanted, own])?];
    let sources = b.add(Binary::DIV, ratio)?;
    b.add(Gather { axis: 1 }, [x, sources])
}

/// `1 / sqrt(features)` or the given factor, as a float of at least single precision.
pub(crate) fn scale_factor(b: &mut Builder, query: ValueId, scale: Option<f32>) -> Result<ValueId> {
    let dtype = if b.fact(query).known_dtype()? == DType::F64 { DType::F64 } else { DType::F32 };
    let default = fixed_size(b, query, -1).map(|features| (features.max(1) as f64).sqrt().recip());
    if let Some(scale) = scale.map(f64::from).or(default) {
        return Ok(b.constant(Tensor::scalar(scale).cast(dtype)?));
    }
    let features = size(b, query, -1)?;
    let features = b.cast(features, dtype)?;
    let root = b.add(Unary::Sqrt, [features])?;
    b.add(Unary::Reciprocal, [root])
}

/// The scaled product of every query with every key.
pub(crate) fn scores(
    b: &mut Builder,
    query: ValueId,
    key: ValueId,
    scale: Option<f32>,
) -> Result<ValueId> {
    let (dtype, factor) = (b.fact(query).known_dtype()?, scale_factor(b, query, scale)?);
    let key = repeat_heads(b, key, query)?;
    let key = transpose(b, key, &[0, 1, 3, 2])?;
    // Half precision would overflow in the plain product, so each side takes a root of the factor.
    if dtype.bits() == Some(16) && scale.is_none_or(|scale| scale >= 0.0) {
        let root = b.add(Unary::Sqrt, [factor])?;
        let root = b.cast(root, dtype)?;
        let sides = [b.add(Binary::MUL, [query, root])?, b.add(Binary::MUL, [key, root])?];
        return b.add(MatMul, sides);
    }
    let (product, factor) = (b.add(MatMul, [query, key])?, b.cast(factor, dtype)?);
    if b.fact(factor).scalar() == Some(1.0) {
        Ok(product)
    } else {
        b.add(Binary::MUL, [product, factor])
    }
}

/// Bounds the scores smoothly, if the cap is positive.
pub(crate) fn capped(b: &mut Builder, scores: ValueId, cap: f32) -> Result<ValueId> {
    if cap.is_nan() || cap <= 0.0 {
        return Ok(scores);
    }
    let ratio = b.with_scalar(Binary::DIV, scores, cap)?;
    let bounded = b.add(Unary::Tanh, [ratio])?;
    b.with_scalar(Binary::MUL, bounded, cap)
}

/// The weighted sum of the values for each query.
pub(crate) fn mix(
    b: &mut Builder,
    weights: ValueId,
    value: ValueId,
    query: ValueId,
) -> Result<ValueId> {
    let value = repeat_heads(b, value, query)?;
    let value = b.cast(value, b.fact(weights).known_dtype()?)?;
    b.add(MatMul, [weights, value])
}

/// The most negative number of a value's type.
pub(crate) fn lowest(b: &Builder, like: ValueId) -> Result<f64> {
    let dtype = b.fact(like).known_dtype()?;
    Ok(-walk::finite_limit(dtype).ok_or_else(|| walk::unsupported(dtype))?)
}

/// A list with a number for each sequence, as int64 with the four axes of the scores.
pub(crate) fn per_sequence(b: &mut Builder, list: ValueId) -> Result<ValueId> {
    let operands = [b.cast(list, DType::I64)?, b.ints(&[-1, 1, 1, 1])];
    b.add(crate::operators::Reshape::default(), operands)
}

/// Which keys a query may see, by their positions.
#[derive(Clone, Copy, Default)]
pub(crate) struct Sight {
    /// The position of the first query, if that is not 0.
    pub(crate) offset: Option<ValueId>,
    /// How far it sees back from its own position.
    pub(crate) behind: Option<i64>,
    pub(crate) ahead: Option<i64>,
    /// The position of the last key that is not padding.
    pub(crate) last_key: Option<ValueId>,
}

impl Sight {
    /// True where a query may not see a key, or nothing if it sees all.
    pub(crate) fn hidden(
        self,
        b: &mut Builder,
        query: ValueId,
        key: ValueId,
    ) -> Result<Option<ValueId>> {
        /// Farther than any tensor is long, and yet far from overflow.
        const ENDLESS: i64 = 1 << 48;
        let positions = |b: &mut Builder, of| {
            let tokens = size(b, of, 2)?;
            indices(b, tokens)
        };
        let mut bounds = Vec::from_iter(self.last_key.map(|last| (Binary::GREATER, last)));
        if self.behind.or(self.ahead).is_some() {
            let own = positions(b, query)?;
            let own = unsqueeze(b, own, &[1])?;
            let own = plus(b, own, self.offset.as_ref())?;
            for (reach, sign, beyond) in
                [(self.behind, -1, Binary::LESS), (self.ahead, 1, Binary::GREATER)]
            {
                bounds.push((
                    beyond,
                    match reach {
                        None => continue,
                        Some(0) => own,
                        Some(reach) => {
                            b.with_scalar(Binary::ADD, own, (sign * reach.min(ENDLESS)) as f64)?
                        }
                    },
                ));
            }
        }
        if bounds.is_empty() {
            return Ok(None);
        }
        let (keys, mut hidden) = (positions(b, key)?, None);
        for (beyond, bound) in bounds {
            let outside = b.add(beyond, [keys, bound])?;
            hidden = Some(hidden.map_or(Ok(outside), |other| b.add(Binary::OR, [other, outside]))?);
        }
        Ok(hidden)
    }
}
