//! The PyTorch back end.

use onnxsmith_ops::{Result, Written, fault};
use onnxsmith_rewrite::Profile;

/// What lowering must leave for this back end.
pub fn profile() -> Profile {
    Profile::back_end("PyTorch", judge)
}

fn judge(written: &Written) -> Result<()> {
    Err(fault!(Unsupported, "{} has no PyTorch form", written.node.op_type))
}
