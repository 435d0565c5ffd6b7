//! Convolutions and pools, which slide a window.

mod conv;
mod conv_transpose;
mod deform_conv;
mod lp_pool;
mod max_unpool;
mod one_row;
mod pool;
mod window;

pub use pool::Pooling;
pub use window::{Geometry, Window};

registry! {
    conv: Conv;
    conv_transpose: ConvTranspose;
    deform_conv: DeformConv;
    lp_pool: LpPool, GlobalLpPool;
    max_unpool: MaxUnpool;
    pool: Pool [MaxPool AveragePool], GlobalPool [GlobalAveragePool GlobalMaxPool];
}
