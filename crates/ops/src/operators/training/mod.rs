//! Gradients and optimizers.

registry! {
    in "ai.onnx.preview.training";
}
