//! Targets: what a toolchain takes, as data, and its verdict on a node.

mod condition;
mod profile;
mod whole_model;

use onnxsmith_ops::{Result, Toolchain, Written, fault};

pub use profile::{Profile, Verdict};

/// What a model is to be brought to: an opset and, if there is one, a toolchain's profile.
#[derive(Clone, Copy)]
pub struct Goal<'a> {
    pub opset: i64,
    pub profile: Option<&'a Profile>,
    /// ONNX Runtime's own operators give way to those of the standard.
    pub standard_only: bool,
    /// The rules whose findings the user wants left as they are.
    pub ignored: &'a [String],
}

impl Goal<'_> {
    /// An opset, and nothing else.
    pub fn bare(opset: i64) -> Self {
        Goal { opset, profile: None, standard_only: false, ignored: &[] }
    }

    /// How messages name it.
    pub fn name(&self) -> String {
        self.profile.map_or_else(|| format!("opset {}", self.opset), |profile| profile.name.clone())
    }

    pub fn needs_fixed_shapes(&self) -> bool {
        self.profile.is_some_and(|profile| profile.fixed_shapes)
    }
}

impl Toolchain for Goal<'_> {
    fn price(&self, written: &Written) -> Result<u32> {
        /// A node that leaves the accelerator costs a transfer each way as well.
        const FALLBACK_PRICE: u32 = 3;
        match self.profile.map_or(Verdict::Native, |profile| profile.verdict(written)) {
            Verdict::Native => Ok(1),
            Verdict::Fallback => Ok(FALLBACK_PRICE),
            Verdict::Refused { reason, labels } => {
                Err(onnxsmith_ops::Fault { labels, ..fault!(Unsupported, "{reason}") })
            }
        }
    }
}
