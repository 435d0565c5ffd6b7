//! Aligned storage, outputs that threads share, and length checks.

use crate::Cpu;
use crate::arena::Piece;

/// Values in a cache line.
pub(crate) const LINE: usize = 16;

/// Rounds up to an odd number of cache lines. Rows so far apart spread over the cache's sets.
#[inline]
pub(crate) fn odd_lines(len: usize) -> usize {
    (len.div_ceil(LINE) | 1) * LINE
}

/// Storage that starts on a cache line.
#[derive(Default)]
pub(crate) struct AlignedBuffer {
    heap: Vec<f32>,
    /// Takes the place of `heap`.
    piece: Option<Piece>,
}

impl AlignedBuffer {
    /// Zeros, from the arena if weights are being packed.
    pub(crate) fn for_weights(cpu: &Cpu, len: usize) -> Self {
        let piece = cpu.arena.as_ref().and_then(|arena| arena.lock().ok()?.take(len));
        Self { heap: Vec::new(), piece }
    }

    /// Room for `len` values, whose contents are unspecified.
    pub(crate) fn reserve(&mut self, len: usize) -> &mut [f32] {
        self.piece.take_if(|piece| piece.values().len() < len);
        if self.piece.is_none() && self.heap.len() < len.saturating_add(LINE) {
            self.heap = vec![0.0; len.saturating_add(LINE)];
        }
        &mut self.values_mut()[..len]
    }

    /// What `reserve` last gave, and possibly more after it.
    pub(crate) fn values(&self) -> &[f32] {
        self.piece.as_ref().map_or_else(|| &self.heap[self.start()..], Piece::values)
    }

    pub(crate) fn values_mut(&mut self) -> &mut [f32] {
        let start = self.start();
        self.piece.as_mut().map_or_else(|| &mut self.heap[start..], Piece::values_mut)
    }

    fn start(&self) -> usize {
        (self.heap.as_ptr().addr() / size_of::<f32>()).wrapping_neg() % LINE
    }
}

/// An output of which each thread writes its own part.
pub(crate) struct SharedOutput<T>(*mut T);

// SAFETY: this only hands out a pointer; whoever writes through it keeps to a part of their own,
// which amounts to sending those values to that thread.
unsafe impl<T: Send> Sync for SharedOutput<T> {}

impl<T> SharedOutput<T> {
    pub(crate) fn new(out: &mut [T]) -> Self {
        Self(out.as_mut_ptr())
    }

    pub(crate) fn start(&self) -> *mut T {
        self.0
    }
}

/// The number of values in an array with these sizes.
#[track_caller]
pub(crate) fn volume(sizes: &[usize]) -> usize {
    if sizes.contains(&0) {
        return 0;
    }
    let product = sizes.iter().try_fold(1, |product: usize, &size| product.checked_mul(size));
    product.expect("the product of the sizes overflows")
}

#[track_caller]
pub(crate) fn assert_len(name: &str, values: &[f32], sizes: &[usize]) {
    assert!(
        values.len() == volume(sizes),
        "{name} has {} values, but its sizes are {sizes:?}",
        values.len()
    );
}
