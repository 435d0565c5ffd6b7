//! Tensor files, and writing any file without risk to the one it replaces.

mod atomic;
mod draft;
mod npy;
mod npz;
mod safetensors;

use std::io;
use std::path::{Path, PathBuf};

pub use self::safetensors::{encode_safetensors, read_safetensors, write_safetensors};
pub use atomic::AtomicFile;
pub use npy::read_npy;
pub use npz::{read_npz, write_npz};

/// Why a tensor file cannot be read or written.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot {action} {}: {cause}", path.display())]
pub struct FileError {
    action: &'static str,
    pub path: PathBuf,
    pub cause: String,
}

impl FileError {
    fn new(action: &'static str, path: &Path, cause: String) -> FileError {
        FileError { action, path: path.to_owned(), cause }
    }
}

/// An I/O error in plain words, without its number.
pub fn describe_io(error: io::Error) -> String {
    match error.kind() {
        io::ErrorKind::NotFound => "no such file or folder".to_owned(),
        io::ErrorKind::IsADirectory => "it is a folder, not a file".to_owned(),
        io::ErrorKind::NotADirectory => "a part of the path is a file, not a folder".to_owned(),
        io::ErrorKind::PermissionDenied => "permission denied".to_owned(),
        _ => error.to_string().split(" (os error").next().unwrap_or_default().to_owned(),
    }
}

/// Whether both paths lead to one existing file.
pub fn is_same_file(a: &Path, b: &Path) -> bool {
    a.canonicalize().is_ok_and(|a| b.canonicalize().is_ok_and(|b| a == b))
}
