//! Element types, tensors and tensor files.

mod datum;
mod dtype;
mod element;
pub mod files;
mod minifloat;
mod narrow;
mod tensor;

pub use datum::Datum;
pub use dtype::DType;
pub use element::{Element, Number, Text};
pub use half::{bf16, f16};
pub use minifloat::{Direction, Rounding};
pub use tensor::{Tensor, TensorError, element_count};

#[cfg(target_endian = "big")]
compile_error!(
    "tensors are views of little-endian files, so big-endian machines are not supported"
);
