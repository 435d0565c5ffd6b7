//! Convolutions and pools, which slide a window.

mod conv;
mod conv_transpose;
mod pool;
mod window;

pub use pool::Pooling;
pub use window::{Geometry, Window};

registry! {
    conv: Conv;
    conv_transpose: ConvTranspose;
    pool: Pool [MaxPool AveragePool], GlobalPool [GlobalAveragePool GlobalMaxPool];
}
