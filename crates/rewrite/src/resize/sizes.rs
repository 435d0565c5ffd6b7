//! Sizes before and after the change, and how a graph can compute them.

use std::collections::HashSet;

use onnxsmith_graph::ValueId;
use onnxsmith_ops::{Dim, Facts};

use super::BATCH_MARK;

/// An axis of a value.
pub(super) type Axis = (ValueId, usize);

/// A size that is `times` the product of some axes, over `divisor`.
#[derive(Clone, Debug)]
pub(super) struct Size {
    pub(super) old: Dim,
    pub(super) new: Dim,
    pub(super) times: i64,
    pub(super) axes: Vec<Axis>,
    pub(super) divisor: i64,
}

/// The quotient, if it is exact.
pub(super) fn divided(whole: &Dim, part: &Dim) -> Option<Dim> {
    let quotient = (*part != Dim::ZERO).then(|| whole.floor_div(part))?;
    (&quotient * part == *whole).then_some(quotient)
}

impl Size {
    pub(super) fn number(times: i64) -> Size {
        Size { old: times.into(), new: times.into(), times, axes: Vec::new(), divisor: 1 }
    }

    pub(super) fn varies(&self) -> bool {
        self.old != self.new
    }

    pub(super) fn is_like(&self, other: &Size) -> bool {
        (&self.old, &self.new) == (&other.old, &other.new)
    }

    pub(super) fn has_batch(&self) -> bool {
        self.varies() && divided(&self.new, &BATCH_MARK.into()).is_some()
    }

    pub(super) fn product<'a>(sizes: impl IntoIterator<Item = &'a Size>) -> Size {
        sizes.into_iter().fold(Size::number(1), |a, b| Size {
            old: a.old * &b.old,
            new: a.new * &b.new,
            times: a.times.saturating_mul(b.times),
            axes: [a.axes.as_slice(), &b.axes].concat(),
            divisor: a.divisor.saturating_mul(b.divisor),
        })
    }

    /// This size over a number that divides it before and after.
    pub(super) fn over(&self, number: i64) -> Option<Size> {
        let (old, new) = (divided(&self.old, &number.into())?, divided(&self.new, &number.into())?);
        Some(match new.number().filter(|_| self.axes.is_empty()) {
            Some(quotient) => Size::number(quotient),
            None => Size { old, new, divisor: self.divisor.checked_mul(number)?, ..self.clone() },
        })
    }
}

/// A size that changes, with the sizes that were merged into it, outermost first.
pub(super) struct Known {
    pub(super) size: Size,
    factors: Vec<Size>,
}

/// What is known of the nodes so far.
pub(super) struct Sizes<'a> {
    pub(super) old: &'a Facts,
    pub(super) new: Facts,
    /// In the order in which they arose.
    pub(super) known: Vec<Known>,
    /// The values that depend on the elements of an input.
    pub(super) data: HashSet<ValueId>,
    /// The values that come of a node which is told their sizes. It is that node which follows a change.
    pub(super) sized: HashSet<ValueId>,
}

impl Sizes<'_> {
    /// The size of each axis of a value, if all are known before and after.
    pub(super) fn of(&self, value: ValueId) -> Option<Vec<Size>> {
        let (old, new) = (self.old[value].dims().ok()?, self.new[value].dims().ok()?);
        let size = |(axis, (old, new)): (usize, (&Dim, &Dim))| match old.number() {
            Some(number) if old == new => Some(Size::number(number)),
            _ => (old.is_named() && new.is_named()).then(|| Size {
                old: old.clone(),
                new: new.clone(),
                axes: vec![(value, axis)],
                ..Size::number(1)
            }),
        };
        (old.len() == new.len()).then(|| old.iter().zip(new).enumerate().map(size).collect())?
    }

    /// The sizes that were merged into an axis.
    pub(super) fn factors(&self, size: &Size) -> Vec<Size> {
        match self.known.iter().rfind(|known| known.size.is_like(size)) {
            Some(known) if known.factors.len() > 1 => known.factors.clone(),
            _ => vec![size.clone()],
        }
    }

    /// The different sizes that change, and were this number.
    pub(super) fn that_were(&self, number: &Dim) -> Vec<Size> {
        let mut found: Vec<Size> = Vec::new();
        for Known { size, .. } in self.known.iter().filter(|known| known.size.old == *number) {
            if !found.iter().any(|other| other.is_like(size)) {
                found.push(size.clone());
            }
        }
        found
    }

    /// Notes the changing axes of a value. `layout` has their factors, if a reshaping made them.
    pub(super) fn learn(&mut self, value: ValueId, layout: &[Vec<Size>]) {
        let sizes = self.of(value).unwrap_or_default().into_iter().enumerate();
        for (axis, size) in sizes.filter(|(_, size)| size.varies()) {
            let factors = layout.get(axis).cloned().unwrap_or_default();
            if !factors.is_empty() || !self.known.iter().any(|known| known.size.is_like(&size)) {
                self.known.push(Known { size, factors });
            }
        }
    }
}
