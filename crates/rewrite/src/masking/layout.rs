//! Moves the elements of padded tensors.

use onnxsmith_graph::ValueId;
use onnxsmith_ops::operators::{
    Concat, Expand, Gather, Reshape, Shape, Slice, Squeeze, Transpose, Unsqueeze,
};
use onnxsmith_ops::{Call, Dim, Operands, Result, ensure, fault};
use onnxsmith_tensor::{DType, Tensor};

use super::Padded;
use super::masks::Along;
use super::window::Bound;

/// No larger constant is searched for whether all its elements are one.
const MOST_SCANNED: usize = 1 << 22;

impl Padded<'_, '_> {
    /// A value as it broadcasts to a shape: its elements are moved to where those windows are.
    pub(super) fn aligned(&mut self, value: ValueId, shape: &[Dim]) -> Result<ValueId> {
        let (mut x, dims) = (self.padded(value)?, self.dims(value)?);
        if let Some(element) = self.b.fact(x).tensor().and_then(sole_element) {
            return Ok(self.b.constant(element));
        }
        for ((axis, own), wanted) in dims.iter().enumerate().rev().zip(shape.iter().rev()) {
            let has_window = [own, wanted].iter().any(|dim| self.regions.window(dim).is_some());
            if own != wanted && has_window && self.b.fact(x).dims()?[axis] != Dim::ONE {
                let sources = self.sources(own, wanted)?;
                x = self.b.add(Gather { axis: axis as i64 }, [x, sources])?;
            }
        }
        Ok(x)
    }

    /// Writes out those of the chosen axes that were left at size 1.
    pub(super) fn filled(
        &mut self,
        x: ValueId,
        shape: &[Dim],
        is_chosen: impl Fn(usize) -> bool,
    ) -> Result<ValueId> {
        let size = |(axis, (own, dim)): (usize, (&Dim, &Dim))| {
            if is_chosen(axis) && *own == Dim::ONE { self.regions.padded(dim) } else { Dim::ONE }
        };
        let sizes: Vec<_> =
            self.b.fact(x).dims()?.iter().zip(shape).enumerate().map(size).collect();
        if sizes.iter().all(|size| *size == Dim::ONE) {
            return Ok(x);
        }
        // Some toolchains take the target for the shape of the result.
        let merged = self.b.fact(x).dims()?.iter().zip(sizes);
        let sizes: Vec<_> = merged
            .map(|(own, size)| if own.number() > Some(1) { own.clone() } else { size })
            .collect();
        let sizes = self.sizes(&sizes)?;
        self.b.add(Expand, [x, sizes])
    }

    /// A list of int64.
    pub(super) fn sizes(&mut self, sizes: &[Dim]) -> Result<ValueId> {
        if let Some(numbers) = sizes.iter().map(Dim::number).collect::<Option<Vec<_>>>() {
            return Ok(self.b.ints(&numbers));
        }
        let mut parts = Vec::new();
        for size in sizes {
            let whole = self.regions.whole_axes.iter().find(|(whole, ..)| whole == size);
            parts.push(match (size.number(), whole) {
                (Some(number), _) => self.b.ints(&[number]),
                (_, Some(&(_, value, axis))) => {
                    let (shape, axis) = (Shape::of(self.b, value)?, self.b.ints(&[axis as i64]));
                    self.b.add(Gather { axis: 0 }, [shape, axis])?
                }
                _ => {
                    ensure!(self.regions.window(size).is_some(), Undecided, "a size is not known");
                    let length = self.length(size, Along::ROW)?;
                    let length = self.reshaped(length, &[Dim::ONE])?;
                    self.b.cast(length, DType::I64)?
                }
            });
        }
        match parts[..] {
            [only] => Ok(only),
            _ => self.b.add(Concat { axis: 0 }, parts.into_iter().collect::<Operands<_>>()),
        }
    }

    pub(super) fn reshaped(&mut self, x: ValueId, shape: &[Dim]) -> Result<ValueId> {
        if self.b.fact(x).dims()? == shape {
            return Ok(x);
        }
        let shape = self.sizes(shape)?;
        self.b.add(Reshape::default(), [x, shape])
    }

    /// With axes of size 1 in front.
    pub(super) fn with_rank(&mut self, x: ValueId, rank: usize) -> Result<ValueId> {
        let missing = rank.saturating_sub(self.b.fact(x).rank()?);
        self.rearranged(x, &(0..rank).map(|axis| axis.checked_sub(missing)).collect::<Vec<_>>())
    }

    /// Each new axis is an old one, or has size 1. The old ones that go must have size 1.
    pub(super) fn rearranged(&mut self, mut x: ValueId, axes: &[Option<usize>]) -> Result<ValueId> {
        let dims = self.b.fact(x).dims()?.to_vec();
        let shape: Vec<_> =
            axes.iter().map(|it| it.map_or(Dim::ONE, |it| dims[it].clone())).collect();
        let is_long = |axis: &usize| dims[*axis] != Dim::ONE;
        let long: Vec<_> = axes.iter().flatten().copied().filter(is_long).collect();
        let short = (0..dims.len()).filter(|axis| !is_long(axis));
        if !long.is_sorted() {
            let order = long.iter().copied().chain(short).map(|axis| axis as i64).collect();
            x = self.b.add(Transpose { order: Some(order) }, [x])?;
        }
        if self.b.fact(x).fixed_shape().is_some() || self.b.fact(x).dims()? == shape {
            return self.reshaped(x, &shape);
        }
        let units = |shape: &[Dim]| -> Vec<i64> {
            (0..).zip(shape).filter(|(_, dim)| **dim == Dim::ONE).map(|(axis, _)| axis).collect()
        };
        let (dropped, added) = (units(self.b.fact(x).dims()?), units(&shape));
        if !dropped.is_empty() {
            let axes = self.b.ints(&dropped);
            x = self.b.add(Squeeze, [x, axes])?;
        }
        if added.is_empty() {
            return Ok(x);
        }
        let axes = self.b.ints(&added);
        self.b.add(Unsqueeze, [x, axes])
    }

    /// A Reshape or its like, which is known to keep each window in one piece.
    pub(super) fn regroup(&mut self, data: ValueId, from: &[Dim], to: &[Dim]) -> Result<ValueId> {
        let x = self.aligned(data, from)?;
        let is_long = |dim: &&Dim| **dim != Dim::ONE;
        if from.iter().filter(is_long).eq(to.iter().filter(is_long)) {
            let mut long = (0..from.len()).filter(|&axis| is_long(&&from[axis]));
            let axes = to.iter().map(|dim| is_long(&dim).then(|| long.next()).flatten());
            return self.rearranged(x, &axes.collect::<Vec<_>>());
        }
        let x = self.filled(x, from, |_| true)?;
        self.reshaped(x, &to.iter().map(|dim| self.regions.padded(dim)).collect::<Vec<_>>())
    }

    /// Makes the constant cuts, and leaves the others to the windows.
    pub(super) fn slice(&mut self, call: &Call, data: ValueId, shape: &[Dim]) -> Result<ValueId> {
        let (mut x, dims) = (self.padded(data)?, self.dims(data)?);
        let cuts = self.regions.cuts(call).ok_or(fault!(Undecided, "the axes are computed"))?;
        for (axis, bounds, step) in cuts {
            let [had_window, has_window] =
                [dims, shape].map(|dims| self.regions.window(&dims[axis]).is_some());
            if step == 1 && dims[axis] == shape[axis] || has_window && !had_window {
                continue;
            }
            let ([Bound::Fixed(start), Bound::Fixed(end)], false) = (bounds, had_window) else {
                return Err(fault!(Unsupported, "axis {axis} is sliced in a way that has no mask"));
            };
            x = self.filled(x, dims, |other| other == axis)?;
            let [start, end, axis, step] =
                [start, end, axis as i64, step].map(|it| self.b.ints(&[it]));
            x = self.b.add(Slice, [x, start, end, axis, step])?;
        }
        Ok(x)
    }

    pub(super) fn gather(&mut self, gather: Gather, data: ValueId, at: ValueId) -> Result<ValueId> {
        let (axis, dims) = (self.regions.fact(data).axis(gather.axis)?, self.dims(data)?);
        ensure!(self.regions.is_whole(&dims[axis]), Unsupported, "a sliced axis is indexed");
        let (x, indices) = (self.padded(data)?, self.exact(at)?);
        let x = self.filled(x, dims, |other| other == axis)?;
        self.b.add(gather, [x, indices])
    }

    pub(super) fn concat(&mut self, concat: Concat, call: &Call, y: ValueId) -> Result<ValueId> {
        let (axis, shape) = (self.regions.fact(y).axis(concat.axis)?, self.dims(y)?);
        let parts = self.operands(call, |it, part| {
            let mut shape = shape.to_vec();
            shape[axis] = it.dims(part)?[axis].clone();
            ensure!(it.regions.is_whole(&shape[axis]), Unsupported, "sliced axes are joined");
            let x = it.aligned(part, &shape)?;
            it.filled(x, &shape, |_| true)
        })?;
        self.b.add(concat, parts)
    }
}

/// The one element of which a tensor is made, at the tensor's rank.
fn sole_element(tensor: &Tensor) -> Option<Tensor> {
    const LARGEST_EXACT: f64 = (1u64 << 53) as f64;
    let elements = (2..=MOST_SCANNED).contains(&tensor.len()).then(|| tensor.to_vec::<f64>())?;
    let elements = elements.ok().filter(|_| tensor.dtype() != DType::String)?;
    let first = elements[0];
    let is_uniform = elements.iter().all(|element| element.to_bits() == first.to_bits());
    (is_uniform && (tensor.dtype().is_float() || first.abs() < LARGEST_EXACT)).then_some(())?;
    Tensor::new(&vec![1; tensor.shape().len()], vec![first]).ok()?.cast(tensor.dtype()).ok()
}
