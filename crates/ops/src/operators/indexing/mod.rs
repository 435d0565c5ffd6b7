//! Operators that find, take or put elements by index.

mod addresses;
mod compress;
mod entries;
mod gather;
mod non_zero;
mod one_hot;
mod overwrite;
mod scatter;
mod tensor_scatter;
mod unique;
mod update;

pub use update::Update;

registry! {
    compress: Compress;
    gather: Gather, GatherElements, GatherND;
    non_zero: NonZero;
    one_hot: OneHot;
    scatter: ScatterND, ScatterElements [ScatterElements Scatter];
    tensor_scatter: TensorScatter;
    unique: Unique;
}
