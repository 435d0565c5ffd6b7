//! The file of weights. docs/compile.md describes its format.

use std::io::{self, Write};

use onnxsmith_graph::Rope;

use super::arena::alignment;
use super::program::{Home, Program};

pub(super) const MAGIC: &str = "OXWEIGHT";
pub(super) const VERSION: u64 = 1;
pub(super) const HEADER_BYTES: usize = 64;

pub(super) struct Weights {
    pub(super) file: Rope,
    /// For each buffer of the program, in bytes from the start of the file.
    pub(super) starts: Vec<usize>,
    pub(super) checksum: [u64; 2],
}

/// The sum of the 32-bit words, and the sum of those sums. Bytes after the last word are left out.
pub(super) fn checksum(contents: &Rope) -> [u64; 2] {
    let mut summer = Summer::default();
    contents.write_to(&mut summer).expect("summing cannot fail");
    summer.sums
}

#[derive(Default)]
struct Summer {
    sums: [u64; 2],
    /// The start of a word that the next bytes complete.
    begun: Vec<u8>,
}

impl Summer {
    fn add(&mut self, words: &[[u8; 4]]) {
        self.sums = words.iter().fold(self.sums, |[sum, sums], word| {
            let sum = sum.wrapping_add(u32::from_le_bytes(*word).into());
            [sum, sums.wrapping_add(sum)]
        });
    }
}

impl Write for Summer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if let ([], words @ [_, ..]) = (&self.begun[..], bytes.as_chunks().0) {
            self.add(words);
            return Ok(size_of_val(words));
        }
        self.begun.extend(bytes.first());
        if let Ok(word) = self.begun[..].try_into() {
            self.add(&[word]);
            self.begun.clear();
        }
        Ok(bytes.len().min(1))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Weights {
    pub(super) fn of(program: &Program) -> Weights {
        // The header's length is a multiple of every alignment.
        let (mut data, mut starts) = (Rope::default(), vec![0; program.buffers.len()]);
        for (buffer, start) in program.buffers.iter().zip(&mut starts) {
            let Home::Weights(tensor) = &buffer.home else { continue };
            *start = HEADER_BYTES + data.align(alignment(buffer.bytes())) as usize;
            data.push(&tensor.shared_bytes());
        }
        let (length, checksum) = (HEADER_BYTES as u64 + data.align(8), checksum(&data));
        let fields = [VERSION, length, checksum[0], checksum[1]].map(u64::to_le_bytes);
        let mut file = Rope::from([MAGIC.as_bytes(), fields.as_flattened()].concat());
        file.align(HEADER_BYTES);
        file.append(data);
        Weights { file, starts, checksum }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_word_may_straddle_two_runs() {
        let bytes: Vec<u8> =
            [1u32, 2, 0x0403_0201].iter().flat_map(|it| it.to_le_bytes()).collect();
        for length in 1..=bytes.len() {
            let mut summer = Summer::default();
            bytes.chunks(length).for_each(|run| summer.write_all(run).unwrap());
            assert_eq!(summer.sums, [0x0403_0204, 0x0403_0208]);
        }
    }
}
