//! Attention and the operators around it.

mod causal_conv;
pub(crate) mod heads;
mod linear_attention;
mod rotary_embedding;
mod scaled_dot_product;

pub use linear_attention::UpdateRule;
pub use scaled_dot_product::ShownScores;

registry! {
    causal_conv: CausalConvWithState;
    linear_attention: LinearAttention;
    rotary_embedding: RotaryEmbedding;
    scaled_dot_product: Attention;
}
