//! Models and tensors on disk.

mod datum;
pub(crate) mod external;
mod map;
mod read;
mod rope;
mod sniff;
mod spill;
mod write;

use std::fmt;
use std::path::{Path, PathBuf};

use crate::proto::transcode::Spelling;

pub use datum::{DatumKind, encode_datum, read_datum};
pub use map::{are_same_bytes, load as load_file, release, release_mapped};
pub use read::read_tensor;
pub use rope::Rope;
pub use sniff::mistaken_file;
pub use spill::Spill;
pub use write::{Staged, encode_tensor};

macro_rules! errors {
    ($($name:ident $verb:literal),*) => {$(
        #[doc = concat!("Why it is not possible to ", $verb, " a model or a tensor.")]
        #[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
        pub struct $name {
            /// Absent for a model in memory.
            pub path: Option<PathBuf>,
            pub cause: String,
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                let subject = self.path.as_deref().unwrap_or(Path::new("the model"));
                write!(f, "cannot {} {}: {}", $verb, subject.display(), self.cause)
            }
        }
    )*};
}

errors!(ReadError "read", WriteError "write");

#[derive(Clone, Copy, PartialEq)]
enum Format {
    Binary,
    Syntax,
    Spelled(Spelling),
}

impl Format {
    /// By the extensions that Python's `onnx` goes by.
    fn of(path: &Path) -> Format {
        match &*path.extension().unwrap_or_default().to_string_lossy().to_lowercase() {
            "onnxtxt" | "onnxtext" => Format::Syntax,
            "json" | "onnxjson" => Format::Spelled(Spelling::Json),
            "textproto" | "txtpb" | "prototxt" | "pbtxt" => Format::Spelled(Spelling::TextFormat),
            _ => Format::Binary,
        }
    }
}
