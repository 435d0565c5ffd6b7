//! ONNX's binary form.

pub(crate) mod decode;
mod decode_attribute;
pub(crate) mod elements;
pub(crate) mod encode;
pub(crate) mod encode_tensor;
pub(crate) mod locate;
pub(crate) mod message;
pub(crate) mod schema;
pub(crate) mod sparse;
pub(crate) mod transcode;
mod types;
pub(crate) mod wire;
