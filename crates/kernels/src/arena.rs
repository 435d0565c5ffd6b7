//! Memory for packed weights and large tensors, in huge pages where the system has them.
//!
//! Those take a 512th of the page faults to fill, and spare the address translations when the weights
//! stream through the caches.

use crate::buffer::LINE;
use memmap2::MmapRaw;
use std::sync::Arc;

/// Address space, of which only the part in use takes memory.
const CHUNK_BYTES: usize = 64 << 20;
/// So much comes from the heap first, which keeps a small model small.
const HEAP_BYTES: usize = 1 << 20;

/// Zeros that are cheap to touch for the first time, if they are many.
pub fn zeros(len: usize) -> Vec<f32> {
    let values = vec![0.0; len];
    #[cfg(target_os = "linux")]
    {
        const HUGE_PAGE: usize = 2 << 20;
        let start = values.as_ptr().cast::<u8>();
        let skipped = start.align_offset(HUGE_PAGE);
        let bytes = size_of_val(&values[..]).saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
        if bytes > 0 {
            // SAFETY: the pages lie within the vector, and this advice changes no contents.
            unsafe {
                libc::madvise(start.add(skipped).cast_mut().cast(), bytes, libc::MADV_HUGEPAGE)
            };
        }
    }
    values
}

#[derive(Default)]
pub(crate) struct Arena {
    chunk: Option<Arc<MmapRaw>>,
    used: usize,
}

/// Values that no other piece has. They start on a cache line, and as zeros.
pub(crate) struct Piece {
    chunk: Arc<MmapRaw>,
    offset: usize,
    len: usize,
}

impl Arena {
    pub(crate) fn take(&mut self, len: usize) -> Option<Piece> {
        let bytes = len.checked_next_multiple_of(LINE)?.checked_mul(size_of::<f32>())?;
        let end = self.used.checked_add(bytes)?;
        if self.chunk.is_none() && end <= HEAP_BYTES {
            self.used = end;
            return None;
        }
        if self.chunk.as_ref().is_none_or(|chunk| end > chunk.len()) {
            let chunk = memmap2::MmapMut::map_anon(bytes.max(CHUNK_BYTES)).ok()?;
            // Ordinary pages serve too.
            #[cfg(target_os = "linux")]
            let _ = chunk.advise(memmap2::Advice::HugePage);
            (self.chunk, self.used) = (Some(Arc::new(chunk.into())), 0);
        }
        let piece = Piece { chunk: self.chunk.clone()?, offset: self.used, len };
        self.used += bytes;
        Some(piece)
    }
}

impl Piece {
    fn start(&self) -> *mut f32 {
        self.chunk.as_mut_ptr().wrapping_add(self.offset).cast()
    }

    pub(crate) fn values(&self) -> &[f32] {
        // SAFETY: the range is aligned and within the chunk, which lives as long as the piece.
        unsafe { std::slice::from_raw_parts(self.start(), self.len) }
    }

    pub(crate) fn values_mut(&mut self) -> &mut [f32] {
        // SAFETY: as for `values`, and the arena gives each range away once.
        unsafe { std::slice::from_raw_parts_mut(self.start(), self.len) }
    }
}
