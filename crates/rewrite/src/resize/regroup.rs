//! Where the changing sizes of a tensor go when it is reshaped.
//!
//! A reshaping keeps the order of the elements, so the old shapes show which axes it merges and
//! splits. They leave open only where a size of 1 goes, and which part of a split size changes.

use onnxsmith_ops::Dim;

use super::combinations;
use super::sizes::{Size, divided};

/// The factors of each axis.
pub(super) type Layout = Vec<Vec<Size>>;

pub(super) struct Regrouping {
    /// The likeliest first.
    pub(super) layouts: Vec<Layout>,
    /// Whether they differ in more than the place of the batch.
    pub(super) is_open: bool,
}

/// Sizes, each with the axis of the target to which it goes.
type Placed = Vec<(usize, Size)>;

/// The layouts in which `factors` can fill a target that had the given sizes. `free_axis` was -1.
pub(super) fn regroup(
    factors: &[Size],
    target: &[Dim],
    free_axis: Option<usize>,
) -> Option<Regrouping> {
    let mut cursor = Cursor { target, axis: None, room: Dim::ONE };
    let (mut choices, mut is_open) = (Vec::<Vec<Placed>>::new(), false);
    for run in runs(factors) {
        if run[0].old != Dim::ONE {
            let ways = splits(&run[0], &cursor.take(&run[0].old)?);
            is_open |= ways.len() > 1;
            choices.push(ways);
            continue;
        }
        for (index, size) in run.iter().enumerate().filter(|(_, size)| size.varies()) {
            let places = cursor.places_for_unit(index, run.len(), free_axis);
            is_open |= places.len() > 1 && !size.has_batch();
            choices.push(places.into_iter().map(|axis| vec![(axis, size.clone())]).collect());
        }
    }
    let layout = |parts: Vec<Placed>| {
        let (placed, mut layout) = (parts.concat(), vec![Vec::new(); target.len()]);
        placed.is_sorted_by_key(|(axis, _)| *axis).then(|| {
            placed.into_iter().for_each(|(axis, size)| layout[axis].push(size));
            layout
        })
    };
    let layouts = combinations(&choices).into_iter().filter_map(layout).collect();
    Some(Regrouping { layouts, is_open })
}

/// Groups neighbouring sizes of 1, and multiplies neighbouring numbers that do not change.
fn runs(factors: &[Size]) -> Vec<Vec<Size>> {
    let is_number = |run: &[Size]| run.iter().all(|size| size.axes.is_empty());
    let units = factors.chunk_by(|a, b| a.old == Dim::ONE && b.old == Dim::ONE);
    let units: Vec<_> = units.collect();
    let merged = |group: &[&[Size]]| match group {
        [run] => run.to_vec(),
        _ => vec![Size::product(group.iter().copied().flatten())],
    };
    units.chunk_by(|a, b| is_number(a) && is_number(b)).map(merged).collect()
}

/// The ways to cut a size into parts of which one takes up the change, the outermost first.
fn splits(size: &Size, parts: &[(usize, Dim)]) -> Vec<Placed> {
    let with_elastic = |elastic: usize| {
        let others = parts.iter().enumerate().filter(|&(index, _)| index != elastic);
        let rest = size.over(Dim::product(others.map(|(_, (_, part))| part)).number()?)?;
        let part = |(index, (axis, part)): (usize, &(usize, Dim))| {
            Some((
                *axis,
                if index == elastic { rest.clone() } else { Size::number(part.number()?) },
            ))
        };
        parts.iter().enumerate().map(part).collect()
    };
    let most = if size.varies() { parts.len() } else { 1 };
    (0..parts.len()).filter_map(with_elastic).take(most).collect()
}

/// Fills the target's axes from the front.
struct Cursor<'a> {
    target: &'a [Dim],
    /// The last axis that got something, and by how much more it must be multiplied.
    axis: Option<usize>,
    room: Dim,
}

impl Cursor<'_> {
    fn start(&self) -> usize {
        self.axis.map_or(0, |axis| axis + 1)
    }

    fn next_axis(&self) -> Option<usize> {
        (self.start()..self.target.len()).find(|&axis| self.target[axis] != Dim::ONE)
    }

    /// The axes over which a size spreads, with the part that each takes.
    fn take(&mut self, size: &Dim) -> Option<Vec<(usize, Dim)>> {
        let (mut rest, mut parts) = (size.clone(), Vec::new());
        while rest != Dim::ONE {
            if self.room == Dim::ONE {
                self.axis = Some(self.next_axis()?);
                self.room = self.target[self.axis?].clone();
            }
            let part =
                if divided(&self.room, &rest).is_some() { &rest } else { &self.room }.clone();
            (rest, self.room) = (divided(&rest, &part)?, divided(&self.room, &part)?);
            parts.push((self.axis?, part));
        }
        Some(parts)
    }

    /// Where one of `count` neighbouring sizes of 1 can go.
    fn places_for_unit(&self, index: usize, count: usize, free_axis: Option<usize>) -> Vec<usize> {
        if self.room != Dim::ONE {
            return Vec::from_iter(self.axis);
        }
        let units = self.start()..self.next_axis().unwrap_or(self.target.len());
        if units.len() == count {
            return vec![units.start + index];
        }
        let mut neighbours: Vec<_> = self.next_axis().into_iter().chain(self.axis).collect();
        neighbours.sort_by_key(|&axis| Some(axis) != free_axis);
        units.chain(neighbours).collect()
    }
}
