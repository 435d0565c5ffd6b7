//! Operators that make tensors from few numbers or none.

mod constant;
mod dropout;
mod random;
mod range;
mod sample;
mod stream;

pub use random::Distribution;

registry! {
    constant: Constant, ConstantOfShape;
    dropout: Dropout;
    random: Random [RandomNormal RandomNormalLike RandomUniform RandomUniformLike];
    range: Range;
    sample: Bernoulli, Multinomial;
}
