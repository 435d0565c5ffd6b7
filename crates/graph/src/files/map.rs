//! The bytes of a file, mapped into memory where that is possible and pays.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use bytes::Bytes;
use memmap2::Mmap;

/// A process may hold only so many maps, and some models have a file for each tensor.
const SMALLEST_MAPPED: u64 = 64 * 1024;
/// Protobuf's limit. It ends the reading of an endless stream.
const LONGEST_STREAM: u64 = 1 << 31;

/// So much of a large file is in memory while it is copied or compared.
pub(crate) const PIECE: usize = 1 << 24;

static MAPS: Mutex<Vec<Weak<Mmap>>> = Mutex::new(Vec::new());

struct Shared(Arc<Mmap>);

impl AsRef<[u8]> for Shared {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

/// If the bytes lie in a mapped file, gives their memory back until they are next read.
pub fn release_mapped(bytes: &[u8]) {
    if (bytes.len() as u64) < SMALLEST_MAPPED {
        return;
    }
    let maps = MAPS.lock().unwrap_or_else(PoisonError::into_inner);
    let holds = |map: &Arc<Mmap>| map.as_ptr_range().contains(&bytes.as_ptr());
    let Some(map) = maps.iter().filter_map(Weak::upgrade).find(holds) else { return };
    let offset = bytes.as_ptr().addr() - map.as_ptr().addr();
    #[cfg(unix)]
    #[allow(unsafe_code)]
    // SAFETY: the map is a read-only one of a file, so its pages come back with the same contents.
    let _ = unsafe {
        map.unchecked_advise_range(memmap2::UncheckedAdvice::DontNeed, offset, bytes.len())
    };
    #[cfg(not(unix))]
    let _ = offset;
}

/// Compares without keeping either in memory.
pub fn are_same_bytes(a: &[u8], b: &[u8]) -> bool {
    let are_same = |(a, b)| {
        let are_same = a == b;
        [a, b].into_iter().for_each(release_mapped);
        are_same
    };
    a.len() == b.len() && a.chunks(PIECE).zip(b.chunks(PIECE)).all(are_same)
}

pub fn load(path: &Path) -> io::Result<Bytes> {
    if path.is_dir() {
        return Err(io::ErrorKind::IsADirectory.into());
    }
    let file = File::open(path)?;
    let metadata = file.metadata()?;
    if metadata.is_file() && metadata.len() >= SMALLEST_MAPPED {
        // SAFETY: The map is read-only, and this crate replaces files by renaming, which leaves a
        // map intact. That no other program rewrites the file meanwhile is a documented condition.
        #[allow(unsafe_code)]
        if let Ok(map) = unsafe { Mmap::map(&file) } {
            let map = Arc::new(map);
            let mut maps = MAPS.lock().unwrap_or_else(PoisonError::into_inner);
            maps.retain(|map| map.strong_count() > 0);
            maps.push(Arc::downgrade(&map));
            return Ok(Bytes::from_owner(Shared(map)));
        }
    }
    let limit = LONGEST_STREAM.max(metadata.len() + 1);
    let mut bytes = Vec::new();
    if file.take(limit).read_to_end(&mut bytes)? as u64 == limit {
        return Err(io::Error::other("it exceeds the limit of 2 GiB"));
    }
    Ok(bytes.into())
}
