//! Where a tensor's elements lay in memory when the model was traced.

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Layout {
    pub(crate) sizes: Vec<i64>,
    pub(crate) strides: Vec<i64>,
    pub(crate) offset: i64,
}

impl Layout {
    /// The sizes and strides of the fewest axes that walk through the same memory in the same order.
    pub(crate) fn runs(&self) -> Vec<(i64, i64)> {
        let mut runs: Vec<(i64, i64)> = Vec::new();
        for (&size, &stride) in self.sizes.iter().zip(&self.strides).filter(|it| *it.0 != 1) {
            match runs.last_mut() {
                Some(outer) if Some(outer.1) == size.checked_mul(stride) => {
                    *outer = (outer.0.saturating_mul(size), stride);
                }
                _ => runs.push((size, stride)),
            }
        }
        runs
    }

    pub(crate) fn is_contiguous(&self) -> bool {
        self.sizes.contains(&0) || matches!(self.runs()[..], [] | [(_, 1)])
    }

    /// The order of the axes in which it is contiguous, if there is one.
    pub(crate) fn dense_order(&self) -> Option<Vec<i64>> {
        let mut order: Vec<usize> = (0..self.sizes.len().min(self.strides.len())).collect();
        order.sort_by_key(|&axis| std::cmp::Reverse(self.strides[axis]));
        let ordered = |numbers: &[i64]| order.iter().map(|&axis| numbers[axis]).collect();
        let sorted =
            Layout { sizes: ordered(&self.sizes), strides: ordered(&self.strides), offset: 0 };
        sorted.is_contiguous().then(|| order.iter().map(|&axis| axis as i64).collect())
    }
}
