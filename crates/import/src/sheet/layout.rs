//! The sizes of [`Term`]s, and the steps that only move their elements.
//!
//! A size is an int64 list of one element, so that sizes concatenate into shapes.

use onnxsmith_ops::Dim;
use onnxsmith_tensor::DType;

use super::{Operand, Sheet, Term};

impl Sheet {
    /// Joins sizes and lists of sizes.
    pub(crate) fn list<'g>(&'g self, parts: impl IntoIterator<Item = Term<'g>>) -> Term<'g> {
        let parts: Vec<_> = parts.into_iter().filter(|part| !part.is_empty()).collect();
        if parts.is_empty() { self.ints(&[]) } else { self.concat(&parts, 0) }
    }

    pub(crate) fn concat<'g>(&'g self, parts: &[Term<'g>], axis: i64) -> Term<'g> {
        match parts {
            [] => self.refuse("there is nothing to join"),
            [only] => *only,
            _ => self.node("Concat").inputs(parts).set("axis", parts[0].axis(axis)).one(),
        }
    }

    pub(crate) fn stack<'g>(&'g self, parts: &[Term<'g>], axis: i64) -> Term<'g> {
        self.concat(&parts.iter().map(|part| part.unsqueeze(&[axis])).collect::<Vec<_>>(), axis)
    }
}

impl<'g> Term<'g> {
    pub(crate) fn shape(self) -> Term<'g> {
        self.sizes(0..self.rank())
    }

    pub(crate) fn sizes(self, axes: impl IntoIterator<Item = i64>) -> Term<'g> {
        let axes: Vec<i64> = axes.into_iter().map(|axis| self.axis(axis)).collect();
        match axes.iter().map(|&axis| self.dim(axis).number()).collect::<Option<Vec<_>>>() {
            Some(sizes) => self.ints(&sizes),
            None if axes == self.all_axes() => self.map("Shape"),
            None => self.map("Shape").gather(0, self.ints(&axes)),
        }
    }

    pub(crate) fn size(self, axis: i64) -> Term<'g> {
        self.sizes([axis])
    }

    /// The product of the sizes of some axes, as a size.
    pub(crate) fn count(self, axes: &[i64]) -> Term<'g> {
        let sizes = axes.iter().map(|&axis| self.size(axis));
        sizes.reduce(|product, size| product * size).unwrap_or(self.ints(&[1]))
    }

    pub(crate) fn len(self) -> Term<'g> {
        self.count(&self.all_axes())
    }

    /// The only element, at rank 0.
    pub(crate) fn scalar(self) -> Term<'g> {
        self.squeeze(&self.all_axes())
    }

    /// A size as a number of another term's element type.
    pub(crate) fn scalar_like(self, other: Term) -> Term<'g> {
        self.scalar().cast_like(other)
    }

    /// The integers from 0 up to this one, which is left out.
    pub(crate) fn count_up(self) -> Term<'g> {
        self.sheet.int(0).node("Range").input(self.scalar()).input(self.sheet.int(1)).one()
    }

    /// The positions along an axis, in a shape that broadcasts with this term's.
    pub(crate) fn positions(self, axis: i64) -> Term<'g> {
        self.size(axis).count_up().append_axes(self.rank() - 1 - self.axis(axis))
    }

    /// Each element's position in row-major order.
    pub(crate) fn addresses(self) -> Term<'g> {
        self.len().count_up().reshape(self.shape())
    }

    /// A tensor of the same type and shape, with one number everywhere.
    pub(crate) fn filled(self, number: f64) -> Term<'g> {
        self.number(number).expand(self.shape())
    }

    pub(crate) fn gather(self, axis: i64, indices: Term<'g>) -> Term<'g> {
        self.node("Gather").input(indices).set("axis", self.axis(axis)).one()
    }

    pub(crate) fn gather_elements(self, axis: i64, indices: Term<'g>) -> Term<'g> {
        self.node("GatherElements").input(indices).set("axis", self.axis(axis)).one()
    }

    /// `reduction` is ScatterElements' word for what is done with the old elements.
    pub(crate) fn scatter(
        self,
        axis: i64,
        (indices, updates): (Term<'g>, Term<'g>),
        reduction: &str,
    ) -> Term<'g> {
        if indices.is_empty() {
            return self;
        }
        let node = self.node("ScatterElements").inputs(&[indices, updates]);
        node.set("axis", self.axis(axis)).set_if(reduction != "none", "reduction", reduction).one()
    }

    /// Like `scatter`, with whole rows. The last axis of the indices holds their coordinates.
    pub(crate) fn scatter_rows(
        self,
        (indices, updates): (Term<'g>, Term<'g>),
        reduction: &str,
    ) -> Term<'g> {
        if updates.is_empty() {
            return self;
        }
        let node = self.node("ScatterND").inputs(&[indices, updates]);
        node.set_if(reduction != "none", "reduction", reduction).one()
    }

    /// What is at one index of an axis, without that axis.
    pub(crate) fn at(self, axis: i64, index: i64) -> Term<'g> {
        self.gather(axis, self.sheet.int(index))
    }

    pub(crate) fn slice(
        self,
        axis: i64,
        start: impl Operand<'g>,
        end: impl Operand<'g>,
    ) -> Term<'g> {
        self.slice_by(axis, start, end, 1)
    }

    pub(crate) fn slice_by(
        self,
        axis: i64,
        start: impl Operand<'g>,
        end: impl Operand<'g>,
        step: impl Operand<'g>,
    ) -> Term<'g> {
        let one = self.ints(&[1]);
        let [start, end, step] =
            [start.beside(one), end.beside(one), step.beside(one)].map(Term::flat);
        let is_unit = step.known() == Some(1);
        let reaches_end = end.known() == Some(i64::MAX) || end.expression() == Some(self.dim(axis));
        if is_unit && start.known() == Some(0) && reaches_end {
            return self;
        }
        let node = self.node("Slice").inputs(&[start, end, self.ints(&[self.axis(axis)])]);
        node.input((!is_unit).then_some(step)).one()
    }

    pub(crate) fn flip(self, axis: i64) -> Term<'g> {
        if self.is_empty() { self } else { self.slice_by(axis, -1, -i64::MAX, -1) }
    }

    /// Equal parts.
    pub(crate) fn chunks(self, axis: i64, count: usize) -> Vec<Term<'g>> {
        let node = self.node("Split").set("axis", self.axis(axis));
        node.set("num_outputs", count as i64).many(count)
    }

    /// -1 takes what is left, and 0 means an empty axis.
    pub(crate) fn reshape(self, shape: Term<'g>) -> Term<'g> {
        let sizes = shape.fact().sizes().unwrap_or_default();
        if shape.fact().fixed_len() == Some(sizes.len()) && sizes == self.dims() {
            return self;
        }
        let is_safe = |size: &Dim| size.is_positive() || size.number() == Some(-1);
        let may_be_empty = !sizes.iter().all(is_safe);
        self.node("Reshape").input(shape).set_if(may_be_empty, "allowzero", true).one()
    }

    /// The shape is given in parts.
    pub(crate) fn regroup(self, shape: &[Term<'g>]) -> Term<'g> {
        self.reshape(self.sheet.list(shape.iter().copied()))
    }

    /// Gives the axes from `first` to `last` other sizes.
    pub(crate) fn replace_axes(self, first: i64, last: i64, sizes: &[Term<'g>]) -> Term<'g> {
        let (before, after) = (0..self.axis(first), self.axis(last) + 1..self.rank());
        self.regroup(&[&[self.sizes(before)], sizes, &[self.sizes(after)]].concat())
    }

    /// Makes one axis of those from `first` to `last`.
    pub(crate) fn merge(self, first: i64, last: i64) -> Term<'g> {
        let axes: Vec<i64> = (self.axis(first)..=self.axis(last)).collect();
        self.replace_axes(first, last, &[self.count(&axes)])
    }

    pub(crate) fn flat(self) -> Term<'g> {
        match self.rank() {
            0 => self.unsqueeze(&[0]),
            1 => self,
            _ => self.reshape(self.ints(&[-1])),
        }
    }

    /// Broadcasts it with a shape.
    pub(crate) fn expand(self, shape: Term<'g>) -> Term<'g> {
        let is_idle = shape.is_empty() || shape.fact().sizes() == Ok(self.dims());
        if is_idle { self } else { self.with("Expand", shape) }
    }

    pub(crate) fn expand_like(self, other: Term<'g>) -> Term<'g> {
        if self.dims() == other.dims() { self } else { self.expand(other.shape()) }
    }

    /// Pads one axis with a number.
    pub(crate) fn pad(
        self,
        axis: i64,
        before: impl Operand<'g>,
        after: impl Operand<'g>,
        filler: f64,
    ) -> Term<'g> {
        let one = self.ints(&[1]);
        self.pad_axes(
            &[(axis, before.beside(one).flat(), after.beside(one).flat())],
            "constant",
            Some(self.number(filler)),
        )
    }

    /// Each amount is an axis, and the sizes to add before and after it.
    pub(crate) fn pad_axes(
        self,
        amounts: &[(i64, Term<'g>, Term<'g>)],
        mode: &str,
        filler: Option<Term<'g>>,
    ) -> Term<'g> {
        let rank = self.rank();
        let mut pads = vec![self.ints(&[0]); 2 * rank as usize];
        for &(axis, before, after) in amounts {
            let axis = self.axis(axis) as usize;
            if !self.sheet.has_failed() {
                (pads[axis], pads[axis + rank as usize]) = (before, after);
            }
        }
        if pads.iter().all(|amount| amount.known() == Some(0)) {
            return self;
        }
        if self.dtype() == DType::Bool {
            let filler = filler.map(|it| it.cast(DType::I32));
            return self.cast(DType::I32).pad_axes(amounts, mode, filler).truth();
        }
        self.node("Pad").input(self.sheet.list(pads)).input(filler).set("mode", mode).one()
    }

    pub(crate) fn unsqueeze(self, axes: &[i64]) -> Term<'g> {
        let rank = self.rank() + axes.len() as i64;
        let axes: Vec<_> = axes.iter().map(|&axis| self.axis_among(axis, rank)).collect();
        if axes.is_empty() { self } else { self.with("Unsqueeze", self.ints(&axes)) }
    }

    pub(crate) fn squeeze(self, axes: &[i64]) -> Term<'g> {
        if axes.is_empty() { self } else { self.with("Squeeze", self.ints(&self.axes(axes))) }
    }

    /// With `count` more axes of size 1 at the end.
    pub(crate) fn append_axes(self, count: i64) -> Term<'g> {
        self.unsqueeze(&(self.rank()..self.rank() + count).collect::<Vec<_>>())
    }

    /// With axes of size 1 in front, until it has at least that rank.
    pub(crate) fn at_rank(self, rank: i64) -> Term<'g> {
        self.unsqueeze(&(0..rank - self.rank()).collect::<Vec<_>>())
    }

    pub(crate) fn permute(self, order: &[i64]) -> Term<'g> {
        let order = self.axes(order);
        if order == self.all_axes() {
            self
        } else {
            self.node("Transpose").set("perm", order).one()
        }
    }

    /// Undoes `permute`.
    pub(crate) fn unpermute(self, order: &[i64]) -> Term<'g> {
        let order = self.axes(order);
        let mut back: Vec<i64> = (0..order.len() as i64).collect();
        back.sort_by_key(|&axis| order[axis as usize]);
        self.permute(&back)
    }

    pub(crate) fn reverse_axes(self) -> Term<'g> {
        self.permute(&(0..self.rank()).rev().collect::<Vec<_>>())
    }

    pub(crate) fn swap(self, a: i64, b: i64) -> Term<'g> {
        let (a, b) = (self.axis(a), self.axis(b));
        let swapped = |axis| {
            if axis == a {
                b
            } else if axis == b {
                a
            } else {
                axis
            }
        };
        self.permute(&(0..self.rank()).map(swapped).collect::<Vec<_>>())
    }

    pub(crate) fn move_axis(self, from: i64, to: i64) -> Term<'g> {
        let mut order = self.other_axes(&[from]);
        order.insert((self.axis(to) as usize).min(order.len()), from);
        self.permute(&order)
    }

    /// The matrices in the last two axes, transposed.
    pub(crate) fn t(self) -> Term<'g> {
        self.swap(-2, -1)
    }
}
