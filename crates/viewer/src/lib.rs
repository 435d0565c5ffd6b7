//! Draws a model as a page that needs nothing beside it, or as a picture.
//!
//! Nodes are folded into a tree of small groups, and each group is laid out here, ahead of time. So
//! time is linear in nodes, and the page only has to make room for the groups that are unfolded.

mod card;
mod colouring;
mod comparison;
mod findings;
mod folding;
mod html;
mod layout;
mod links;
mod panel;
mod runs;
mod scopes;
mod statistics;
mod subject;
mod svg;
mod text;
mod tree;
mod view;

pub use colouring::Timings;
pub use comparison::Comparison;
pub use view::View;
