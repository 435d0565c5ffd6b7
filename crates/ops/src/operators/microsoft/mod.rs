//! The operators that ONNX Runtime's optimizer leaves in a model.
//!
//! No standard defines them, so they do what ONNX Runtime's kernels for the processor do.

mod activations;
mod attending;
mod attention;
mod cache;
mod fused;
mod group_query_attention;
mod multi_head_attention;
mod normalization;
mod rotary_embedding;
mod tensors;
mod tokenizer;

pub use attending::Attending;

use super::prelude::*;

registry! {
    in "com.microsoft";
    activations: BiasAdd, BiasSplitGelu, Gelu [Gelu BiasGelu FastGelu], QuickGelu;
    attention: Attention;
    fused: FusedConv, FusedGemm, FusedMatMul [FusedMatMul TransposeMatMul], NhwcConv;
    group_query_attention: GroupQueryAttention;
    multi_head_attention: MultiHeadAttention;
    normalization: EmbedLayerNormalization, GroupNorm,
        SkipLayerNormalization [SkipLayerNormalization SkipSimplifiedLayerNormalization];
    rotary_embedding: RotaryEmbedding;
    tensors: CDist, ExpandDims, GridSample, Trilu;
    tokenizer: Tokenizer;
}

/// Refuses flags that are set, for features that are not implemented.
fn refuse_flags(node: &Reader, names: &[&str]) -> Result<()> {
    match names.iter().find(|name| node.flag(name) == Some(true)) {
        Some(name) => Err(node.unimplemented(name).at_attribute(name, "")),
        None => Ok(()),
    }
}

/// Refuses operands that are present, for features that are not implemented.
fn refuse_operands(node: &Reader, operands: &[(usize, &str)]) -> Result<()> {
    match operands.iter().find(|(index, _)| node.operands.get(*index).is_some()) {
        Some((index, name)) => Err(node.unimplemented(name).at_input(*index, "")),
        None => Ok(()),
    }
}

fn has_output(node: &Reader, index: usize) -> bool {
    node.node.output(index).is_some()
}
