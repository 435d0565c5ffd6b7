//! Buffers that pass from step to step and from run to run, which spares them page faults.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;

use onnxsmith_tensor::Tensor;

/// At most 1 GiB lies unused.
const MOST_SPARE_VALUES: usize = 1 << 28;

#[derive(Default)]
pub(crate) struct Buffers {
    by_len: RefCell<HashMap<usize, Shelf>>,
    spare_values: Cell<usize>,
}

#[derive(Default)]
struct Shelf {
    spare: Vec<Vec<f32>>,
    /// No more come back than were taken, or the results of eager operators would pile up.
    lent: usize,
    is_used: bool,
}

impl Buffers {
    /// A buffer with unspecified contents.
    pub(crate) fn take(&self, len: usize) -> Vec<f32> {
        let mut by_len = self.by_len.borrow_mut();
        let shelf = by_len.entry(len).or_default();
        shelf.lent += 1;
        shelf.is_used = true;
        let spare = shelf.spare.pop().inspect(|_| self.spare_values.update(|values| values - len));
        spare.unwrap_or_else(|| onnxsmith_kernels::zeros(len))
    }

    /// Keeps the tensor's buffer, if nothing else shares it.
    pub(crate) fn recycle(&self, tensor: Tensor) {
        if let Some(buffer) = tensor.into_buffer::<f32>()
            && let Some(shelf) = self.by_len.borrow_mut().get_mut(&buffer.len())
            && shelf.lent > 0
            && self.spare_values.get() + buffer.len() <= MOST_SPARE_VALUES
        {
            self.spare_values.update(|values| values + buffer.len());
            shelf.lent -= 1;
            shelf.spare.push(buffer);
        }
    }

    /// Ends a run: lengths that it did not ask for belong to another size of input.
    pub(crate) fn drop_unused(&self) {
        let mut by_len = self.by_len.borrow_mut();
        by_len.retain(|_, shelf| {
            shelf.lent = 0;
            std::mem::take(&mut shelf.is_used)
        });
        self.spare_values.set(by_len.iter().map(|(len, shelf)| len * shelf.spare.len()).sum());
    }
}
