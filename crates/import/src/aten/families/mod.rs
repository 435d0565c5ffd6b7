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

macro_rules! families {
    ($($family:ident)*) => {
        $(mod $family;)*

        pub(super) const ALL: &[&[super::Operator]] = &[$($family::OPERATORS),*];
    };
}

families! {
    activations arithmetic attention comparison complex convolution creation detection diagonals
    embedding extremes gathering gradients joining linear losses normalization norms numbers ordering padding
    pooling quantization random recurrent reductions resampling scans scattering slicing special
    spectra transcendental views windows
}

/// What every family's file uses.
mod prelude {
    pub(super) use onnxsmith_tensor::DType;

    pub(super) use crate::aten::{Call, Operator, Sharing, Value, types};
    pub(super) use crate::sheet::Term;
}
