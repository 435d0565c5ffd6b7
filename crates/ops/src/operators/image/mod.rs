//! Resampling, regions and decoding of images.

mod affine_grid;
mod col2im;
mod cubic;
mod grid_sample;
mod image_decoder;
mod max_roi_pool;
mod non_max_suppression;
mod resize;
mod roi_align;
mod sample;

pub use image_decoder::Channels;
pub use resize::{Aspect, Coordinates, Interpolation, Rounding};
pub use sample::{Beyond, Filter, Sample};

registry! {
    affine_grid: AffineGrid;
    col2im: Col2Im;
    grid_sample: GridSample;
    image_decoder: ImageDecoder;
    max_roi_pool: MaxRoiPool;
    non_max_suppression: NonMaxSuppression;
    resize: Resize [Resize Upsample];
    roi_align: RoiAlign;
}
