//! The bytes of a file, mapped into memory where that is possible and pays.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use bytes::Bytes;
use memmap2::{Mmap, MmapOptions};
use onnxsmith_tensor::Tensor;

/// A process may hold only so many maps, and some models have a file for each tensor.
const SMALLEST_MAPPED: u64 = 64 * 1024;
/// Protobuf's limit. It ends the reading of an endless stream.
const LONGEST_STREAM: u64 = 1 << 31;

static MAPS: Mutex<Vec<Weak<Mmap>>> = Mutex::new(Vec::new());

struct Shared(Arc<Mmap>);

impl AsRef<[u8]> for Shared {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

/// A short run is not worth the search.
fn map_of(bytes: &[u8]) -> Option<Arc<Mmap>> {
    if (bytes.len() as u64) < SMALLEST_MAPPED {
        return None;
    }
    let maps = MAPS.lock().unwrap_or_else(PoisonError::into_inner);
    maps.iter().filter_map(Weak::upgrade).find(|map| map.as_ptr_range().contains(&bytes.as_ptr()))
}

pub(super) fn is_mapped(bytes: &[u8]) -> bool {
    map_of(bytes).is_some()
}

/// If the bytes lie in a mapped file, gives their memory back until they are next read.
pub fn release_mapped(bytes: &[u8]) {
    let Some(map) = map_of(bytes) else { return };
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

/// Like [`release_mapped`], for a weight that has been read and is not needed for now.
pub fn release(tensor: &Tensor) {
    tensor.bytes().into_iter().for_each(release_mapped);
}

/// One piece of a large file is in memory while it is copied or compared.
pub(super) fn pieces(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes.chunks(1 << 24)
}

/// Compares without keeping either in memory.
pub fn are_same_bytes(a: &[u8], b: &[u8]) -> bool {
    let are_same = |(a, b)| {
        let are_same = a == b;
        [a, b].into_iter().for_each(release_mapped);
        are_same
    };
    a.len() == b.len() && pieces(a).zip(pieces(b)).all(are_same)
}

pub(super) fn map(file: &File, part: &MmapOptions) -> io::Result<Bytes> {
    // SAFETY: The map is read-only, and this crate replaces files by renaming, which leaves a map
    // intact. That no other program rewrites the file meanwhile is a documented condition.
    #[allow(unsafe_code)]
    let map = Arc::new(unsafe { part.map(file) }?);
    let mut maps = MAPS.lock().unwrap_or_else(PoisonError::into_inner);
    maps.retain(|map| map.strong_count() > 0);
    maps.push(Arc::downgrade(&map));
    Ok(Bytes::from_owner(Shared(map)))
}

pub fn load(path: &Path) -> io::Result<Bytes> {
    if path.is_dir() {
        return Err(io::ErrorKind::IsADirectory.into());
    }
    let file = File::open(path)?;
    let metadata = file.metadata()?;
    if metadata.is_file()
        && metadata.len() >= SMALLEST_MAPPED
        && let Ok(bytes) = map(&file, &MmapOptions::new())
    {
        return Ok(bytes);
    }
    let limit = LONGEST_STREAM.max(metadata.len() + 1);
    let mut bytes = Vec::new();
    if file.take(limit).read_to_end(&mut bytes)? as u64 == limit {
        return Err(io::Error::other("it exceeds the limit of 2 GiB"));
    }
    Ok(bytes.into())
}
