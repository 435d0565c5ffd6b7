//! Resampling, regions and decoding of images.

mod resize;

pub use resize::{Aspect, Coordinates, Interpolation, Rounding};

registry! {
    resize: Resize [Resize Upsample];
}
