//! What a drawing is called, and where it may be written.

use std::path::{Path, PathBuf};

use onnxsmith::{Error, ErrorKind};
use onnxsmith_tensor::files::AtomicFile;

/// A drawing is made to be sent on, so it does not tell the folder.
pub(crate) fn title(model: &Path) -> String {
    model.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

pub(crate) fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|own| own.eq_ignore_ascii_case(extension))
}

/// The extension keeps a drawing off weights and other files that the command does not name.
pub(crate) fn check_destination<'a>(
    path: &Path,
    extensions: &[&str],
    kept: impl IntoIterator<Item = &'a Path>,
) -> Result<(), Error> {
    let (real, shown) = (resolved(path), path.display());
    let fits = |path| extensions.iter().any(|extension| has_extension(path, extension));
    let message = match kept.into_iter().find(|other| resolved(other) == real) {
        Some(other) => format!("{shown} would overwrite {}", other.display()),
        None if !fits(path) => format!("{shown} must end in .{}", extensions.join(" or .")),
        None if !fits(&real) => {
            format!("{shown} is a link, and would overwrite {}", real.display())
        }
        None => return Ok(()),
    };
    Err(Error::new(ErrorKind::Usage, message))
}

/// Where a file would be written, whether or not one is there.
fn resolved(path: &Path) -> PathBuf {
    const MOST_LINKS: usize = 40;
    let follow = |link: &PathBuf| Some(AtomicFile::folder_of(link).join(link.read_link().ok()?));
    let ends = std::iter::successors(Some(path.to_owned()), follow).take(MOST_LINKS);
    let end = ends.last().unwrap_or_default();
    let folder = AtomicFile::folder_of(&end).canonicalize();
    let in_folder = || folder.map(|it| it.join(end.file_name().unwrap_or_default()));
    end.canonicalize().or_else(|_| in_folder()).unwrap_or(end)
}
