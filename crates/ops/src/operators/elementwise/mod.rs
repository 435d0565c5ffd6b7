//! Functions of one element, or of one from each operand.

mod alignment;
mod arithmetic;
mod binary;
mod bit_shift;
mod bitwise;
pub(crate) mod broadcast;
mod clip;
mod formulas;
mod gated;
mod logic;
mod power;
mod prelu;
mod remainder;
mod select;
mod unary;
mod variadic;

pub use arithmetic::Arithmetic;
pub use broadcast::Broadcast;

registry! {
    binary: Binary [
        Add Sub Mul Div Pow Equal Less Greater LessOrEqual GreaterOrEqual And Or Xor
        Mod BitwiseAnd BitwiseOr BitwiseXor
    ];
    bit_shift: BitShift;
    clip: Clip;
    gated: Gated [GeGLU SwiGLU];
    prelu: PRelu;
    select: Where;
    unary: Unary [
        Abs Neg Ceil Floor Round Sqrt Reciprocal Exp Log Erf Tanh Sigmoid Softplus
        Relu LeakyRelu HardSigmoid HardSwish Gelu IsNaN Not
        Sin Cos Tan Asin Acos Atan Sinh Cosh Asinh Acosh Atanh Expm1 Log1p Sign IsInf BitwiseNot
        Elu Selu Celu Mish Swish Shrink Softsign ThresholdedRelu
    ];
    variadic: Variadic [Max Min Sum], Mean;
}
