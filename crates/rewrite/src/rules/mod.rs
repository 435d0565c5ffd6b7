//! The rules that bring a valid model to a goal. Each file is one rule.

use crate::Rule;

mod bool_input;
mod branch_on_data;
mod concatenated_input;
mod constant_condition;
mod counted_loop;
mod doubtful_node;
mod floored_remainder;
mod fold_constants;
mod fusable_gelu;
mod fusable_layer_norm;
mod implicit_default;
mod ineffective_nan_guard;
mod int64_cut_to_int32;
mod low_rank_output;
mod missing_float_type;
mod missing_integer_type;
mod negated_condition;
mod shape_depends_on_data;
mod static_sequence;
mod unsupported_node;
mod untruncated_integer;

/// In the order in which they see a node.
pub static RULES: &[&Rule] = &[
    &constant_condition::RULE,
    &branch_on_data::RULE,
    &counted_loop::RULE,
    &fold_constants::RULE,
    &negated_condition::RULE,
    &static_sequence::RULE,
    &shape_depends_on_data::RULE,
    &missing_float_type::RULE,
    &missing_integer_type::RULE,
    &unsupported_node::RULE,
    &untruncated_integer::RULE,
    &floored_remainder::RULE,
    &concatenated_input::RULE,
    &fusable_gelu::RULE,
    &fusable_layer_norm::RULE,
    &implicit_default::RULE,
    &bool_input::RULE,
    &low_rank_output::RULE,
    &int64_cut_to_int32::RULE,
    &ineffective_nan_guard::RULE,
    // Last, since a warning that stays hides the node from the rules after it.
    &doubtful_node::RULE,
];
