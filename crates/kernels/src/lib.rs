//! SIMD kernels and a thread pool, on plain `f32` slices.
//!
//! Each algorithm is written once over a thin layer per instruction set, which a [`Cpu`] chooses at
//! run time. Every function overwrites its output, and panics before it starts if the length of a
//! slice does not fit the sizes given. Results do not depend on the number of threads.

#![allow(unsafe_code)]

mod activation;
mod arena;
mod attention;
mod buffer;
mod conv;
mod cpu;
mod epilogue;
mod gemm;
mod group_norm;
pub mod interrupt;
mod math;
mod matrix;
mod normalize;
mod peak;
mod pooling;
mod quantize;
mod simd;
#[cfg(test)]
mod tests;
mod threads;
mod transpose;
mod window;

pub use activation::{Activation, activate, activate_in_place};
pub use arena::zeros;
pub use attention::{Head, attention};
pub use conv::{
    IntegerFilter, LineFilter, PackedFilter, WinogradFilter, WinogradTile, conv2d, integer_conv2d,
    winograd_conv1d, winograd_conv2d,
};
pub use cpu::{Cpu, CpuError, Isa};
pub use epilogue::Epilogue;
pub use gemm::{
    BlockWeights, PackedBlocks, PackedMatrix, RoundedMatrix, matmul, matmul_blocks, matmul_packed,
    matmul_rounded,
};
pub use group_norm::group_norm;
pub use matrix::Matrix;
pub use normalize::{layer_norm, softmax};
pub use peak::peak_flops;
pub use pooling::{average_pool2d, global_average_pool, max_pool2d};
pub use quantize::quantize_over_range;
pub use transpose::transpose;
pub use window::{Sizes2d, Window2d};
