//! The bytes of a file, mapped into memory where that is possible and pays.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use bytes::Bytes;

/// A process may hold only so many maps, and some models have a file for each tensor.
const SMALLEST_MAPPED: u64 = 64 * 1024;
/// Protobuf's limit. It ends the reading of an endless stream.
const LONGEST_STREAM: u64 = 1 << 31;

pub(super) fn load(path: &Path) -> io::Result<Bytes> {
    if path.is_dir() {
        return Err(io::ErrorKind::IsADirectory.into());
    }
    let file = File::open(path)?;
    let metadata = file.metadata()?;
    if metadata.is_file() && metadata.len() >= SMALLEST_MAPPED {
        // SAFETY: The map is read-only, and this crate replaces files by renaming, which leaves a
        // map intact. That no other program rewrites the file meanwhile is a documented condition.
        #[allow(unsafe_code)]
        if let Ok(map) = unsafe { memmap2::Mmap::map(&file) } {
            return Ok(Bytes::from_owner(map));
        }
    }
    let limit = LONGEST_STREAM.max(metadata.len() + 1);
    let mut bytes = Vec::new();
    if file.take(limit).read_to_end(&mut bytes)? as u64 == limit {
        return Err(io::Error::other("it exceeds the limit of 2 GiB"));
    }
    Ok(bytes.into())
}
