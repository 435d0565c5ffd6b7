//! Finds what makes a model invalid, and mends it where there is one sensible reading.

pub mod annotations;
mod declared;
mod expectation;
mod functions;
mod imports;
mod meaning;
mod names;
mod order;
mod outputs;
mod readings;
mod rules;
mod stored;
mod structure;

pub use functions::check_functions;
pub use imports::check_imports;
pub use readings::{first_writable_opset, rests_on_shapes, second_reading, settle_readings};
pub use rules::RULES;
pub use structure::check_structure;
