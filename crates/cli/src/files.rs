//! The errors of the commands that read and write files of their own.

use std::io;
use std::path::Path;

use onnxsmith::{Error, ErrorKind};
use onnxsmith_tensor::files::{describe_io, is_same_file};

pub(crate) fn file_error(error: impl ToString) -> Error {
    Error::new(ErrorKind::File, error)
}

/// `action` completes "cannot …", as `write` does.
pub(crate) fn cannot(action: &str, path: &Path, error: io::Error) -> Error {
    file_error(format!("cannot {action} {}: {}", path.display(), describe_io(error)))
}

/// For an output that, unlike a repaired model, is no replacement for the model.
pub(crate) fn spare_the_model(model: &Path, output: &Path) -> Result<(), Error> {
    match is_same_file(output, model) {
        true => Err(Error::new(
            ErrorKind::Usage,
            format!("{} is the model itself, which would be lost", output.display()),
        )),
        false => Ok(()),
    }
}
