//! NVIDIA's GPUs, by name and by compute capability.

use std::str::FromStr;

use serde::Serialize;

use super::Version;
use crate::messages::pattern;

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Gpu {
    pub(crate) name: String,
    /// `None` if an old driver does not tell, and the name does not either.
    pub(crate) compute_capability: Option<Version>,
}

/// The first that matches holds: a workstation's "RTX 4000" is no RTX 40.
const NAMES: &[(&str, (u32, u32))] = &[
    (r"RTX ?PRO|RTX ?50[5-9]0", (12, 0)),
    (r"\bG?B200\b", (10, 0)),
    (r"\bG?H(100|200|800|20)\b", (9, 0)),
    (r"\bAda\b|RTX ?40[5-9]0|\bL4(0S?)?\b", (8, 9)),
    (r"\bOrin\b", (8, 7)),
    (r"RTX ?30[5-9]0|RTX ?A\d{3,4}|\bA(2|10G?|16|40)\b", (8, 6)),
    (r"\bA(30|100|800)\b", (8, 0)),
    (r"RTX ?20[6-8]0|GTX ?16\d0|Quadro RTX|TITAN RTX|\bT4\b", (7, 5)),
    (r"\bXavier\b", (7, 2)),
    (r"\bV100|TITAN V\b", (7, 0)),
    (r"\bTX2\b", (6, 2)),
    (r"GTX ?10\d0|\bP40?\b|TITAN Xp", (6, 1)),
    (r"\bP100\b", (6, 0)),
    (r"Jetson Nano|\bTX1\b", (5, 3)),
    (r"GTX ?9[5-8]0( |$)|\bM[46]0\b", (5, 2)),
    (r"\bK80\b", (3, 7)),
];

impl Gpu {
    pub(super) fn named(name: &str) -> Gpu {
        let known = NAMES.iter().find(|(words, _)| pattern(words).is_match(name.as_bytes()));
        let compute_capability = known.map(|&(_, (major, minor))| Version::new(major, minor));
        Gpu { name: name.to_owned(), compute_capability }
    }
}

/// `8.6`, `sm_86`, `86` or `RTX 3090`.
impl FromStr for Gpu {
    type Err = String;

    fn from_str(text: &str) -> Result<Gpu, String> {
        let digits = pattern(r"^(?:sm[_ ]?)?(1?\d)\.?(\d)$").captures(text.trim().as_bytes());
        let stated = digits.and_then(|digits| {
            let number = |group: usize| str::from_utf8(&digits[group]).ok()?.parse().ok();
            Some(Version::new(number(1)?, number(2)?))
        });
        let gpu = match stated {
            Some(_) => Gpu { name: "the GPU".to_owned(), compute_capability: stated },
            None => Gpu::named(text),
        };
        let hint = "this GPU is not known; give its compute capability, such as 8.6";
        gpu.compute_capability.map(|_| gpu).ok_or_else(|| hint.to_owned())
    }
}
