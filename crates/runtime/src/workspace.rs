//! What one run leaves for the next, so that this allocates nothing if its sizes are the same.

use crate::admission::Admission;
use crate::buffers::Buffers;
use crate::sizes::ComputedSizes;
use crate::view::View;

/// It serves one run at a time.
pub(crate) struct Workspace {
    pub(crate) buffers: Buffers,
    /// By the value's index. Between runs there are none.
    pub(crate) values: Vec<Option<View>>,
    /// These two go by the step's index.
    pub(crate) admissions: Vec<Option<Admission>>,
    pub(crate) sizes: Vec<Option<ComputedSizes>>,
}

impl Workspace {
    pub(crate) fn new(values: usize, steps: usize) -> Workspace {
        Workspace {
            buffers: Buffers::default(),
            values: vec![None; values],
            admissions: (0..steps).map(|_| None).collect(),
            sizes: (0..steps).map(|_| None).collect(),
        }
    }

    pub(crate) fn end_run(&mut self) {
        self.values.iter_mut().filter(|value| value.is_some()).for_each(|value| *value = None);
        self.buffers.drop_unused();
    }
}
