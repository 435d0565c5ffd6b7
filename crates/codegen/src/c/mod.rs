//! The C back end.

pub fn profile() -> onnxsmith_rewrite::Profile {
    onnxsmith_rewrite::Profile::back_end("C", |_| Ok(()))
}
