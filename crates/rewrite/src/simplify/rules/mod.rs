//! The simplifications. Each file is one.

use super::Simplification;

mod cast_chain;
mod computed_shape;
mod concat_chain;
mod constant_result;
mod idle_node;
mod known_sizes;
mod needless_expand;
mod negated_choice;
mod repeated_node;
mod reshape_chain;
mod transposes;

/// In the order in which they see a node.
pub static SIMPLIFICATIONS: &[&Simplification] = &[
    &idle_node::RULE,
    &constant_result::RULE,
    &known_sizes::RULE,
    &repeated_node::RULE,
    &reshape_chain::RULE,
    &computed_shape::RULE,
    &cast_chain::RULE,
    &concat_chain::RULE,
    &needless_expand::RULE,
    &negated_choice::RULE,
    &transposes::RULE,
];

/// What the rules' files use.
mod prelude {
    pub(super) use onnxsmith_graph::{NodeId, ValueId};
    pub(super) use onnxsmith_ops::{
        Builder, Call, Dim, Fact, Fault, Operands, Result, ensure, fault,
    };
    pub(super) use onnxsmith_tensor::{DType, Tensor};

    pub(super) use crate::simplify::spot::Gain;
    pub(super) use crate::simplify::weights::byte_len;
    pub(super) use crate::simplify::{Simplification, Spot, Step};
}
