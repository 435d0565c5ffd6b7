//! Rules, the driver that applies their patches, and the targets to which they lower a model.

mod describe;
mod diagnostic;
mod dispute;
mod dissolve;
mod driver;
mod elementwise;
mod masking;
mod origin;
mod patch;
pub mod precision;
mod prune;
pub mod recognise;
pub mod resize;
mod retype;
mod rule;
mod rules;
pub mod simplify;
mod target;

pub use diagnostic::{Diagnostic, Excerpt, Fix, FixKind, Label, NodeName, Severity, merge_repeats};
pub use dispute::disputed_nodes;
pub use driver::{Pass, Settled, settle};
pub use masking::{coordinate_nodes, has_bounds_from_data};
pub use patch::{Applied, Edit};
pub use prune::prune;
pub use rule::{Finding, Rule, Scope, Site};
pub use rules::RULES;
pub use target::{Effect, Evidence, Goal, Limit, Profile, ProfileError, Support, Verdict};
