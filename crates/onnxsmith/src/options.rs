//! What `check` and `fix` are asked for.

use onnxsmith_ops::{NEWEST_OPSET, OLDEST_WRITTEN_OPSET};
use onnxsmith_rewrite::Profile;

use crate::{Datum, Error, InputShape};

/// What [`check`](crate::check) and [`fix`](crate::fix()) are asked for. Start from the default.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// The toolchain that must take the model: one of [`targets`].
    pub target: Option<String>,
    /// The opset of the result. The default is the model's own, if the target takes that.
    pub opset: Option<i64>,
    /// The opset in which the nodes are written, whatever the model's stamp says.
    pub assume_opset: Option<i64>,
    /// Fixed shapes for inputs.
    pub input_shapes: Vec<InputShape>,
    /// Whether the result is compared with the original.
    pub verify: Verify,
    /// The inputs on which to compare them. If there are none, they are generated.
    pub inputs: Vec<(String, Datum)>,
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

/// The names of the built-in targets.
pub fn targets() -> Vec<&'static str> {
    Profile::built_in().iter().map(|profile| profile.name.as_str()).collect()
}

impl Options {
    /// The target's profile, once the options are known to fit together.
    pub(crate) fn validated_profile(&self) -> Result<Option<&'static Profile>, Error> {
        let find = |name: &String| {
            let unknown = || {
                Error::usage(format!(
                    "there is no target {name:?}; the targets are {}",
                    targets().join(", ")
                ))
            };
            Profile::built_in().iter().find(|profile| profile.name == *name).ok_or_else(unknown)
        };
        let profile = self.target.as_ref().map(find).transpose()?;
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
