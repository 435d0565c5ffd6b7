//! The errors of the commands that read and write files of their own.

use std::io;
use std::path::Path;

use onnxsmith::{Error, ErrorKind, Model};
use onnxsmith_tensor::files::{describe_io, is_same_file};

pub(crate) fn file_error(error: impl ToString) -> Error {
    Error::new(ErrorKind::File, error)
}

/// `action` completes "cannot …", as `write` does.
pub(crate) fn cannot(action: &str, path: &Path, error: io::Error) -> Error {
    file_error(format!("cannot {action} {}: {}", path.display(), describe_io(error)))
}

/// For an output that, unlike a repaired model, is no replacement for the model.
pub(crate) fn spare_the_model((model, path): (&Model, &Path), output: &Path) -> Result<(), Error> {
    let what = match is_same_file(output, path) {
        true => "is the model itself",
        false if model.came_with(output) => "holds the model's weights",
        false => return Ok(()),
    };
    Err(Error::new(ErrorKind::Usage, format!("{} {what}, which would be lost", output.display())))
}
