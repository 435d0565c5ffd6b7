//! The operators that ONNX Runtime's optimizer leaves in a model.

registry! {
    in "com.microsoft";
}
