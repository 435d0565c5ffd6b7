//! Normalisations.

mod batch_normalization;
mod layer_normalization;

registry! {
    batch_normalization: BatchNormalization;
    layer_normalization: LayerNormalization;
}
