//! Attention, spelled out so that every opset has it.

use super::activations::safe_softmax;
use super::prelude::*;
use super::random::with_dropout;

pub(super) const OPERATORS: &[Operator] = &[
    op!("scaled_dot_product_attention", |c| attention(c, true)),
    op!(
        "_scaled_dot_product_flash_attention_for_cpu _scaled_dot_product_attention_math",
        |c| vec![attention(c, false).into(), Value::Other]
    ),
];

/// Only the public operator selects by a mask of booleans. Its kernels add whatever they are given.
fn attention<'g>(c: &Call<'g>, selects: bool) -> Term<'g> {
    let query = c.x();
    let is_grouped = c.flag("enable_gqa")
        || query.rank() > 2 && {
            let heads = c.tensor(1).at_rank(3).dim(-3);
            heads.number().is_some_and(|heads| heads > 1)
                && heads.differs(&query.dim(-3))
                && query.dim(-3).number() != Some(1)
        };
    let [key, value] =
        [1, 2].map(|at| if is_grouped { for_each_head(c.tensor(at), query) } else { c.tensor(at) });
    let scale =
        c.maybe("scale").unwrap_or_else(|| 1.0 / query.size(-1).scalar().cast(DType::F64).sqrt());
    // In half precision the products would overflow before they are scaled.
    let mut scores = match query.dtype() {
        DType::F16 => (query * scale.cast_like(query)).matmul(key.t()),
        _ => query.matmul(key.t()) * scale.cast_like(query),
    };
    let as_bias = |is_seen: Term<'g>| query.extreme(false).unless(is_seen, 0);
    if c.flag("is_causal") {
        scores = scores + as_bias(scores.positions(-1).at_most(scores.positions(-2)));
    }
    let mut weights = match c.maybe("attn_mask") {
        Some(mask) if selects && mask.dtype() == DType::Bool => {
            safe_softmax(scores + as_bias(mask), -1)
        }
        Some(mask) => safe_softmax(scores + mask.cast_like(scores), -1),
        None => scores.along("Softmax", -1),
    };
    if c.float("dropout_p") > 0.0 {
        c.mark_training();
        weights = with_dropout(weights, c.float("dropout_p"), weights.rank()).0;
    }
    super::linear::product(weights, value)
}

/// Repeats each head of the keys or values for its group of query heads.
fn for_each_head<'g>(shared: Term<'g>, query: Term<'g>) -> Term<'g> {
    if shared.dim(-3) == query.dim(-3) {
        return shared;
    }
    let group = shared.sheet.list([query.size(-3) / shared.size(-3), shared.ints(&[1, 1])]);
    shared.unsqueeze(&[-3]).expand(group).merge(-4, -3)
}
