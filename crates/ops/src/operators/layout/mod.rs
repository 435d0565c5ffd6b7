//! Operators that move elements to places which follow from shapes.

mod blocks;
mod center_crop_pad;
mod concat;
mod expand;
mod identity;
mod pad;
mod reshape;
mod reverse_sequence;
mod shape;
mod slice;
mod split;
mod squeeze;
mod tile;
mod transpose;
mod triangle;

pub use pad::PadMode;

registry! {
    blocks: Blocks [DepthToSpace SpaceToDepth];
    center_crop_pad: CenterCropPad;
    concat: Concat;
    expand: Expand;
    identity: Identity;
    pad: Pad;
    reshape: Reshape, Flatten;
    reverse_sequence: ReverseSequence;
    shape: Shape, Size;
    slice: Slice;
    split: Split;
    squeeze: Squeeze, Unsqueeze;
    tile: Tile;
    transpose: Transpose;
    triangle: Trilu, EyeLike;
}
