//! The contents of a file that is yet to be written, without a copy of the weights in it.

use std::io::{self, Write};

use bytes::Bytes;

use super::map::{pieces, release_mapped};

/// Long runs are shared with their source.
#[derive(Clone, Default)]
pub struct Rope {
    chunks: Vec<Bytes>,
    chunks_len: u64,
    pub(crate) tail: Vec<u8>,
}

impl Rope {
    pub fn len(&self) -> u64 {
        self.chunks_len + self.tail.len() as u64
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn push(&mut self, bytes: &Bytes) {
        const SHORTEST_SHARED: usize = 1024;
        if bytes.len() < SHORTEST_SHARED {
            return self.tail.extend_from_slice(bytes);
        }
        self.chunks_len = self.len() + bytes.len() as u64;
        self.chunks.extend([std::mem::take(&mut self.tail).into(), bytes.clone()]);
    }

    pub fn append(&mut self, other: Rope) {
        other.chunks.iter().for_each(|chunk| self.push(chunk));
        self.tail.extend(other.tail);
    }

    /// Adds zeros up to a multiple, and returns the new length.
    pub fn align(&mut self, multiple: usize) -> u64 {
        let zeros = self.len().next_multiple_of(multiple as u64) - self.len();
        self.tail.extend(std::iter::repeat_n(0, zeros as usize));
        self.len()
    }

    pub(crate) fn parts(&self) -> impl Iterator<Item = &[u8]> {
        self.chunks.iter().map(|chunk| &chunk[..]).chain([&self.tail[..]])
    }

    pub(crate) fn to_vec(&self) -> Vec<u8> {
        self.parts().collect::<Vec<_>>().concat()
    }

    pub fn write_to(&self, out: &mut impl Write) -> io::Result<()> {
        for piece in self.parts().flat_map(pieces) {
            out.write_all(piece)?;
            release_mapped(piece);
        }
        out.flush()
    }
}

impl From<Vec<u8>> for Rope {
    fn from(tail: Vec<u8>) -> Rope {
        Rope { tail, ..Rope::default() }
    }
}

impl FromIterator<Bytes> for Rope {
    fn from_iter<I: IntoIterator<Item = Bytes>>(runs: I) -> Rope {
        let mut rope = Rope::default();
        runs.into_iter().for_each(|run| rope.push(&run));
        rope
    }
}
