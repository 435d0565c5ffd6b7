//! A file that is written beside its destination and takes its place only when complete.

use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use super::draft;

/// Dropping one before [`AtomicFile::commit`] leaves the destination as it was.
pub struct AtomicFile {
    writer: BufWriter<File>,
    route: Route,
    destination: PathBuf,
    /// Whether a power cut could lose an older file. Only then is the disk waited for.
    needs_sync: bool,
}

enum Route {
    /// A device or a pipe is written directly.
    Direct,
    /// The draft's name, if it has one yet.
    Draft(Option<TempPath>),
}

impl AtomicFile {
    /// Starts to write `path`. A link is written through, unless it leads into a shared cache.
    pub fn create(path: &Path) -> io::Result<AtomicFile> {
        let target = follow_links(path)?;
        let is_stream = fs::metadata(path).is_ok_and(|found| !found.is_file());
        Self::replacing(if is_stream || is_shared(&target) { path } else { &target })
    }

    /// Starts to write `path`. A link to a file is itself replaced.
    pub fn replacing(path: &Path) -> io::Result<AtomicFile> {
        let destination = path.to_owned();
        let existing = match fs::metadata(path) {
            Ok(found) if found.is_dir() => return Err(io::ErrorKind::IsADirectory.into()),
            Ok(found) if !found.is_file() => {
                let writer = BufWriter::new(File::options().write(true).open(path)?);
                let route = Route::Direct;
                return Ok(AtomicFile { writer, route, destination, needs_sync: false });
            }
            Ok(found) => Some(found.permissions()).filter(|_| !path.is_symlink()),
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            Err(error) => return Err(error),
        };
        let (file, name) = draft::create(Self::folder_of(path))?;
        existing.into_iter().try_for_each(|it| permit(&file, it))?;
        let (writer, needs_sync) = (BufWriter::new(file), path.symlink_metadata().is_ok());
        Ok(AtomicFile { writer, route: Route::Draft(name), destination, needs_sync })
    }

    /// Starts a new file that `user` needs, and which is as private and as safely stored.
    pub fn needed_by(path: &Path, user: &AtomicFile) -> io::Result<AtomicFile> {
        let file = AtomicFile { needs_sync: user.needs_sync, ..Self::replacing(path)? };
        permit(file.writer.get_ref(), user.writer.get_ref().metadata()?.permissions())?;
        Ok(file)
    }

    /// The folder that holds `path`, which is `.` for a bare name.
    pub fn folder_of(path: &Path) -> &Path {
        path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
    }

    /// Does the slow part of a commit, so that files which belong together change at one moment.
    pub fn complete(&mut self) -> io::Result<()> {
        self.writer.flush()?;
        if self.needs_sync { self.writer.get_ref().sync_all() } else { Ok(()) }
    }

    /// Puts the file in place of the destination.
    pub fn commit(self) -> io::Result<()> {
        self.finish(|temporary, destination| temporary.persist(destination))
    }

    /// Like [`commit`](Self::commit), but fails if the destination exists.
    pub fn commit_new(self) -> io::Result<()> {
        self.finish(|temporary, destination| temporary.persist_noclobber(destination))
    }

    fn finish(
        mut self,
        rename: impl FnOnce(TempPath, &Path) -> Result<(), tempfile::PathPersistError>,
    ) -> io::Result<()> {
        self.complete()?;
        let folder = Self::folder_of(&self.destination);
        let temporary = match self.route {
            Route::Direct => return Ok(()),
            Route::Draft(Some(name)) => name,
            Route::Draft(None) => draft::name(self.writer.get_ref(), folder)?,
        };
        drop(self.writer);
        rename(temporary, &self.destination).map_err(|failure| failure.error)?;
        if self.needs_sync {
            // The file is in place, and not every system can sync a folder.
            let _ = File::open(folder).and_then(|folder| folder.sync_all());
        }
        Ok(())
    }
}

impl Write for AtomicFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.writer.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer.flush()
    }
}

/// Some file systems have no permissions to keep.
pub(super) fn permit(file: &File, permissions: Permissions) -> io::Result<()> {
    use io::ErrorKind::{PermissionDenied, Unsupported};
    match file.set_permissions(permissions) {
        Err(error) if matches!(error.kind(), Unsupported | PermissionDenied) => Ok(()),
        other => other,
    }
}

/// Where a chain of links ends. Nothing need exist there.
fn follow_links(path: &Path) -> io::Result<PathBuf> {
    const MOST_LINKS: usize = 40;
    let mut path = path.to_owned();
    for _ in 0..MOST_LINKS {
        match fs::read_link(&path) {
            Ok(target) => path = AtomicFile::folder_of(&path).join(target),
            Err(_) => return Ok(path),
        }
    }
    Err(io::Error::other("its symbolic links form a loop"))
}

/// Caches keep their files read-only (git-annex, DVC, Nix) or among `blobs` (Hugging Face).
fn is_shared(path: &Path) -> bool {
    AtomicFile::folder_of(path).ends_with("blobs")
        || fs::metadata(path).is_ok_and(|found| found.permissions().readonly())
}
