//! A reduction of every prefix along an axis.

use super::combine::log_add_exp;
use crate::operators::prelude::*;
use crate::operators::{
    Binary, Concat, Expand, Reduce, Reduction, Shape, Unary, Variadic, Where, compose,
};

#[derive(Clone, Copy)]
pub(super) struct Running {
    /// Sum, Prod or LogSumExp.
    pub(super) reduction: Reduction,
    pub(super) exclusive: bool,
    pub(super) reverse: bool,
}

impl Running {
    /// The result for no elements.
    fn neutral(self) -> f64 {
        match self.reduction {
            Reduction::Sum => 0.0,
            Reduction::Prod => 1.0,
            _ => f64::NEG_INFINITY,
        }
    }

    pub(super) fn apply(self, x: &Tensor, axis: usize) -> Result<Tensor> {
        let (shape, dtype) = (x.shape(), x.dtype());
        if !dtype.is_float() {
            let combine = if self.reduction == Reduction::Sum {
                i64::wrapping_add
            } else {
                i64::wrapping_mul
            };
            let values = self.accumulate(x.to_vec()?, shape, axis, self.neutral() as i64, combine);
            return Ok(Tensor::new(shape, values)?.cast(dtype)?);
        }
        let combine: fn(f64, f64) -> f64 = match self.reduction {
            Reduction::Sum => |a, b| a + b,
            Reduction::Prod => |a, b| a * b,
            _ => log_add_exp,
        };
        walk::narrowed(
            shape,
            self.accumulate(x.to_vec()?, shape, axis, self.neutral(), combine),
            dtype,
        )
    }

    fn accumulate<T: Copy>(
        self,
        mut values: Vec<T>,
        shape: &[usize],
        axis: usize,
        neutral: T,
        combine: fn(T, T) -> T,
    ) -> Vec<T> {
        let (_, len, inner) = walk::around(shape, axis);
        for block in values.chunks_exact_mut(len * inner) {
            let mut totals = vec![neutral; inner];
            for step in 0..len {
                let row = if self.reverse { len - 1 - step } else { step };
                for (value, total) in block[row * inner..].iter_mut().zip(&mut totals) {
                    let before = std::mem::replace(total, combine(*total, *value));
                    *value = if self.exclusive { before } else { *total };
                }
            }
        }
        values
    }

    pub(super) fn spelled_out(
        self,
        b: &mut Builder,
        x: ValueId,
        axis: ValueId,
    ) -> Result<Vec<ValueId>> {
        compose::in_single_precision(b, &[x].into(), |b, inputs| {
            let (x, fact) = (inputs[0], b.fact(inputs[0]));
            let known = match b.fact(axis).ints().as_deref() {
                Ok(&[axis]) => fact.axis(axis)?,
                _ if fact.rank()? == 1 => 0,
                _ => return self.along_computed_axis(b, x, axis),
            };
            let len = fact.dims()?[known].number();
            self.along(b, x, known, len)
        })
    }

    /// Gathers the axes before the given one into one, and those after it too.
    fn along_computed_axis(self, b: &mut Builder, x: ValueId, axis: ValueId) -> Result<ValueId> {
        let dims = b.fact(x).dims()?;
        let (rank, longest) =
            (dims.len(), dims.iter().try_fold(0, |most, dim| Some(dim.number()?.max(most))));
        let (shape, one, rank) =
            (Shape::of(b, x)?, compose::int(b, 1), compose::int(b, rank as i64));
        let (axis, all) = (compose::from_front(b, axis, rank)?, compose::positions(b, shape, 0)?);
        let mut size_of_group = |side: Binary| {
            let is_member = b.add(side, [all, axis])?;
            let sizes = b.add(Where, [is_member, shape, one])?;
            b.add(Reduce::new(Reduction::Prod), [sizes])
        };
        let sizes = [
            size_of_group(Binary::LESS)?,
            size_of_group(Binary::EQUAL)?,
            size_of_group(Binary::GREATER)?,
        ];
        let grouped_shape = compose::join(b, sizes)?;
        let grouped = compose::reshape(b, x, grouped_shape)?;
        let y = self.along(b, grouped, 1, longest)?;
        compose::reshape(b, y, shape)
    }

    fn along(
        self,
        b: &mut Builder,
        x: ValueId,
        axis: usize,
        longest: Option<i64>,
    ) -> Result<ValueId> {
        match longest {
            _ if b.fact(x).fixed_len() == Some(0) => Ok(x),
            Some(longest) => self.by_doubling(b, x, axis, longest),
            None => self.by_masking(b, x, axis),
        }
    }

    /// Each step combines every element with one that is twice as far away as in the step before.
    fn by_doubling(
        self,
        b: &mut Builder,
        mut y: ValueId,
        axis: usize,
        longest: i64,
    ) -> Result<ValueId> {
        let (rank, concat) = (b.fact(y).rank()?, Concat { axis: axis as i64 });
        // Both take their parts in the order of accumulation.
        let join = |b: &mut Builder, first, second| {
            b.add(concat, if self.reverse { [second, first] } else { [first, second] })
        };
        let cut = |b: &mut Builder, x, start: i64, end: i64| {
            let mirrored = |bound: i64| {
                if bound == 0 {
                    i64::MAX
                } else if bound == i64::MAX {
                    0
                } else {
                    -bound
                }
            };
            let (start, end) =
                if self.reverse { (mirrored(end), mirrored(start)) } else { (start, end) };
            compose::slice(b, x, concat.axis, start, end)
        };
        if self.exclusive {
            let sizes = [
                compose::sizes(b, y, 0..axis)?,
                b.ints(&[1]),
                compose::sizes(b, y, axis + 1..rank)?,
            ];
            let (neutral, shape) = (b.scalar(self.neutral(), y)?, compose::join(b, sizes)?);
            let start = b.add(Expand, [neutral, shape])?;
            let longer = join(b, start, y)?;
            y = cut(b, longer, 0, -1)?;
        }
        for distance in (0..63).map(|step| 1 << step).take_while(|&distance| distance < longest) {
            let (done, own) = (cut(b, y, 0, distance)?, cut(b, y, distance, i64::MAX)?);
            let earlier = cut(b, y, 0, -distance)?;
            let combined = self.combine(b, earlier, own)?;
            y = join(b, done, combined)?;
        }
        Ok(y)
    }

    fn combine(self, b: &mut Builder, first: ValueId, second: ValueId) -> Result<ValueId> {
        match self.reduction {
            Reduction::Sum => return b.add(Binary::ADD, [first, second]),
            Reduction::Prod => return b.add(Binary::MUL, [first, second]),
            _ => {}
        }
        let larger = b.add(Variadic::MAX, [first, second])?;
        let shift = finite_or_zero(b, larger)?;
        let terms = [shifted_exp(b, first, shift)?, shifted_exp(b, second, shift)?];
        let sum = b.add(Binary::ADD, terms)?;
        shifted_log(b, sum, shift)
    }

    /// For an axis of any length, at the price of memory for its square.
    fn by_masking(self, b: &mut Builder, x: ValueId, axis: usize) -> Result<ValueId> {
        let (later_axes, axis) = (b.fact(x).rank()? - axis - 1, axis as i64);
        let positions = compose::positions(b, x, axis)?;
        let (terms, results) =
            (b.append_axes(positions, later_axes)?, b.append_axes(positions, later_axes + 1)?);
        let order = if self.reverse { [results, terms] } else { [terms, results] };
        let counts =
            b.add(if self.exclusive { Binary::LESS } else { Binary::LESS_OR_EQUAL }, order)?;
        let (rows, neutral) = (compose::unsqueeze(b, x, &[axis])?, b.scalar(self.neutral(), x)?);
        let masked = b.add(Where, [counts, rows, neutral])?;
        if self.reduction != Reduction::LogSumExp {
            return compose::reduce(b, self.reduction, masked, axis + 1);
        }
        // Runtimes' own ReduceLogSumExp often gives NaN for infinite terms.
        let largest = compose::reduce(b, Reduction::Max, masked, axis + 1)?;
        let shift = finite_or_zero(b, largest)?;
        let shift_of_row = compose::unsqueeze(b, shift, &[axis + 1])?;
        let powers = shifted_exp(b, masked, shift_of_row)?;
        let sum = compose::reduce(b, Reduction::Sum, powers, axis + 1)?;
        shifted_log(b, sum, shift)
    }
}

fn finite_or_zero(b: &mut Builder, x: ValueId) -> Result<ValueId> {
    let (magnitude, zero) = (b.add(Unary::Abs, [x])?, b.scalar(0, x)?);
    let is_finite = b.with_scalar(Binary::LESS, magnitude, f64::INFINITY)?;
    b.add(Where, [is_finite, x, zero])
}

fn shifted_exp(b: &mut Builder, x: ValueId, shift: ValueId) -> Result<ValueId> {
    let shifted = b.add(Binary::SUB, [x, shift])?;
    b.add(Unary::Exp, [shifted])
}

fn shifted_log(b: &mut Builder, x: ValueId, shift: ValueId) -> Result<ValueId> {
    let log = b.add(Unary::Log, [x])?;
    b.add(Binary::ADD, [log, shift])
}
