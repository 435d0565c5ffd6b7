//! The masks of windows, and their places and lengths.
//!
//! A bound is only ever compared with tables of constants. All else is counted from the outcome, in
//! floats, which every toolchain computes with.

use onnxsmith_graph::ValueId;
use onnxsmith_ops::operators::{Binary, Clip, Reduce, Reduction, Unary, Variadic, Where};
use onnxsmith_ops::{Dim, Result, fault};
use onnxsmith_tensor::{DType, Tensor};

use super::window::{Bound, Extent, Window};
use super::{Padded, pick};

/// The one axis of a tensor along which a mask or a table runs.
#[derive(Clone, Copy)]
pub(super) struct Along {
    pub(super) axis: usize,
    pub(super) rank: usize,
}

impl Along {
    /// Some toolchains mistreat tensors of one axis.
    pub(super) const ROW: Along = Along { axis: 1, rank: 2 };

    pub(super) fn shape(self, size: usize) -> Vec<usize> {
        (0..self.rank).map(|axis| if axis == self.axis { size } else { 1 }).collect()
    }

    fn dims(self, size: usize) -> Vec<Dim> {
        self.shape(size).into_iter().map(Dim::from).collect()
    }
}

impl<'r> Padded<'r, '_> {
    fn window(&self, dim: &Dim) -> Result<&'r Window> {
        self.regions.window(dim).ok_or(fault!(Undecided, "it needs an axis of fixed size"))
    }

    /// `size` floats that count up from `first`.
    fn ramp(&mut self, first: i64, size: usize, along: Along) -> Result<ValueId> {
        let numbers = (first..).take(size).map(|number| number as f32).collect();
        Ok(self.b.constant(Tensor::new(&along.shape(size), numbers)?))
    }

    /// Whether each place of the axis lies in the window.
    pub(super) fn mask(&mut self, dim: &Dim, along: Along) -> Result<ValueId> {
        let Window { size, ref extent, .. } = *self.window(dim)?;
        match extent {
            Extent::Range { start, end, step } => {
                let from = self.is_reached(start, size, along)?;
                let to = self.is_ahead(end, size, along)?;
                let mut masks = vec![from, to];
                if *step > 1 {
                    // Half a place keeps the quotient clear of whole numbers, however it is rounded.
                    let strides = self.strides_taken(dim, along)?;
                    let whole = self.b.add(Unary::Floor, [strides])?;
                    let fraction = self.b.add(Binary::SUB, [strides, whole])?;
                    masks.push(self.b.with_scalar(Binary::LESS, fraction, 1.0 / *step as f64)?);
                }
                self.all(masks, along.rank)
            }
            Extent::Broadcast(..) => {
                let (places, length) = (self.ramp(0, size, along)?, self.length(dim, along)?);
                self.b.add(Binary::LESS, [places, length])
            }
            Extent::Flattened(parts) => {
                let mask = self.joint_mask(parts, |_| true)?;
                let mask = self.filled(mask, parts, |_| true)?;
                self.reshaped(mask, &along.dims(size))
            }
        }
    }

    /// The mask of all windows on the chosen axes of a shape.
    pub(super) fn joint_mask(
        &mut self,
        shape: &[Dim],
        is_chosen: impl Fn(usize) -> bool,
    ) -> Result<ValueId> {
        let (regions, rank) = (self.regions, shape.len());
        let axes = (0..rank).filter(|&it| is_chosen(it) && regions.window(&shape[it]).is_some());
        let masks = axes.map(|axis| self.mask(&shape[axis], Along { axis, rank }));
        let masks = masks.collect::<Result<_>>()?;
        self.all(masks, rank)
    }

    pub(super) fn all(&mut self, mut masks: Vec<ValueId>, rank: usize) -> Result<ValueId> {
        let is_true = |tensor: &Tensor| tensor.as_slice().is_ok_and(|it| !it.contains(&false));
        masks.retain(|&mask| !self.b.fact(mask).tensor().is_some_and(is_true));
        let Some((&first, others)) = masks.split_first() else {
            return Ok(self.b.constant(Tensor::new(&vec![1; rank], vec![true])?));
        };
        others.iter().try_fold(first, |all, &mask| self.b.add(Binary::AND, [all, mask]))
    }

    /// The bound as a float, and whether it may count from the end.
    fn number(&mut self, bound: &Bound, rank: usize) -> Result<(ValueId, bool)> {
        match bound {
            Bound::Fixed(number) => {
                let tensor = Tensor::new(&vec![1; rank], vec![*number as f32])?;
                Ok((self.b.constant(tensor), *number < 0))
            }
            Bound::Computed(list, element, coordinate) => {
                let list = self.exact(*list)?;
                let floats = self.b.cast(list, DType::F32)?;
                Ok((pick(self.b, floats, *element, rank)?, coordinate.may_be_negative()))
            }
        }
    }

    /// Compares a number with `size` numbers from `first` on.
    fn compare(
        &mut self,
        (number, comparison): (ValueId, Binary),
        (first, size): (i64, usize),
        along: Along,
    ) -> Result<ValueId> {
        let table = self.ramp(first, size, along)?;
        self.b.add(comparison, [number, table])
    }

    /// Whether each place lies at the bound or after it.
    fn is_reached(&mut self, bound: &Bound, size: usize, along: Along) -> Result<ValueId> {
        let (start, wraps) = self.number(bound, along.rank)?;
        let from_front = self.compare((start, Binary::LESS), (1, size), along)?;
        if !wraps {
            return Ok(from_front);
        }
        let counts_from_front = self.compare((start, Binary::GREATER), (-1, 1), along)?;
        let from_front = self.b.add(Binary::AND, [from_front, counts_from_front])?;
        let from_end = self.compare((start, Binary::LESS), (1 - size as i64, size), along)?;
        self.b.add(Binary::OR, [from_front, from_end])
    }

    /// Whether the bound is still ahead at each place.
    fn is_ahead(&mut self, bound: &Bound, size: usize, along: Along) -> Result<ValueId> {
        let (end, wraps) = self.number(bound, along.rank)?;
        let from_front = self.compare((end, Binary::GREATER), (0, size), along)?;
        if !wraps {
            return Ok(from_front);
        }
        let counts_from_end = self.compare((end, Binary::LESS), (0, 1), along)?;
        let from_end = self.compare((end, Binary::GREATER), (-(size as i64), size), along)?;
        let from_end = self.b.add(Binary::AND, [from_end, counts_from_end])?;
        self.b.add(Binary::OR, [from_front, from_end])
    }

    /// Whether each place is the one that a single index names.
    pub(super) fn is_indexed(&mut self, at: ValueId, size: usize, along: Along) -> Result<ValueId> {
        let floats = self.b.cast(at, DType::F32)?;
        let index = pick(self.b, floats, 0, along.rank)?;
        let mut is_place = |first: i64| {
            let above = self.compare((index, Binary::GREATER), (first - 1, size), along)?;
            let below = self.compare((index, Binary::LESS), (first + 1, size), along)?;
            self.b.add(Binary::AND, [above, below])
        };
        let either = [is_place(0)?, is_place(-(size as i64))?];
        self.b.add(Binary::OR, either)
    }

    /// How many places a mask has.
    fn count(&mut self, mask: ValueId, along: Along) -> Result<ValueId> {
        let (ones, axes) = (self.b.cast(mask, DType::F32)?, self.b.ints(&[along.axis as i64]));
        self.b.add(Reduce::new(Reduction::Sum), [ones, axes])
    }

    /// The real size of an axis, as one float.
    pub(super) fn length(&mut self, dim: &Dim, along: Along) -> Result<ValueId> {
        match self.regions.window(dim).map(|window| &window.extent) {
            None => {
                let size = self.sizes(std::slice::from_ref(dim))?;
                let size = self.b.cast(size, DType::F32)?;
                self.with_rank(size, along.rank)
            }
            Some(Extent::Broadcast(a, b)) => {
                let (a, b) = (self.length(a, along)?, self.length(b, along)?);
                let stretches = self.b.with_scalar(Binary::EQUAL, a, 1)?;
                self.b.add(Where, [stretches, b, a])
            }
            Some(_) => {
                let mask = self.mask(dim, along)?;
                self.count(mask, along)
            }
        }
    }

    /// The place of an axis's first element, as one float, and the step to the next.
    fn first_and_step(&mut self, dim: &Dim, along: Along) -> Result<(ValueId, usize)> {
        match self.regions.window(dim) {
            Some(&Window { size, extent: Extent::Range { ref start, step, .. }, .. }) => {
                let reached = self.is_reached(start, size, along)?;
                let before = self.b.add(Unary::Not, [reached])?;
                Ok((self.count(before, along)?, step))
            }
            Some(Window { extent: Extent::Flattened(_), .. }) => {
                Err(fault!(Unsupported, "a flattened slice meets a tensor of another shape"))
            }
            _ => Ok((self.ramp(0, 1, along)?, 1)),
        }
    }

    fn padded_size(&self, dim: &Dim) -> Result<usize> {
        dim.size().map_or_else(|| Ok(self.window(dim)?.size), Ok)
    }

    /// How many steps lie between the first element and the middle of each place.
    fn strides_taken(&mut self, dim: &Dim, along: Along) -> Result<ValueId> {
        let (first, step) = self.first_and_step(dim, along)?;
        let places = self.ramp(0, self.padded_size(dim)?, along)?;
        let middles = self.b.with_scalar(Binary::ADD, places, 0.5)?;
        let distances = self.b.add(Binary::SUB, [middles, first])?;
        if step == 1 {
            Ok(distances)
        } else {
            self.b.with_scalar(Binary::DIV, distances, step as f64)
        }
    }

    /// For each place of one axis, the place in another of the element that broadcasts to it.
    pub(super) fn sources(&mut self, from: &Dim, to: &Dim) -> Result<ValueId> {
        let strides = self.strides_taken(to, Along::ROW)?;
        let mut places = self.b.add(Unary::Floor, [strides])?;
        if self.regions.window(from).is_some() {
            let (first, step) = self.first_and_step(from, Along::ROW)?;
            let length = self.length(from, Along::ROW)?;
            let last = self.b.with_scalar(Binary::SUB, length, 1)?;
            places = self.b.add(Variadic::MIN, [places, last])?;
            if step > 1 {
                places = self.b.with_scalar(Binary::MUL, places, step as f64)?;
            }
            places = self.b.add(Binary::ADD, [places, first])?;
        }
        let last = self.padded_size(from)? as f64 - 1.0;
        let limits = [self.b.scalar(0, places)?, self.b.scalar(last, places)?];
        let places = self.b.add(Clip, [places, limits[0], limits[1]])?;
        let places = self.b.cast(places, DType::I32)?;
        self.rearranged(places, &[Some(Along::ROW.axis)])
    }

    /// `inside` where the mask holds, and `outside` elsewhere.
    pub(super) fn choose(
        &mut self,
        mask: ValueId,
        inside: ValueId,
        outside: ValueId,
    ) -> Result<ValueId> {
        let dtype = self.b.fact(inside).known_dtype()?;
        let [always, a, b] = [mask, inside, outside].map(|it| self.b.fact(it).scalar());
        match (always, a, b) {
            (Some(1.0), ..) => Ok(inside),
            (_, Some(1.0), Some(0.0)) => self.b.cast(mask, dtype),
            // Few runtimes have a Where for booleans.
            _ if dtype == DType::Bool => {
                let elsewhere = self.b.add(Unary::Not, [mask])?;
                let inside = self.b.add(Binary::AND, [mask, inside])?;
                let outside = self.b.add(Binary::AND, [elsewhere, outside])?;
                self.b.add(Binary::OR, [inside, outside])
            }
            _ => self.b.add(Where, [mask, inside, outside]),
        }
    }
}
