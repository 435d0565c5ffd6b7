//! Finds operators that a graph spells out.
//!
//! Each recogniser starts at the node that gives the result and looks a bounded way back. It
//! succeeds only if nothing else reads what lies between the inputs and that result.

mod attention;
mod gelu;
mod hard_gate;
mod layer_norm;
mod trail;

pub use attention::{Attention, RowSoftmax};
pub use gelu::Gelu;
pub(crate) use hard_gate::HardGate;
pub use layer_norm::LayerNorm;
pub(crate) use layer_norm::RmsNorm;
pub use trail::Found;
