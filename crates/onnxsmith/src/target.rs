//! The toolchains for which a model can be checked and fixed.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;

use onnxsmith_rewrite::Profile;

use crate::Error;

/// The profile of a toolchain: a built-in one, or the user's own.
///
/// ```
/// let mut options = onnxsmith::Options::default();
/// options.target = Some("tvm".parse()?);
/// # Ok::<(), onnxsmith::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Target(Arc<Profile>);

/// The names of the built-in targets.
pub fn targets() -> Vec<&'static str> {
    Profile::built_in_names()
}

impl Target {
    /// Reads a profile from a TOML file. The error for a mistake in it names the file and the line.
    pub fn load(path: impl AsRef<Path>) -> Result<Target, Error> {
        let profile = Profile::from_file(path.as_ref(), &read_profile);
        profile.map(Target::of).map_err(Error::usage)
    }

    pub(crate) fn of(profile: Profile) -> Target {
        Target(Arc::new(profile))
    }

    /// For onnxsmith's own crates.
    #[doc(hidden)]
    pub fn profile(&self) -> &Profile {
        &self.0
    }

    /// How messages name it.
    pub fn name(&self) -> &str {
        &self.0.name
    }
}

/// One of [`targets`], or the path of a profile if it ends in `.toml` or names a folder.
impl FromStr for Target {
    type Err = Error;

    fn from_str(name: &str) -> Result<Target, Error> {
        if Profile::names_file(name) {
            return Target::load(name);
        }
        let profile = Profile::built_in(name)
            .map_err(|error| Error::usage(format!("{error} (`onnxsmith targets` lists them)")))?;
        Ok(Target::of(profile))
    }
}

fn read_profile(path: &Path) -> io::Result<(PathBuf, String)> {
    const MOST_BYTES: u64 = 1 << 20;
    let mut bytes = Vec::new();
    File::open(path)?.take(MOST_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MOST_BYTES {
        return Err(io::Error::other("it is over 1 MiB, so it is no profile"));
    }
    let text = String::from_utf8(bytes).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        let line = 1 + valid.iter().filter(|&&byte| byte == b'\n').count();
        io::Error::other(format!("line {line} is not UTF-8, which a profile must be"))
    })?;
    Ok((path.canonicalize().unwrap_or_else(|_| path.to_owned()), text))
}
