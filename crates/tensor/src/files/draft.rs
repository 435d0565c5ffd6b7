//! The file that is written before it takes its name.
//!
//! Where the system allows, it has no name at all until then, so a killed process leaves nothing.

use std::fs::File;
use std::io::{self, Seek};
use std::path::Path;

use tempfile::TempPath;

pub(super) fn create(folder: &Path) -> io::Result<(File, Option<TempPath>)> {
    match unnamed::create(folder) {
        Ok(file) => Ok((file, None)),
        Err(_) => named(folder).map(|(file, name)| (file, Some(name))),
    }
}

/// Gives a temporary name to a draft that was created without one.
pub(super) fn name(mut file: &File, folder: &Path) -> io::Result<TempPath> {
    if let Ok(linked) = builder().make_in(folder, |name| unnamed::link(file, name)) {
        return Ok(linked.into_temp_path());
    }
    // Some sandboxes forbid links, or hide /proc.
    let (mut copy, name) = named(folder)?;
    super::atomic::permit(&copy, file.metadata()?.permissions())?;
    file.rewind()?;
    io::copy(&mut file, &mut copy)?;
    copy.sync_all().map(|()| name)
}

fn builder() -> tempfile::Builder<'static, 'static> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(".onnxsmith-");
    builder
}

/// Opened by hand, since a temporary file's usual permissions ignore the umask.
fn named(folder: &Path) -> io::Result<(File, TempPath)> {
    Ok(builder().make_in(folder, |name| File::create_new(name))?.into_parts())
}

#[cfg(target_os = "linux")]
mod unnamed {
    use std::os::fd::AsRawFd;

    use rustix::fs::{AtFlags, CWD, Mode, OFlags, linkat, open};

    use super::{File, Path, io};

    pub(super) fn create(folder: &Path) -> io::Result<File> {
        let flags = OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC;
        Ok(open(folder, flags, Mode::from_raw_mode(0o666))?.into())
    }

    pub(super) fn link(file: &File, name: &Path) -> io::Result<()> {
        let handle = format!("/proc/self/fd/{}", file.as_raw_fd());
        Ok(linkat(CWD, handle, CWD, name, AtFlags::SYMLINK_FOLLOW)?)
    }
}

#[cfg(not(target_os = "linux"))]
mod unnamed {
    use super::{File, Path, io};

    pub(super) fn create(_: &Path) -> io::Result<File> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub(super) fn link(_: &File, _: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn a_draft_that_cannot_be_linked_is_copied() {
        let folder = tempfile::tempdir().unwrap();
        // A file that had a name and lost it can never be linked again.
        let path = folder.path().join("gone");
        let mut file = File::options().read(true).write(true).create_new(true).open(&path).unwrap();
        std::fs::remove_file(path).unwrap();
        file.write_all(b"weights").unwrap();
        assert_eq!(std::fs::read(name(&file, folder.path()).unwrap()).unwrap(), b"weights");
    }
}
