//! The simplifications.

use super::Simplification;

mod affine_into_weights;
mod cast_chain;
mod computed_shape;
mod concat_chain;
mod constant_result;
mod gemm;
mod idle_node;
mod known_sizes;
mod needless_expand;
mod negated_choice;
mod pad_into_window;
mod parallel_products;
mod parallel_slices;
mod repeated_node;
mod reshape_chain;
mod spelled_out;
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
    &spelled_out::NORMALISATION,
    &spelled_out::ACTIVATION,
    &spelled_out::ATTENTION,
    &pad_into_window::RULE,
    &affine_into_weights::RULE,
    &gemm::RULE,
    &parallel_products::RULE,
    &parallel_slices::RULE,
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
