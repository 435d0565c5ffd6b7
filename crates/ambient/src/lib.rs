//! What holds for a whole process, and so is passed through no function.

pub mod limits;
pub mod progress;
