//! Classical machine learning.

registry! {
    in "ai.onnx.ml";
}
