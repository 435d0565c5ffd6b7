//! What `check` and `fix` are asked for.

use onnxsmith_ops::{NEWEST_OPSET, OLDEST_WRITTEN_OPSET};
use onnxsmith_rewrite::Profile;

use crate::{DType, Datum, Definitions, Error, InputShape, Target, explain};

/// Failed verifications, and faults that leave open what the model computes.
const NEVER_IGNORED: &[&str] = &[
    "ambiguous-opset",
    "baked-size",
    "cycle",
    "duplicate-name",
    "internal-error",
    "not-compilable",
    "not-verified",
    "precision-lost",
    "result-fails",
    "results-differ",
    "unconverted-node",
    "undefined-tensor",
    "unexpected-output",
    "unknown-opset",
    "unreadable-tensor",
    "unsupported-call",
    "unsupported-interface",
    "unsupported-operator",
];

/// What [`check`](crate::check) and [`fix`](crate::fix()) are asked for. Start from the default.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// The toolchain that must take the model.
    pub target: Option<Target>,
    /// The opset of the result. The default is the model's own, if the target takes that.
    pub opset: Option<i64>,
    /// The opset in which the nodes are written, whatever the model's stamp says.
    pub assume_opset: Option<i64>,
    /// Other shapes for inputs.
    pub input_shapes: Vec<InputShape>,
    /// For `fix`: the precision in which the result computes, [`DType::F16`] or [`DType::F32`].
    pub dtype: Option<DType>,
    /// Whether the inputs and outputs get that type too.
    pub convert_io: bool,
    /// For `fix`: whether the result is made as small as it can be, with its dynamic axes kept.
    pub simplify: bool,
    /// The [`codes`](crate::codes) that are not reported. What such a rule finds is left as it is.
    pub ignore: Vec<String>,
    /// Whether the result is compared with the original.
    pub verify: Verify,
    /// The inputs on which to compare them. If there are none, they are generated.
    pub inputs: Vec<(String, Datum)>,
    /// For `import`: the framework's own outputs for those inputs, by name or in order.
    pub expected: Vec<(String, Datum)>,
    /// What missing or custom operators compute.
    pub definitions: Definitions,
    /// The model is new, so it is written anew and tidied even if no rule finds anything.
    pub(crate) is_import: bool,
    pub(crate) kept: onnxsmith_rewrite::simplify::Kept,
    /// The inputs with which it was traced. Generated ones may break a rule that only the framework knows.
    pub(crate) traced_inputs: Vec<(String, Datum)>,
    /// Like `inputs` with `expected`, but the lowering is still verified on generated inputs.
    pub(crate) samples: Vec<crate::embedding::Sample>,
}

/// Whether a result is compared with its original.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verify {
    /// Compare, and warn if that cannot be done.
    #[default]
    Try,
    /// Compare, and fail if that cannot be done.
    Require,
    /// Do not compare.
    Skip,
}

impl Options {
    pub(crate) fn ignores(&self, code: &str) -> bool {
        self.ignore.iter().any(|ignored| ignored == code)
    }

    fn validate(&self) -> Result<(), Error> {
        for code in &self.ignore {
            explain(code)?;
            if NEVER_IGNORED.contains(&code.as_str()) {
                return Err(Error::usage(format!(
                    "`{code}` cannot be ignored, as the result might compute something else"
                )));
            }
        }
        match self.dtype {
            None | Some(DType::F16 | DType::F32) => Ok(()),
            Some(other) => Err(Error::usage(format!(
                "onnxsmith converts to float16 and float, not to {other}"
            ))),
        }
    }

    /// The target's profile, once the options are known to fit together.
    pub(crate) fn validated_profile(&self) -> Result<Option<&Profile>, Error> {
        self.validate()?;
        let profile = self.target.as_ref().map(Target::profile);
        let written = profile.map_or(OLDEST_WRITTEN_OPSET..=NEWEST_OPSET, Profile::opsets);
        let writer = profile
            .map_or("onnxsmith writes".to_owned(), |profile| format!("{} takes", profile.name));
        for (opset, range, subject) in [
            (self.opset, written, writer.as_str()),
            (self.assume_opset, 1..=NEWEST_OPSET, "onnxsmith reads"),
        ] {
            if let Some(opset) = opset.filter(|opset| !range.contains(opset)) {
                return Err(Error::usage(format!(
                    "{subject} opsets {} to {}, not {opset}",
                    range.start(),
                    range.end()
                )));
            }
        }
        Ok(profile)
    }
}
