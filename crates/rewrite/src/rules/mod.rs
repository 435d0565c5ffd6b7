//! The rules that bring a valid model to a goal. Each file is one rule.

use crate::Rule;

mod branch_on_data;
mod constant_condition;
mod counted_loop;
mod doubtful_node;
mod fold_constants;
mod fusable_gelu;
mod implicit_default;
mod ineffective_nan_guard;
mod int64_cut_to_int32;
mod missing_float_type;
mod missing_integer_type;
mod negated_condition;
mod shape_depends_on_data;
mod static_sequence;
mod unsupported_node;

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
    &fusable_gelu::RULE,
    &int64_cut_to_int32::RULE,
    &ineffective_nan_guard::RULE,
    // Last, since a warning that stays hides the node from the rules after it.
    &doubtful_node::RULE,
    &implicit_default::RULE,
];
