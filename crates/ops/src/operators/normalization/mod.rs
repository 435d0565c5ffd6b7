//! Normalisations.

mod batch_normalization;
mod group_normalization;
mod instance_normalization;
mod layer_normalization;
mod lp_normalization;
mod lrn;
mod mean_variance_normalization;
mod rms_normalization;
mod statistics;

pub use batch_normalization::Training;

registry! {
    batch_normalization: BatchNormalization;
    group_normalization: GroupNormalization;
    instance_normalization: InstanceNormalization;
    layer_normalization: LayerNormalization;
    lp_normalization: LpNormalization;
    lrn: Lrn [LRN];
    mean_variance_normalization: MeanVarianceNormalization;
    rms_normalization: RmsNormalization [RMSNormalization SimplifiedLayerNormalization];
}
