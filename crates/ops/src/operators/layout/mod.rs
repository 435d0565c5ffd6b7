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
mod tile;
mod transpose;
mod triangle;

registry! {
    concat: Concat;
    expand: Expand;
    identity: Identity;
    pad: Pad;
    reshape: Reshape, Flatten;
    shape: Shape, Size;
    slice: Slice;
    split: Split;
    squeeze: Squeeze, Unsqueeze;
    tile: Tile;
    transpose: Transpose;
    triangle: Trilu, EyeLike;
}
