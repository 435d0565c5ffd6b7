//! The file of weights. docs/compile.md describes its format.

use super::arena::alignment;
use super::program::{Home, Program};

pub(super) const MAGIC: &str = "OXWEIGHT";
pub(super) const VERSION: u64 = 1;
pub(super) const HEADER_BYTES: usize = 64;

pub(super) struct Weights {
    pub(super) file: Vec<u8>,
    /// For each buffer of the program, in bytes from the start of the file.
    pub(super) starts: Vec<usize>,
    pub(super) checksum: [u64; 2],
}

/// The sum of the 32-bit words, and the sum of those sums. Bytes after the last word are left out.
pub(super) fn checksum(bytes: &[u8]) -> [u64; 2] {
    bytes.as_chunks().0.iter().fold([0u64; 2], |[sum, sums], word| {
        let sum = sum.wrapping_add(u32::from_le_bytes(*word).into());
        [sum, sums.wrapping_add(sum)]
    })
}

impl Weights {
    pub(super) fn of(program: &Program) -> Weights {
        let (mut file, mut starts) = (vec![0; HEADER_BYTES], vec![0; program.buffers.len()]);
        for (buffer, start) in program.buffers.iter().zip(&mut starts) {
            let Home::Weights(tensor) = &buffer.home else { continue };
            *start = file.len().next_multiple_of(alignment(buffer.bytes()));
            file.resize(*start, 0);
            file.extend_from_slice(tensor.bytes().unwrap_or_default());
        }
        file.resize(file.len().next_multiple_of(8), 0);
        let checksum = checksum(&file[HEADER_BYTES..]);
        let fields = [VERSION, file.len() as u64, checksum[0], checksum[1]].map(u64::to_le_bytes);
        let header = [MAGIC.as_bytes(), fields.as_flattened()].concat();
        file[..header.len()].copy_from_slice(&header);
        Weights { file, starts, checksum }
    }
}
