//! Operators that move elements to places which follow from shapes.

mod concat;
mod expand;
mod identity;
mod pad;
mod reshape;
mod shape;
mod slice;
mod split;
mod squeeze;
mod transpose;

registry! {
    concat: Concat;
    expand: Expand;
    identity: Identity;
    pad: Pad;
    reshape: Reshape, Flatten;
    shape: Shape;
    slice: Slice;
    split: Split;
    squeeze: Squeeze, Unsqueeze;
    transpose: Transpose;
}
