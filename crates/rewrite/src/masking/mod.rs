//! Computes with fixed shapes what a model computes on slices whose bounds come from data.
//!
//! Such a slice is its whole source, seen through a *window* on each sliced axis. What follows works
//! on whole tensors too, which hold anything at all outside their windows. Where a window ends, in
//! a scatter or a reduction, a mask keeps those elements out. No exporter's pattern is matched.

mod coordinate;
mod delicate;
mod layout;
mod masks;
mod padded;
mod reduce;
mod regions;
mod scatter;
mod window;

pub(crate) use coordinate::{Coordinate, pick};
pub use delicate::coordinate_nodes;
pub(crate) use padded::Padded;
pub(crate) use regions::Regions;
pub use regions::has_bounds_from_data;
