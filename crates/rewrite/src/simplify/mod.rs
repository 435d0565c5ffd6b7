//! Makes a valid model smaller without changing what it computes.
//!
//! Every step is exact up to float rounding, and goes unreported. Nodes are written through the
//! builder, so no step brings back what the goal refuses.

mod driver;
mod layer;
mod rules;
mod seen;
mod spot;
mod values;
mod weights;

pub use driver::{Simplified, simplify};
pub use rules::SIMPLIFICATIONS;
use spot::Spot;
pub use weights::Kept;

/// One way to shorten a graph.
pub struct Simplification {
    pub name: &'static str,
    /// Its section of the manual, in Markdown.
    pub manual: &'static str,
    /// It merges or regroups computation, and so is more than tidying up.
    pub fuses: bool,
    find: fn(&Spot) -> Option<Step>,
}

/// What a simplification does at a node.
enum Step {
    Replace(spot::Replacement),
    /// The nodes of this branch take the node's place.
    Hoist(onnxsmith_graph::BodyId),
    /// The node is an Identity, and what makes its input gives its output.
    HandOver,
}
