//! The rules for invalid nodes. Each file is one rule.

use onnxsmith_rewrite::Rule;

mod batchnorm_spatial;
mod legacy_broadcast;
mod legacy_broadcast_attributes;
mod missing_broadcast_flag;
mod mixed_index_types;

pub static RULES: &[&Rule] = &[
    &batchnorm_spatial::RULE,
    &legacy_broadcast_attributes::RULE,
    &missing_broadcast_flag::RULE,
    &mixed_index_types::RULE,
];
