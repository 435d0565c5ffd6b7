//! Finds a profile and those that it extends.

use std::path::{Path, PathBuf};
use std::{fmt, io};

use super::Profile;
use super::file::{File, Mistake};
use super::names::unknown;

/// Each file of `targets`, by its name. One that starts with `_` is only there to be extended.
const BUILT_IN: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/built_in.rs"));

/// Gives a file's one true path, and its text.
type ReadFile<'a> = &'a dyn Fn(&Path) -> io::Result<(PathBuf, String)>;

#[derive(Debug)]
pub enum ProfileError {
    /// There is no such target, or its file cannot be read.
    Missing(String),
    Mistake {
        file: String,
        line: usize,
        message: String,
    },
}

impl fmt::Display for ProfileError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            ProfileError::Missing(message) => f.write_str(message),
            ProfileError::Mistake { file, line, message } => write!(f, "{file}:{line}: {message}"),
        }
    }
}

impl Profile {
    /// In the order of their names and then their versions.
    pub fn built_in_names() -> Vec<&'static str> {
        let mut names: Vec<_> = BUILT_IN.iter().map(|it| it.0).collect();
        names.retain(|name| !name.starts_with('_'));
        names.sort_by_key(|&name| {
            let (family, version) = name.split_once('-').unwrap_or((name, ""));
            (family, version.split('.').map(|it| it.parse::<u32>().ok()).collect::<Vec<_>>())
        });
        names
    }

    pub fn built_in(name: &str) -> Result<Profile, ProfileError> {
        let read = |_: &Path| Err(io::ErrorKind::Unsupported.into());
        Loader { read: &read, open: Vec::new() }.built_in(name, false)
    }

    pub fn from_file(path: &Path, read: ReadFile) -> Result<Profile, ProfileError> {
        Loader { read, open: Vec::new() }.file(path)
    }

    /// Whether the name of a target stands for a file.
    pub fn names_file(name: &str) -> bool {
        name.to_ascii_lowercase().ends_with(".toml") || name.contains(std::path::is_separator)
    }
}

struct Loader<'a> {
    read: ReadFile<'a>,
    /// The files that wait for the profile which they extend.
    open: Vec<PathBuf>,
}

impl Loader<'_> {
    fn built_in(&mut self, name: &str, may_be_hidden: bool) -> Result<Profile, ProfileError> {
        let found = BUILT_IN.iter().find(|it| it.0 == name);
        let Some((_, text)) = found.filter(|_| may_be_hidden || !name.starts_with('_')) else {
            let names = Profile::built_in_names();
            // A patch release, or a family without its member.
            let is_kin = |a: &str, b: &str| {
                a.strip_prefix(b).is_some_and(|rest| rest.starts_with(['.', '-']))
            };
            let kin =
                names.iter().filter(|it| is_kin(name, it) && it.contains('.') || is_kin(it, name));
            if let Some(kin) = kin.map(|it| format!("`{it}`")).reduce(|a, b| format!("{a} or {b}"))
            {
                return Err(ProfileError::Missing(format!(
                    "`{name}` is not a built-in target; did you mean {kin}?"
                )));
            }
            let names = names.into_iter();
            return Err(ProfileError::Missing(unknown(name, "a built-in target", names)));
        };
        self.read_text(Path::new(&format!("{name}.toml")), text, true)
    }

    fn file(&mut self, path: &Path) -> Result<Profile, ProfileError> {
        const MOST_NESTED: usize = 64;
        let missing = |cause: String| ProfileError::Missing(format!("{}{cause}", path.display()));
        let (identity, text) = (self.read)(path).map_err(|error| missing(format!(": {error}")))?;
        if self.open.contains(&identity) {
            return Err(missing(" extends itself, directly or through others".to_owned()));
        }
        if self.open.len() == MOST_NESTED {
            return Err(missing(format!(" is extended through more than {MOST_NESTED} files")));
        }
        self.open.push(identity);
        self.read_text(path, &text, false)
    }

    fn read_text(
        &mut self,
        path: &Path,
        text: &str,
        is_built_in: bool,
    ) -> Result<Profile, ProfileError> {
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        let locate = |(offset, message): Mistake| ProfileError::Mistake {
            file: path.display().to_string(),
            line: 1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count(),
            message,
        };
        let file = File::parse(&text).map_err(locate)?;
        let base = match &file.extends {
            None => Profile::empty(),
            Some(name) => {
                let base = if Profile::names_file(name.get_ref()) {
                    self.file(&path.with_file_name("").join(name.get_ref()))
                } else {
                    self.built_in(name.get_ref(), is_built_in)
                };
                base.map_err(|error| match error {
                    ProfileError::Missing(message) => locate((name.span().start, message)),
                    mistake => mistake,
                })?
            }
        };
        file.apply(base, &path.file_stem().unwrap_or_default().to_string_lossy()).map_err(locate)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_built_in_profile_loads_and_describes_itself() {
        for name in Profile::built_in_names() {
            let profile = Profile::built_in(name).unwrap_or_else(|error| panic!("{error}"));
            assert_eq!(profile.name, name);
            assert!(!profile.description.is_empty(), "{name}");
        }
    }
}
