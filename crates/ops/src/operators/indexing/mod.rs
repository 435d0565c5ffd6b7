//! Operators that find, take or put elements by index.

mod gather;
mod non_zero;
mod one_hot;
mod scatter;
mod update;

pub use update::Update;

registry! {
    gather: Gather, GatherElements, GatherND;
    non_zero: NonZero;
    one_hot: OneHot;
    scatter: ScatterND, ScatterElements [ScatterElements Scatter];
}
