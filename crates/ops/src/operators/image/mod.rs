//! Resampling, regions and decoding of images.

registry! {}
