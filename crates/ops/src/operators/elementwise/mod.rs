//! Functions of one element, or of one from each operand.

mod arithmetic;
mod binary;
pub(crate) mod broadcast;
mod clip;
mod select;
mod unary;
mod variadic;

pub use arithmetic::Arithmetic;
pub use broadcast::Broadcast;

registry! {
    binary: Binary [Add Sub Mul Div Pow Equal Less Greater LessOrEqual GreaterOrEqual And Or Xor];
    clip: Clip;
    select: Where;
    unary: Unary [
        Abs Neg Ceil Floor Round Sqrt Reciprocal Exp Log Erf Tanh Sigmoid Softplus
        Relu LeakyRelu HardSigmoid HardSwish Gelu IsNaN Not
    ];
    variadic: Variadic [Max Min Sum];
}
