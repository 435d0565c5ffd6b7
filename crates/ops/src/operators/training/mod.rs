//! Gradients and optimizers.

mod gradient;
mod optimizer;

registry! {
    in "ai.onnx.preview.training";
    gradient: Gradient;
    optimizer: Optimizer [Adagrad Adam Momentum];
}
