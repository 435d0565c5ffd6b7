//! Moves a graph between single and half precision.

mod keep;
mod narrow;
mod retype;
mod widen;

pub use narrow::narrow;
pub use widen::widen;
