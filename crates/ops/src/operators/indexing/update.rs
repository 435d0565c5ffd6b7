//! How the scattering operators combine an element with its updates.

use crate::operators::prelude::*;

/// They can add and multiply from opset 16, take extremes from 18, and average from 29.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Update {
    /// Of several updates to one element, the last stays.
    #[default]
    Replace,
    Add,
    Mul,
    Max,
    Min,
    /// The old element counts as one term. Integers round down.
    Mean,
}

const NAMES: &[(&str, Update)] = &[
    ("none", Update::Replace),
    ("add", Update::Add),
    ("mul", Update::Mul),
    ("max", Update::Max),
    ("min", Update::Min),
    ("mean", Update::Mean),
];

impl Update {
    pub(super) fn read(node: &Reader) -> Result<Update> {
        let available = match node.opset {
            ..18 => &NAMES[..3],
            18..29 => &NAMES[..5],
            _ => NAMES,
        };
        node.choice("reduction", available)
    }

    /// The value of the attribute `reduction`, unless it is the default.
    pub(super) fn attribute(self) -> Option<&'static str> {
        (self != Update::Replace).then(|| word_for(self, NAMES))
    }

    /// Applies each of the updates, in order, to the element of `data` at its offset in `targets`.
    pub(super) fn apply(
        self,
        data: &Tensor,
        updates: &Tensor,
        targets: &[usize],
    ) -> Result<Tensor> {
        if self == Update::Replace {
            return walk::overwritten(data, updates, targets.iter().copied().zip(0..));
        }
        let mut counts = vec![1u32; data.len()];
        if self == Update::Mean {
            targets.iter().for_each(|&target| counts[target] += 1);
        }
        if data.dtype().is_float() {
            let mut totals = data.to_vec::<f64>()?;
            for (&target, new) in targets.iter().zip(updates.to_vec()?) {
                totals[target] = self.on_floats(totals[target], new);
            }
            let means =
                totals.into_iter().zip(counts).map(|(total, count)| total / f64::from(count));
            return walk::narrowed(data.shape(), means.collect(), data.dtype());
        }
        let mut totals = walk::wide_integers(data)?;
        for (&target, new) in targets.iter().zip(walk::wide_integers(updates)?) {
            totals[target] = self.on_integers(totals[target], new);
        }
        let means =
            totals.into_iter().zip(counts).map(|(total, count)| total.div_euclid(count.into()));
        walk::wrapped(data.shape(), means, data.dtype())
    }

    fn on_floats(self, a: f64, b: f64) -> f64 {
        match self {
            Update::Mul => a * b,
            Update::Max | Update::Min if a.is_nan() || b.is_nan() => f64::NAN,
            Update::Max => a.max(b),
            Update::Min => a.min(b),
            _ => a + b,
        }
    }

    fn on_integers(self, a: i128, b: i128) -> i128 {
        match self {
            Update::Mul => a.wrapping_mul(b),
            Update::Max => a.max(b),
            Update::Min => a.min(b),
            _ => a + b,
        }
    }
}
