//! Finds what makes a model invalid, and mends it where there is one sensible reading.

pub mod annotations;
mod order;
mod readings;
mod rules;
mod structure;

pub use readings::second_reading;
pub use rules::RULES;
pub use structure::check_structure;
