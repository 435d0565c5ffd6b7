//! What judges whether a node may be written, and at what price.

use onnxsmith_graph::Node;

use crate::{Fact, Operands, Result};

/// Judges single nodes.
pub trait Toolchain {
    /// The price of a valid node, 1 at best, or why the toolchain refuses it.
    fn price(&self, written: &Written) -> Result<u32>;
}

/// A node as it stands in a file, with the Facts of its inputs and outputs.
pub struct Written<'a> {
    pub node: &'a Node,
    pub inputs: Operands<&'a Fact>,
    pub outputs: &'a [Fact],
}

/// Takes every valid node.
pub struct AnyToolchain;

impl Toolchain for AnyToolchain {
    fn price(&self, _: &Written) -> Result<u32> {
        Ok(1)
    }
}
