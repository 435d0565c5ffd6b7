//! The operators that ONNX Runtime's quantizers leave in a model.

registry! {
    in "com.microsoft";
}
