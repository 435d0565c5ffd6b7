//! The sizes of [`Term`]s, and the steps that only move their elements.
//!
//! A size is an int64 list of one element, so that sizes concatenate into shapes.

use onnxsmith_tensor::{DType, Tensor};

use super::{MOST_FOLDED, Term};
use crate::operators::{
    Concat, Expand, Flatten, Gather, Pad, PadMode, Range, Reshape, Shape, Slice, Squeeze,
    Transpose, Unsqueeze,
};
use crate::{Dim, Fact};

impl<'f> Term<'f> {
    pub(crate) fn shape(self) -> Term<'f> {
        let (Some(value), shapes) = (self.value, self.sheet.shapes()) else { return self };
        if let Some(&(_, value)) = shapes.borrow().iter().find(|(of, _)| *of == value) {
            return Term { value, ..self };
        }
        let shape = self.step(&Shape::of);
        shapes.borrow_mut().push((value, shape.value));
        shape
    }

    /// The sizes of some axes: a constant if they are fixed.
    pub(crate) fn sizes(self, axes: impl IntoIterator<Item = usize>) -> Term<'f> {
        let (axes, fact): (Vec<usize>, Fact) = (axes.into_iter().collect(), self.fact());
        let fixed = |&axis: &usize| fact.shape.as_ref()?.get(axis)?.number();
        match axes.iter().map(fixed).collect::<Option<Vec<_>>>() {
            Some(sizes) => self.ints(&sizes),
            None => self.shape().pick(axes),
        }
    }

    pub(crate) fn size(self, axis: usize) -> Term<'f> {
        self.sizes([axis])
    }

    /// Some elements of a list.
    pub(crate) fn pick(self, positions: impl IntoIterator<Item = usize>) -> Term<'f> {
        let positions: Vec<usize> = positions.into_iter().collect();
        let known = self.fact().sizes().unwrap_or_default();
        let fixed = |&position: &usize| known.get(position).and_then(Dim::number);
        match positions.iter().map(fixed).collect::<Option<Vec<_>>>() {
            Some(numbers) => self.ints(&numbers).cast_like(self),
            None => {
                let positions: Vec<i64> = positions.iter().map(|&at| at as i64).collect();
                self.gather(0, self.ints(&positions))
            }
        }
    }

    /// The numbers from 0 up to this one, which is left out.
    pub(crate) fn count_up(self) -> Term<'f> {
        match self.fact().scalar().filter(|&count| count <= MOST_FOLDED as f64) {
            Some(count) => {
                self.constant(Tensor::vector((0..count as i64).collect())).cast_like(self)
            }
            None => {
                let limit = self.into_scalar().cast(DType::I64);
                let numbers =
                    limit.number(0).apply(Range { stash: None }, &[limit, limit.number(1)]);
                numbers.cast_like(self)
            }
        }
    }

    /// The only element, at rank 0.
    pub(crate) fn into_scalar(self) -> Term<'f> {
        if self.rank() == Ok(0) { self } else { self.apply(Squeeze, &[]) }
    }

    pub(crate) fn gather(self, axis: usize, indices: Term<'f>) -> Term<'f> {
        self.apply(Gather { axis: axis as i64 }, &[indices])
    }

    /// What is at one index of an axis, without that axis.
    pub(crate) fn at(self, axis: usize, index: usize) -> Term<'f> {
        self.gather(axis, self.constant(Tensor::scalar(index as i64)))
    }

    pub(crate) fn slice(self, axis: usize, start: i64, end: i64) -> Term<'f> {
        self.apply(Slice, &[self.ints(&[start]), self.ints(&[end]), self.ints(&[axis as i64])])
    }

    /// Panics without parts.
    pub(crate) fn concat(axis: usize, parts: &[Term<'f>]) -> Term<'f> {
        match parts {
            [only] => *only,
            _ => parts[0].apply(Concat { axis: axis as i64 }, &parts[1..]),
        }
    }

    /// The shape is given in parts. As in Reshape, 0 copies a size and -1 takes what is left.
    pub(crate) fn reshape(self, shape: &[Term<'f>]) -> Term<'f> {
        self.apply(Reshape::default(), &[Term::concat(0, shape)])
    }

    pub(crate) fn reshape_to(self, shape: &[i64]) -> Term<'f> {
        self.reshape(&[self.ints(shape)])
    }

    /// A matrix whose rows are the axes before `axis`.
    pub(crate) fn flatten(self, axis: usize) -> Term<'f> {
        self.apply(Flatten { axis: axis as i64 }, &[])
    }

    pub(crate) fn expand(self, shape: Term<'f>) -> Term<'f> {
        self.apply(Expand, &[shape])
    }

    /// The amounts are those before every axis, and then those after.
    pub(crate) fn pad(self, amounts: &[i64], filler: f64) -> Term<'f> {
        self.apply(Pad { mode: PadMode::Constant }, &[self.ints(amounts), self.number(filler)])
    }

    pub(crate) fn unsqueeze(self, axes: &[i64]) -> Term<'f> {
        self.apply(Unsqueeze, &[self.ints(axes)])
    }

    /// With `count` more axes of size 1 at the end.
    pub(crate) fn append_axes(self, count: usize) -> Term<'f> {
        self.step(&|b, value| b.append_axes(value, count))
    }

    pub(crate) fn transpose(self, order: &[i64]) -> Term<'f> {
        if order.is_sorted() {
            return self;
        }
        self.apply(Transpose { order: Some(order.to_vec()) }, &[])
    }
}
