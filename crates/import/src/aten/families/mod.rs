//! One file for each family of ATen operators.

/// An entry of the table: the names, and the lowering as a closure or a function of the call.
macro_rules! op {
    ($names:expr, |$call:ident| $body:expr) => {{
        fn lower<'g>($call: &Call<'g>) -> Value<'g> {
            Value::from($body)
        }
        Operator::new($names, lower)
    }};
    ($names:expr, $function:path) => {
        Operator::new($names, |call| Value::from($function(call)))
    };
}

mod activations;
mod arithmetic;
mod attention;
mod comparison;
mod complex;
mod convolution;
mod creation;
mod detection;
mod diagonals;
mod embedding;
mod extremes;
mod gathering;
mod gradients;
mod joining;
mod linear;
mod losses;
mod normalization;
mod norms;
mod numbers;
mod ordering;
mod padding;
mod pooling;
mod quantization;
mod random;
mod recurrent;
mod reductions;
mod resampling;
mod scans;
mod scattering;
mod slicing;
mod special;
mod spectra;
mod transcendental;
mod views;
mod windows;

pub(super) const ALL: &[&[super::Operator]] = &[
    activations::OPERATORS,
    arithmetic::OPERATORS,
    attention::OPERATORS,
    comparison::OPERATORS,
    complex::OPERATORS,
    convolution::OPERATORS,
    creation::OPERATORS,
    detection::OPERATORS,
    diagonals::OPERATORS,
    embedding::OPERATORS,
    extremes::OPERATORS,
    gathering::OPERATORS,
    gradients::OPERATORS,
    joining::OPERATORS,
    linear::OPERATORS,
    losses::OPERATORS,
    normalization::OPERATORS,
    norms::OPERATORS,
    numbers::OPERATORS,
    ordering::OPERATORS,
    padding::OPERATORS,
    pooling::OPERATORS,
    quantization::OPERATORS,
    random::OPERATORS,
    recurrent::OPERATORS,
    reductions::OPERATORS,
    resampling::OPERATORS,
    scans::OPERATORS,
    scattering::OPERATORS,
    slicing::OPERATORS,
    special::OPERATORS,
    spectra::OPERATORS,
    transcendental::OPERATORS,
    views::OPERATORS,
    windows::OPERATORS,
];

/// What every family's file uses.
mod prelude {
    pub(super) use onnxsmith_tensor::DType;

    pub(super) use crate::aten::{Call, Operator, Sharing, Value, types};
    pub(super) use crate::sheet::Term;
}
