//! Operators that are not yet in the default domain.

registry! {
    in "ai.onnx.preview";
}
