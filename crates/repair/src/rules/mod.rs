//! The rules for invalid nodes. Each file is one rule.

use onnxsmith_rewrite::Rule;

mod attribute_for_input;
mod attribute_spelling;
mod attribute_type;
mod batchnorm_spatial;
mod blank_operand;
mod channels;
mod conflicting_padding;
mod early_constant_type;
mod empty_operand;
mod float_remainder;
mod form_of_another_opset;
mod legacy_broadcast;
mod legacy_broadcast_attributes;
mod loop_state_type;
mod missing_attribute;
mod missing_broadcast_flag;
mod mixed_index_types;
mod mixed_types;
mod negative_axis;
mod operand_rank;
mod operand_type;
mod prelu_channel_slope;
mod redundant_attribute;
mod resize_size_list;
mod resize_without_roi;
mod tensorflow_erfc;
mod types;
mod unflattened_gemm;
mod window_list_length;

/// A node may have several faults, so its attributes come first, then its form, then its operands.
pub static RULES: &[&Rule] = &[
    &tensorflow_erfc::RULE,
    &attribute_type::RULE,
    &redundant_attribute::RULE,
    &batchnorm_spatial::RULE,
    &legacy_broadcast_attributes::RULE,
    &missing_broadcast_flag::RULE,
    &prelu_channel_slope::RULE,
    &blank_operand::RULE,
    &missing_attribute::RULE,
    &form_of_another_opset::RULE,
    &negative_axis::RULE,
    &attribute_spelling::RULE,
    &attribute_for_input::RULE,
    &resize_without_roi::RULE,
    &window_list_length::RULE,
    &conflicting_padding::RULE,
    &empty_operand::RULE,
    &resize_size_list::RULE,
    &operand_rank::RULE,
    &unflattened_gemm::RULE,
    &mixed_types::RULE,
    &operand_type::RULE,
    &mixed_index_types::RULE,
    &loop_state_type::RULE,
    &float_remainder::RULE,
    &early_constant_type::RULE,
];

pub(crate) static SQUARE_PRELU: &Rule = &prelu_channel_slope::FOR_SQUARE_INPUTS;

pub(crate) static SHAPE_GUESSES: &[&Rule] = &[
    &resize_size_list::RULE,
    &unflattened_gemm::RULE,
    &legacy_broadcast_attributes::RULE,
    &missing_broadcast_flag::RULE,
    &window_list_length::RULE,
    &conflicting_padding::RULE,
];
