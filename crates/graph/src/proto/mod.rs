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
mod types;
pub(crate) mod wire;

/// How deep subgraphs and types may nest. Protobuf's own libraries stop at about half of this.
pub(crate) const MAX_DEPTH: usize = 64;
