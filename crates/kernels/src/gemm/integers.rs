//! What a product of integers needs besides its operands.

use super::Block;
use super::tile::Tile;
use crate::simd::Factors;

/// Each slice but `remainders` has an entry for each column.
#[derive(Clone, Copy)]
pub(crate) struct Integers<'a> {
    pub(crate) factors: Factors,
    /// What the sums start from.
    pub(crate) initial: &'a [i32],
    pub(crate) scale: &'a [f32],
    /// A list for each panel.
    pub(crate) remainders: &'a [Vec<Remainder>],
}

/// The part of a weight that was left out of its byte, and is multiplied apart.
#[derive(Clone, Copy)]
pub(crate) struct Remainder {
    /// Counted in bytes.
    pub(crate) row: usize,
    /// Within the panel.
    pub(crate) col: usize,
    pub(crate) weight: i32,
}

impl Tile {
    /// Adds the products with those remainders that lie in the block, which starts at the row `top`.
    ///
    /// # Safety
    /// As for [`Tile::run`], and the remainders must be those of the tile's panel.
    pub(super) unsafe fn add_remainders(&mut self, all: &[Remainder], block: &Block, top: usize) {
        let rows = 4 * top..4 * (top + block.runs.len() * block.part.len());
        for remainder in all.iter().filter(|it| rows.contains(&it.row)) {
            let at = remainder.row - rows.start;
            let (run, byte) = (at / (4 * self.run_len), at % (4 * self.run_len));
            // SAFETY: the byte lies in a run of each row, and the column in the tile.
            unsafe {
                let (initial, stride) = self.initial;
                for row in 0..if initial == self.out { 0 } else { self.rows } {
                    let from = initial.add(row * stride);
                    self.out.add(row * self.stride).copy_from_nonoverlapping(from, self.cols);
                }
                self.initial = (self.out, self.stride);
                for row in 0..self.rows {
                    let start = *self.starts.add(run * self.starts_stride + row);
                    let product = i32::from(*start.cast::<u8>().add(byte)) * remainder.weight;
                    let sum = self.out.add(row * self.stride + remainder.col).cast::<i32>();
                    *sum = (*sum).wrapping_add(product);
                }
            }
        }
    }
}
