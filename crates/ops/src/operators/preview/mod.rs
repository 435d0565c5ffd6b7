//! The operators of `ai.onnx.preview`.

mod flex_attention;

registry! {
    in "ai.onnx.preview";
    flex_attention: FlexAttention;
}
