//! The versions of packages, and the compute capabilities of GPUs.

use std::fmt;
use std::str::FromStr;

use serde::{Serialize, Serializer};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Version {
    pub(crate) major: u32,
    pub(crate) minor: u32,
    pub(crate) patch: Option<u32>,
}

impl Version {
    pub(crate) const fn new(major: u32, minor: u32) -> Version {
        Version { major, minor, patch: None }
    }

    pub(crate) fn release(self) -> Version {
        Version { patch: None, ..self }
    }
}

/// What follows the numbers, as in `1.2.0rc1` or `8.6.1.post1`, is dropped.
impl FromStr for Version {
    type Err = String;

    fn from_str(text: &str) -> Result<Version, String> {
        let digits = text.trim().trim_start_matches(['v', 'V']);
        let digits = digits.split(|c: char| !c.is_ascii_digit() && c != '.').next();
        let mut numbers = digits.unwrap_or_default().split('.').map_while(|it| it.parse().ok());
        let major = numbers.next().ok_or("a version is like 8.6 or 8.6.1")?;
        Ok(Version { major, minor: numbers.next().unwrap_or(0), patch: numbers.next() })
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)?;
        self.patch.map_or(Ok(()), |patch| write!(f, ".{patch}"))
    }
}

impl Serialize for Version {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
