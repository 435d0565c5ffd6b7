//! What the constants of one node may have stood for.

use std::sync::LazyLock;

use onnxsmith_graph::{AttributeValue, Graph, Node, ValueId};
use onnxsmith_ops::operators::{Flatten, Gather, GatherND, Reshape};
use onnxsmith_ops::{AnyOperator, Call, Dim, Facts};
use onnxsmith_tensor::Tensor;

use super::combinations;
use super::constants::{self, Pattern};
use super::regroup::{Layout, regroup};
use super::sizes::{Size, Sizes};

/// What takes the place of an operand.
#[derive(Clone, Debug)]
pub(super) enum Change {
    /// The same list of integers, with these entries computed.
    Entries(Vec<Option<Size>>),
    /// The same pattern of elements, with these axes at other sizes.
    Regrown(Pattern, Vec<(usize, Size)>),
    /// The indices took every element in order, so the node becomes a Reshape to this shape.
    Shape(Vec<Size>),
}

/// One way to read a node. Without changes, it is the node as it stands.
#[derive(Clone, Debug, Default)]
pub(super) struct Reading {
    pub(super) changes: Vec<(usize, Change)>,
    pub(super) layout: Layout,
}

pub(super) struct Readings {
    /// The likeliest first. Empty if the node cannot follow the change.
    pub(super) all: Vec<Reading>,
    /// Whether the first that fits is right only if no other does.
    pub(super) is_open: bool,
}

pub(super) struct Subject<'a> {
    pub(super) graph: &'a Graph,
    pub(super) node: &'a Node,
    pub(super) call: &'a Call,
    pub(super) sizes: &'a Sizes<'a>,
}

impl Subject<'_> {
    /// `None` if the node can only stay as it is.
    pub(super) fn readings(&self) -> Option<Readings> {
        let is = |name| self.node.is(name);
        match () {
            () if is("Reshape") => self.reshape(),
            () if is("Flatten") => self.flatten(),
            () if is("Expand") => self.expand(),
            () if is("Tile") => self.tile(),
            () if is("ConstantOfShape") => self.list(0, |_, entry| self.any_size(entry)),
            () if is("Range") => self.list(1, |_, entry| self.any_size(entry)),
            () if is("Resize") => self.resize(),
            () if is("Slice") => self.slice(),
            () if is("Gather") => self
                .whole_lookup()
                .or_else(|| constants::positions(self))
                .or_else(|| self.last_index()),
            () if is("GatherND") => self.whole_lookup(),
            () => constants::positions(self)
                .or_else(|| Some(only(constants::stretched(self)?, Layout::new()))),
        }
    }

    pub(super) fn shape(&self, operand: usize) -> Option<Vec<Size>> {
        self.sizes.of(self.call.value(operand)?)
    }

    /// The sizes that were merged into these axes, outermost first.
    fn factors(&self, shape: &[Size]) -> Vec<Size> {
        shape.iter().flat_map(|size| self.sizes.factors(size)).collect()
    }

    pub(super) fn is_data(&self, operand: usize) -> bool {
        self.call.value(operand).is_some_and(|value| self.sizes.data.contains(&value))
    }

    /// An operand whose elements, and not only their sizes, were fixed by the export.
    pub(super) fn stored(&self, operand: usize) -> Option<&Tensor> {
        let value = self.call.value(operand).filter(|value| !self.sizes.sized.contains(value))?;
        self.sizes.old[value].tensor().filter(|_| self.sizes.new[value].tensor().is_some())
    }

    /// The elements of a short list of integers.
    fn entries(&self, facts: &Facts, operand: usize) -> Option<Vec<Dim>> {
        const MOST: usize = 64;
        self.call.with_facts(
            |value: ValueId| &facts[value],
            |inputs| inputs.get(operand).filter(|it| it.fixed_len() <= Some(MOST))?.sizes().ok(),
        )
    }

    /// The readings of a list. `ways` gives those of an entry that is a number and did not change.
    fn list(
        &self,
        operand: usize,
        ways: impl Fn(usize, i64) -> Vec<Option<Size>>,
    ) -> Option<Readings> {
        let old = self.entries(self.sizes.old, operand)?;
        let new = self.entries(&self.sizes.new, operand).filter(|new| new.len() == old.len())?;
        let entry = |(index, (old, new)): (usize, (&Dim, &Dim))| match old.number() {
            Some(number) if old == new => ways(index, number),
            _ => vec![None],
        };
        let choices: Vec<_> = old.iter().zip(&new).enumerate().map(entry).collect();
        let reading = |entries| Reading { changes: changed(operand, entries), layout: Vec::new() };
        Some(Readings {
            all: combinations(&choices).into_iter().map(reading).collect(),
            is_open: true,
        })
    }

    /// The number itself, or any size that it equalled. A 1 is left to broadcasting.
    fn any_size(&self, entry: i64) -> Vec<Option<Size>> {
        let sizes = self.sizes.that_were(&entry.into()).into_iter().filter(|_| entry > 1);
        std::iter::once(None).chain(sizes.map(Some)).collect()
    }

    fn reshape(&self) -> Option<Readings> {
        let own = self.shape(0).filter(|shape| shape.iter().any(Size::varies))?;
        let (old, new) = (self.entries(self.sizes.old, 1)?, self.entries(&self.sizes.new, 1)?);
        let target = self.sizes.old[self.node.output(0)?].dims().ok()?;
        if new.len() != target.len() || !target.iter().chain(&new).all(Dim::is_named) {
            return None;
        }
        let factors = self.factors(&own);
        let free_axis = new.iter().position(|entry| entry.number() == Some(-1));
        let reading = |layout: Layout| {
            let mut entries = Vec::new();
            for (axis, size) in layout.iter().map(Size::product).enumerate() {
                let copies = |from: &Size| new[axis] == Dim::ZERO && from.new == size.new;
                let holds = new[axis] == size.new || own.get(axis).is_some_and(copies);
                entries.push(match holds || free_axis == Some(axis) {
                    true => None,
                    // The model computes this entry itself.
                    false if old[axis] != new[axis] => return None,
                    false => Some(size),
                });
            }
            let mut computed = entries.iter_mut().flatten();
            if let (Some(only), None, None) = (computed.next(), computed.next(), free_axis) {
                *only = Size::number(-1);
            }
            Some(Reading { changes: changed(1, entries), layout })
        };
        let regrouping = regroup(&factors, target, free_axis);
        let is_open = regrouping.as_ref().is_some_and(|it| it.is_open);
        let mut all: Vec<_> =
            regrouping.into_iter().flat_map(|it| it.layouts).filter_map(reading).collect();
        // An author who left a size open, or computes one, has said where the change goes.
        let has_batch = factors.iter().any(Size::has_batch);
        if let Some(index) = all.iter().position(|it| it.changes.is_empty()).filter(|_| !has_batch)
        {
            return Some(only(Vec::new(), all.swap_remove(index).layout));
        }
        let may_stay = old != new || free_axis.is_some() && !has_batch;
        (!all.is_empty() || !may_stay).then_some(Readings { all, is_open })
    }

    fn flatten(&self) -> Option<Readings> {
        let (own, axis) = (self.shape(0)?, self.call.get::<Flatten>()?.axis);
        let axis = if axis < 0 { axis + own.len() as i64 } else { axis };
        let (rows, columns) = own.split_at_checked(axis.try_into().ok()?)?;
        let factors = |sizes: &[Size]| {
            let all = self.factors(sizes).into_iter();
            all.filter(|size| size.varies() || size.old != Dim::ONE).collect()
        };
        Some(only(Vec::new(), vec![factors(rows), factors(columns)]))
    }

    fn expand(&self) -> Option<Readings> {
        let (own, len) = (self.shape(0)?, self.entries(self.sizes.old, 1)?.len());
        self.list(1, |index, entry| match (index + own.len()).checked_sub(len).map(|at| &own[at]) {
            Some(size) if size.old == entry.into() => {
                vec![(size.varies() && entry != 1).then(|| Size::number(1))]
            }
            _ => self.any_size(entry),
        })
    }

    fn tile(&self) -> Option<Readings> {
        let own = self.shape(0)?;
        self.list(1, |axis, entry| match own.get(axis) {
            Some(size) if size.old == Dim::ONE && !size.varies() => self.any_size(entry),
            _ => vec![None],
        })
    }

    fn resize(&self) -> Option<Readings> {
        let own = self.shape(0)?;
        let axes = match self.node.attribute("axes") {
            Some(AttributeValue::Ints(axes)) => axes.clone(),
            _ => (0..own.len() as i64).collect(),
        };
        self.list(3, |index, entry| {
            let size = axes.get(index).and_then(|&axis| at(&own, axis));
            let Some((size, old)) = size.and_then(|size| Some((size, size.old.number()?))) else {
                return vec![None];
            };
            if old == entry && (old > 1 || size.has_batch()) {
                return vec![Some(size.clone()).filter(Size::varies)];
            }
            let scaled = Size::product([size, &Size::number(entry)]).over(old);
            let (scaled, mut sizes) = (scaled.filter(Size::varies), self.any_size(entry));
            sizes.retain(|it| it.as_ref().is_none_or(|it| !it.has_batch()));
            if let Some(scaled) = scaled {
                // An earlier tensor of that size is the better source, as it shows any rounding.
                match sizes.iter().flatten().find(|it| it.is_like(&scaled)) {
                    Some(earlier) => sizes = vec![None, Some(earlier.clone())],
                    None => sizes.push(Some(scaled)),
                }
            }
            sizes.rotate_left(1);
            sizes
        })
    }

    fn slice(&self) -> Option<Readings> {
        let (own, starts) = (self.shape(0)?, self.entries(self.sizes.old, 1)?);
        let axes = self.entries(self.sizes.old, 3);
        let steps = self.entries(self.sizes.old, 4).unwrap_or_default();
        let size_at = |index: usize| {
            let axis = axes.as_ref().map_or(Some(index as i64), |axes| axes.get(index)?.number());
            at(&own, axis?)
        };
        let runs_back =
            |index: usize| steps.get(index).and_then(Dim::number).is_some_and(i64::is_negative);
        // A bound at the edge of the old axis may have meant the edge.
        let edge = |size: &Size, bound: i64| {
            let (edge, shrinks) =
                (Some(Size::number(bound)), (&size.old - &size.new).is_non_negative());
            if shrinks || size.has_batch() { vec![edge] } else { vec![edge, None] }
        };
        let ends = self.list(2, |index, end| match size_at(index) {
            Some(size) if runs_back(index) => {
                match size.varies() && &size.old + 1 + end == Dim::ZERO {
                    true => edge(size, -i64::MAX),
                    false => vec![None],
                }
            }
            Some(size) if size.varies() && size.old == end.into() => edge(size, i64::MAX),
            Some(size) if !size.varies() && starts[index] == Dim::ZERO && !self.is_data(0) => {
                self.any_size(end)
            }
            _ => vec![None],
        })?;
        let starts = self.list(1, |index, start| match size_at(index) {
            Some(size) if runs_back(index) && size.varies() && &size.old - 1 == start.into() => {
                edge(size, -1)
            }
            _ => vec![None],
        })?;
        let joined = |both: Vec<Reading>| Reading {
            changes: both.into_iter().flat_map(|reading| reading.changes).collect(),
            layout: Layout::new(),
        };
        let all = combinations(&[starts.all, ends.all]).into_iter().map(joined).collect();
        Some(Readings { all, is_open: true })
    }

    /// A lookup of all positions, which is how a mask is indexed by `arange`.
    fn whole_lookup(&self) -> Option<Readings> {
        let (own, indices) = (self.shape(0)?, self.sizes.old[self.call.value(1)?].tensor()?);
        let axes = match (self.call.get::<Gather>(), self.call.get::<GatherND>()) {
            (Some(gather), _) => std::slice::from_ref(at(&own, gather.axis)?),
            (_, Some(GatherND { batch_axes: 0 })) => own.get(..*indices.shape().last()?)?,
            _ => return None,
        };
        if !axes.iter().any(Size::varies) || !constants::enumerates(indices, axes) {
            return None;
        }
        let factors = self.factors(&own);
        let regrouping =
            regroup(&factors, self.sizes.old[self.node.output(0)?].dims().ok()?, None)?;
        let reading = |layout: Layout| Reading {
            changes: vec![(1, Change::Shape(layout.iter().map(Size::product).collect()))],
            layout,
        };
        Some(Readings {
            all: regrouping.layouts.into_iter().map(reading).collect(),
            is_open: regrouping.is_open,
        })
    }

    fn last_index(&self) -> Option<Readings> {
        let own = self.shape(0)?;
        let size = at(&own, self.call.get::<Gather>()?.axis).filter(|size| size.varies())?;
        self.entries(self.sizes.old, 1).filter(|indices| indices.len() == 1)?;
        self.list(1, |_, index| match index > 0 && &size.old - 1 == index.into() {
            true => vec![Some(Size::number(-1)), None],
            false => vec![None],
        })
    }
}

/// The operator of a node with these changes.
pub(super) fn operator<'a>(call: &'a Call, changes: &[(usize, Change)]) -> &'a dyn AnyOperator {
    static RESHAPE: LazyLock<Reshape> = LazyLock::new(Reshape::default);
    match changes {
        [(_, Change::Shape(_))] => &*RESHAPE,
        _ => &*call.operator,
    }
}

fn at(shape: &[Size], axis: i64) -> Option<&Size> {
    shape.get(usize::try_from(if axis < 0 { axis + shape.len() as i64 } else { axis }).ok()?)
}

fn only(changes: Vec<(usize, Change)>, layout: Layout) -> Readings {
    Readings { all: vec![Reading { changes, layout }], is_open: false }
}

fn changed(operand: usize, entries: Vec<Option<Size>>) -> Vec<(usize, Change)> {
    let is_changed = entries.iter().any(Option::is_some);
    Vec::from_iter(is_changed.then_some((operand, Change::Entries(entries))))
}
