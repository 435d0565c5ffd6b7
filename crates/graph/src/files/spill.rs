//! Keeps the weights that are computed for a large model out of memory.

use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};

use memmap2::MmapOptions;
use onnxsmith_tensor::Tensor;

use super::map::{is_mapped, map};

const MOST_IN_MEMORY: usize = 128 << 20;
/// Each takes a map of its own, and a process may hold only so many.
const SMALLEST_SPILLED: usize = 1 << 20;
const ALIGNMENT: u64 = 64;

/// A temporary file without a name, which lasts as long as a tensor in it does.
pub struct Spill {
    room: usize,
    file: Option<File>,
}

impl Default for Spill {
    fn default() -> Spill {
        Spill { room: MOST_IN_MEMORY, file: None }
    }
}

impl Spill {
    /// The same tensor, which lies in the file once the room in memory is used up.
    pub fn keep(&mut self, tensor: Tensor) -> Tensor {
        let size = tensor.bytes().filter(|it| !is_mapped(it)).map_or(0, <[u8]>::len);
        if size < SMALLEST_SPILLED || size <= self.room {
            self.room = self.room.saturating_sub(size);
            return tensor;
        }
        self.store(&tensor).unwrap_or_else(|_| {
            // Without a temporary folder, or with a full one, memory has to do.
            self.room = usize::MAX;
            tensor
        })
    }

    fn store(&mut self, tensor: &Tensor) -> io::Result<Tensor> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(tempfile::tempfile()?),
        };
        let (bytes, end) = (tensor.bytes().unwrap_or_default(), file.stream_position()?);
        let start = file.seek(SeekFrom::Start(end.next_multiple_of(ALIGNMENT)))?;
        file.write_all(bytes)?;
        let mapped = map(file, MmapOptions::new().offset(start).len(bytes.len()))?;
        Tensor::from_bytes(tensor.dtype(), tensor.shape(), mapped).map_err(io::Error::other)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::release;

    #[test]
    fn tensors_beyond_the_room_come_back_from_the_file() {
        let mut spill = Spill { room: 2 * SMALLEST_SPILLED, file: None };
        let make = |seed: usize| {
            Tensor::vector((0..SMALLEST_SPILLED + seed).map(|it| (it % 251 + seed) as u8).collect())
        };
        let kept = [1, 2, 3].map(|seed| spill.keep(make(seed)));
        drop(spill);
        kept.iter().for_each(release);
        assert_eq!(kept.each_ref().map(|it| it.copy_if_borrowed().is_some()), [false, true, true]);
        assert_eq!(kept, [1, 2, 3].map(make));
    }
}
