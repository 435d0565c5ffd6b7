//! Operators that make tensors from few numbers or none.

mod constant;
mod random;
mod range;

registry! {
    constant: Constant, ConstantOfShape;
    random: RandomNormalLike;
    range: Range;
}
