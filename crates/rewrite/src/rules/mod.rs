//! The rules that bring a valid model to a goal. Each file is one rule.

use crate::Rule;

mod constant_condition;
mod doubtful_node;
mod fold_constants;
mod fusable_gelu;
mod ineffective_nan_guard;
mod negated_condition;
mod shape_depends_on_data;
mod static_sequence;
mod unsupported_node;

/// In the order in which they see a node.
pub static RULES: &[&Rule] = &[
    &constant_condition::RULE,
    &fold_constants::RULE,
    &negated_condition::RULE,
    &static_sequence::RULE,
    &shape_depends_on_data::RULE,
    &unsupported_node::RULE,
    &fusable_gelu::RULE,
    &ineffective_nan_guard::RULE,
    // Last, since a warning that stays hides the node from the rules after it.
    &doubtful_node::RULE,
];
