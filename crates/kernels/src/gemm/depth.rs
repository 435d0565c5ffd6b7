//! Cuts the depth of a product into blocks that fit the caches.

use std::ops::Range;

pub(crate) const BLOCK_DEPTH: usize = 768;

/// Part `index` of `0..len` cut into `parts` nearly equal parts.
pub(super) fn share(len: usize, parts: usize, index: usize) -> Range<usize> {
    let start = |index: usize| index * (len / parts) + index.min(len % parts);
    start(index)..start(index + 1)
}

/// Each block is either several whole runs or a part of one.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct DepthBlocks {
    runs: usize,
    run_len: usize,
    run_sets: usize,
    /// Of one run.
    parts: usize,
}

impl DepthBlocks {
    pub(super) fn new(runs: usize, run_len: usize) -> Self {
        let parts = run_len.div_ceil(BLOCK_DEPTH).max(1);
        let run_sets = runs.div_ceil(BLOCK_DEPTH / run_len.div_ceil(parts).max(1)).max(1);
        Self { runs, run_len, run_sets, parts }
    }

    pub(super) fn count(&self) -> usize {
        self.run_sets * self.parts
    }

    /// The runs of a block, and its part of each.
    pub(super) fn runs_and_part(&self, index: usize) -> [Range<usize>; 2] {
        [
            share(self.runs, self.run_sets, index / self.parts),
            share(self.run_len, self.parts, index % self.parts),
        ]
    }

    /// The rows of the right-hand side that a block meets. The first block is the deepest.
    pub(super) fn depth(&self, index: usize) -> Range<usize> {
        let [runs, part] = self.runs_and_part(index);
        let top = runs.start * self.run_len + part.start;
        top..top + runs.len() * part.len()
    }
}
