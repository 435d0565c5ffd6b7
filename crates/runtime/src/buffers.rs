//! Buffers that pass from step to step and from run to run, which spares them page faults.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::sync::Arc;

/// Beyond 1 GiB, a buffer that nothing reads is freed.
const MOST_KEPT_VALUES: usize = 1 << 28;

pub(crate) type Buffer = Arc<Vec<f32>>;

/// A buffer is free again once no view or tensor shares it.
#[derive(Default)]
pub(crate) struct Buffers {
    /// The one that was filled last comes last.
    by_len: RefCell<HashMap<usize, Vec<Kept>>>,
    kept_values: Cell<usize>,
}

struct Kept {
    buffer: Buffer,
    /// In this run.
    is_used: bool,
}

impl Kept {
    fn is_free(&self) -> bool {
        Arc::strong_count(&self.buffer) == 1
    }
}

impl Buffers {
    /// A buffer whose contents are unspecified before `fill`.
    pub(crate) fn filled(&self, len: usize, fill: impl FnOnce(&mut [f32])) -> Buffer {
        let mut buffer = self.take_free(len).unwrap_or_else(|| self.allocate(len));
        fill(Arc::get_mut(&mut buffer).expect("nothing shares a free buffer"));
        let kept = Kept { buffer: buffer.clone(), is_used: true };
        self.by_len.borrow_mut().entry(len).or_default().push(kept);
        buffer
    }

    fn take_free(&self, len: usize) -> Option<Buffer> {
        let mut by_len = self.by_len.borrow_mut();
        let shelf = by_len.get_mut(&len)?;
        Some(shelf.remove(shelf.iter().rposition(Kept::is_free)?).buffer)
    }

    fn allocate(&self, len: usize) -> Buffer {
        if self.kept_values.get() + len > MOST_KEPT_VALUES {
            self.retain(|kept| !kept.is_free());
        }
        self.kept_values.update(|values| values + len);
        Arc::new(onnxsmith_kernels::zeros(len))
    }

    /// Ends a run: buffers that it did not ask for belong to another size of input, or to outputs
    /// that the caller has kept.
    pub(crate) fn drop_unused(&self) {
        let mut room = MOST_KEPT_VALUES;
        self.retain(|kept| {
            let left = room.checked_sub(kept.buffer.len()).filter(|_| kept.is_used);
            (room, kept.is_used) = (left.unwrap_or(room), false);
            left.is_some()
        });
    }

    fn retain(&self, mut keeps: impl FnMut(&mut Kept) -> bool) {
        let mut by_len = self.by_len.borrow_mut();
        by_len.retain(|_, shelf| {
            shelf.retain_mut(&mut keeps);
            !shelf.is_empty()
        });
        self.kept_values.set(by_len.iter().map(|(len, shelf)| len * shelf.len()).sum());
    }
}
