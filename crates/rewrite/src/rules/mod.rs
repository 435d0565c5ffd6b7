//! The rules that bring a valid model to a goal. Each file is one rule.

use onnxsmith_graph::{BodyId, Graph};
use onnxsmith_ops::Facts;

use crate::{Rule, has_bounds_from_data};

mod bool_input;
mod branch_on_data;
mod concatenated_input;
mod constant_condition;
mod constant_output;
mod counted_loop;
mod data_bounded_slice;
mod doubtful_node;
mod dropped_cast;
mod dynamic_axis;
mod floored_remainder;
mod fold_constants;
mod fusable_division;
mod fusable_gate;
mod fusable_gelu;
mod fusable_hard_gate;
mod implicit_default;
mod ineffective_nan_guard;
mod int64_cut_to_int32;
mod low_rank_output;
mod missing_float_type;
mod missing_integer_type;
mod negated_condition;
mod parallel_gathers;
mod repeated_output;
mod rounded_coordinate;
mod scalar_port;
mod shape_depends_on_data;
mod static_sequence;
mod unsupported_node;
mod untruncated_integer;
mod unused_input;

/// In the order in which they see a node.
pub static RULES: &[&Rule] = &[
    &constant_condition::RULE,
    &branch_on_data::RULE,
    &counted_loop::RULE,
    &fold_constants::RULE,
    &data_bounded_slice::RULE,
    &rounded_coordinate::RULE,
    &negated_condition::RULE,
    &static_sequence::RULE,
    &shape_depends_on_data::RULE,
    &missing_float_type::RULE,
    &missing_integer_type::RULE,
    &unsupported_node::RULE,
    &untruncated_integer::RULE,
    &dropped_cast::RULE,
    &floored_remainder::RULE,
    &concatenated_input::RULE,
    &fusable_gate::RULE,
    &fusable_gelu::RULE,
    &parallel_gathers::RULE,
    &repeated_output::RULE,
    &fusable_hard_gate::RULE,
    &fusable_division::RULE,
    &implicit_default::RULE,
    &bool_input::RULE,
    &low_rank_output::RULE,
    &int64_cut_to_int32::RULE,
    &constant_output::RULE,
    &scalar_port::RULE,
    &unused_input::RULE,
    &ineffective_nan_guard::RULE,
    &doubtful_node::RULE,
    &dynamic_axis::RULE,
];

/// Those of the rules that must see the whole graph before any other lowers a node of it.
///
/// A slice with bounds from data is only mended where its last reader is reached.
pub(crate) fn going_first<'a>(rules: &[&'a Rule], graph: &Graph) -> Vec<&'a Rule> {
    let position = |wanted: &Rule| rules.iter().position(|rule| rule.name == wanted.name);
    let Some(masking) = position(&data_bounded_slice::RULE) else { return Vec::new() };
    let facts = Facts::of(graph);
    let mut nodes = graph.nodes_within(BodyId::MAIN).into_iter();
    if !nodes.any(|node| has_bounds_from_data(graph, &facts, node)) {
        return Vec::new();
    }
    let mut first = rules[..=position(&rounded_coordinate::RULE).unwrap_or(masking)].to_vec();
    if position(&fold_constants::RULE).is_none() {
        first.insert(masking, &fold_constants::RULE);
    }
    first
}
