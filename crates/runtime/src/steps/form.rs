//! What the steps that fuse nodes compute, as plain data.

use onnxsmith_ops::operators::Window;
use onnxsmith_tensor::Tensor;

use super::prelude::*;
use super::{Attention, Chain, Epilogue, IntegerInput, LayerNorm, Softmax};

/// All give single-precision floats.
pub enum Form {
    Attention(Attention),
    Chain(Chain),
    LayerNorm(LayerNorm),
    Product(Box<Product>),
    Softmax(Softmax),
}

/// A matrix product or a convolution, with constant weights.
pub struct Product {
    pub input: Operand,
    pub weights: Tensor,
    /// The axis of the weights that has the output channels. The other of the first two has the inputs.
    pub output_axis: usize,
    /// A matrix product has none.
    pub window: Option<Window>,
    pub groups: usize,
    pub integers: Option<Integers>,
    pub epilogue: Epilogue,
}

/// How the factors of a product of 8-bit numbers are read. No sum overflows 32 bits.
pub struct Integers {
    pub input: IntegerInput,
    /// The weights' zero points. Like `scales`, one for all output channels or one for each.
    pub zeros: Vec<i16>,
    /// The factors for the sums.
    pub scales: Vec<f32>,
}

impl Work {
    /// `rank` is that of the first node's first operand.
    pub(crate) fn form(&self, rank: Option<usize>) -> Option<Form> {
        Some(match self {
            Work::Attention(work) => Form::Attention(work.clone()),
            Work::LayerNorm(work) => Form::LayerNorm(work.clone()),
            Work::Softmax(work) => Form::Softmax(work.clone()),
            Work::Conv(work) => Form::Product(work.product().into()),
            Work::Linear(work) => Form::Product(work.product().into()),
            Work::IntegerProduct(work) => Form::Product(work.product().into()),
            Work::ScaleShift(work) => Form::Chain(work.chain(rank?)?),
            work => Form::Chain(Chain::of(work)?),
        })
    }
}
