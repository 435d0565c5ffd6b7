//! One file for each operator or family, and the registry that finds it by name.

use std::sync::Arc;

use onnxsmith_graph::is_default_domain;

use crate::reader::Reader;
use crate::{AnyOperator, Operator, Result, fault};

// Declared here, since rustfmt does not find a module that a macro declares.
mod arithmetic;
mod batch_normalization;
mod binary;
mod broadcast;
mod cast;
mod checks;
mod clip;
mod concat;
mod constant;
mod conv;
mod conv_transpose;
mod cum_sum;
mod expand;
mod gather;
mod gemm;
mod identity;
mod layer_normalization;
mod matmul;
mod non_zero;
mod pad;
mod pool;
mod product;
mod quantize;
mod random;
mod range;
mod reduce;
mod reshape;
mod scatter;
mod select;
mod shape;
mod slice;
mod softmax;
mod split;
mod squeeze;
mod transpose;
mod unary;
mod variadic;
mod window;

pub use arithmetic::Arithmetic;
pub use broadcast::Broadcast;
pub use window::{Geometry, Window};

/// What every operator's file uses.
mod prelude {
    pub(super) use std::ops::Range as Positions;

    pub(super) use onnxsmith_graph::ValueId;
    pub(super) use onnxsmith_tensor::{DType, Tensor, dispatch};

    pub(super) use super::checks::*;
    pub(super) use crate::operator::{Expansion, Job};
    pub(super) use crate::reader::{Reader, word_for};
    pub(super) use crate::{
        Builder, Dim, Fact, Operands, Operator, Result, ensure, fault, show_shape, walk,
    };
}

macro_rules! registry {
    ($($module:ident: $($operator:ident $([$($name:ident)*])?),*;)*) => {
        $(pub use $module::{$($operator),*};)*

        /// Reads the node with the operator that bears its name.
        pub(crate) fn read(node: &mut Reader) -> Result<Arc<dyn AnyOperator>> {
            let name = node.op_type();
            if is_default_domain(&node.node.domain) {
                $($(if registry!(@is name, $operator $($($name)*)?) {
                    return Ok(Arc::new($operator::read(node)?));
                })*)*
            }
            Err(fault!(Unsupported, "onnxsmith does not implement {name}"))
        }
    };
    (@is $given:ident, $operator:ident) => { $given == stringify!($operator) };
    (@is $given:ident, $family:ident $($name:ident)+) => { matches!($given, $(stringify!($name))|+) };
}

// A struct serves the operator of its own name, or the family listed after it.
registry! {
    batch_normalization: BatchNormalization;
    binary: Binary [Add Sub Mul Div Pow Equal Less Greater LessOrEqual GreaterOrEqual And Or Xor];
    cast: Cast;
    clip: Clip;
    concat: Concat;
    constant: Constant, ConstantOfShape;
    conv: Conv;
    conv_transpose: ConvTranspose;
    cum_sum: CumSum;
    expand: Expand;
    gather: Gather, GatherElements, GatherND;
    gemm: Gemm;
    identity: Identity;
    layer_normalization: LayerNormalization;
    matmul: MatMul, MatMulInteger;
    non_zero: NonZero;
    pad: Pad;
    pool: Pool [MaxPool AveragePool], GlobalPool [GlobalAveragePool GlobalMaxPool];
    quantize: DequantizeLinear, DynamicQuantizeLinear;
    random: RandomNormalLike;
    range: Range;
    reduce: Reduce [ReduceSum ReduceMean ReduceMax ReduceMin ReduceProd];
    reshape: Reshape, Flatten;
    scatter: ScatterND;
    select: Where;
    shape: Shape;
    slice: Slice;
    softmax: Softmax;
    split: Split;
    squeeze: Squeeze, Unsqueeze;
    transpose: Transpose;
    unary: Unary [
        Abs Neg Ceil Floor Round Sqrt Reciprocal Exp Log Erf Tanh Sigmoid Softplus
        Relu LeakyRelu HardSigmoid HardSwish Gelu IsNaN Not
    ];
    variadic: Variadic [Max Min Sum];
}

pub use pool::Pooling;
pub use reduce::Reduction;
