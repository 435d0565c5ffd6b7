//! The same windows with other pads, or with their pads written out.

use super::{Geometry, LARGEST_ENTRY, Padding, Window};
use crate::operators::prelude::*;

impl Window {
    /// The same window with more padding before and after each spatial axis.
    pub fn padded_by(&self, amounts: &[(i64, i64)]) -> Result<Window> {
        let is_plain = !self.is_same() && !self.ceil && amounts.len() == self.kernel.len();
        let fits =
            |&(begin, end): &(i64, i64)| begin.min(end) >= 0 && begin.max(end) < LARGEST_ENTRY / 2;
        ensure!(is_plain && amounts.iter().all(fits), Unsupported, "`pads` cannot say this");
        let sum = |(axis, (begin, end)): (usize, &(i64, i64))| {
            (self.explicit_pads(axis).0 + begin, self.explicit_pads(axis).1 + end)
        };
        let (begins, ends): (Vec<_>, Vec<_>) = amounts.iter().enumerate().map(sum).unzip();
        Ok(Window { pads: [begins, ends].concat(), padding: Padding::Explicit, ..self.clone() })
    }

    /// The same window with other explicit pads, and with its strides listed.
    pub(crate) fn with_pads(&self, pads: impl Fn(usize) -> (i64, i64)) -> Window {
        let axes = || 0..self.kernel.len();
        let (begins, ends): (Vec<_>, Vec<_>) = axes().map(pads).unzip();
        let strides = axes().map(|axis| self.stride(axis)).collect();
        Window {
            pads: [begins, ends].concat(),
            strides,
            padding: Padding::Explicit,
            ..self.clone()
        }
    }

    /// The same windows without `ceil_mode`, on an input of any size. Not for the SAME paddings.
    pub fn with_overhang_padded(&self) -> Window {
        let rounds_up = self.ceil && self.padding == Padding::Explicit;
        let pads = |axis: usize| match self.explicit_pads(axis) {
            // No window begins in the end padding.
            (begin, end) if rounds_up => {
                (begin, (end + self.stride(axis) - 1).min(self.reach(axis) - 1))
            }
            pads => pads,
        };
        let (begins, ends): (Vec<i64>, Vec<i64>) = (0..self.kernel.len()).map(pads).unzip();
        Window {
            pads: [begins, ends].concat(),
            padding: Padding::Explicit,
            ceil: false,
            ..self.clone()
        }
    }

    /// The same window with the pads that `auto_pad` or `ceil_mode` stands for.
    ///
    /// If the padding counts in the result, none may be added.
    pub(crate) fn with_explicit_pads(
        &self,
        x: &Fact,
        is_pool: bool,
        padding_counts: bool,
    ) -> Result<Window> {
        // Verification could not see a departure from what the user's runtime computed.
        ensure!(
            self.dispute(x, is_pool).is_none(),
            Unsupported,
            "ONNX Runtime and the standard disagree on this `auto_pad`"
        );
        if self.is_same() && self.spatial(x).is_ok() && self.strides.iter().all(|&it| it == 1) {
            let padded = self.with_pads(|axis| self.split_pad(self.reach(axis) - 1));
            return Ok(Window { ceil: false, ..padded });
        }
        if self.padding == Padding::Explicit && !self.ceil {
            let is_listed = !self.pads.is_empty() && !self.strides.is_empty();
            ensure!(!is_listed, Unsupported, "they are written out already");
            return Ok(self.with_pads(|axis| self.explicit_pads(axis)));
        }
        let sizes: Option<Vec<usize>> = self.spatial(x)?.iter().map(Dim::size).collect();
        if sizes.is_none() && self.padding == Padding::Explicit && !padding_counts {
            let padded = self.with_overhang_padded();
            let is_short = |axis: usize| padded.explicit_pads(axis).1 < self.kernel[axis];
            ensure!(
                (0..self.kernel.len()).all(is_short),
                Unsupported,
                "runtimes refuse a pad as long as the kernel"
            );
            return Ok(padded);
        }
        let Geometry { input, output, pads_begin, mut pads_end, .. } =
            self.over(&sizes.ok_or_else(|| fault!(Undecided, "it needs an image of fixed size"))?)?;
        for (axis, end) in pads_end.iter_mut().enumerate() {
            let needed = self.excess(axis, input[axis], output[axis]) - pads_begin[axis];
            if needed > *end {
                ensure!(!padding_counts, Unsupported, "more padding would count in the average");
                ensure!(
                    needed < self.kernel[axis],
                    Unsupported,
                    "runtimes refuse a pad as long as the kernel"
                );
            }
            *end = if self.ceil { needed.max(0) } else { *end };
        }
        Ok(Window { ceil: false, ..self.with_pads(|axis| (pads_begin[axis], pads_end[axis])) })
    }
}
