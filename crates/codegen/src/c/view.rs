//! Where a tensor's elements lie. Changing a view prints no code.

use onnxsmith_graph::release;
use onnxsmith_ops::Fact;
use onnxsmith_tensor::{DType, Tensor};

#[derive(Clone)]
pub(super) enum Source {
    /// It becomes a weight once code reads it.
    Constant(Tensor),
    Buffer(usize),
}

/// The offset and the strides count elements.
#[derive(Clone)]
pub(super) struct View {
    pub(super) source: Source,
    pub(super) dtype: DType,
    pub(super) offset: isize,
    pub(super) shape: Vec<usize>,
    pub(super) strides: Vec<isize>,
}

pub(super) fn row_major(rank: usize) -> Vec<usize> {
    (0..rank).collect()
}

pub(super) fn channels_last(rank: usize) -> Vec<usize> {
    [0].into_iter().chain(2..rank).chain([1]).collect()
}

impl From<Tensor> for View {
    fn from(tensor: Tensor) -> View {
        let (dtype, shape) = (tensor.dtype(), tensor.shape().to_vec());
        View::dense(Source::Constant(tensor), dtype, &shape, &row_major(shape.len()))
    }
}

impl View {
    /// `order` lists the axes from the outermost in memory.
    pub(super) fn dense(source: Source, dtype: DType, shape: &[usize], order: &[usize]) -> View {
        let (mut strides, mut stride) = (vec![0; shape.len()], 1isize);
        for &axis in order.iter().rev() {
            strides[axis] = stride;
            stride = stride.saturating_mul(shape[axis].max(1) as isize);
        }
        View { source, dtype, offset: 0, shape: shape.to_vec(), strides }
    }

    /// A number of the given type, which must not be a narrow one.
    pub(super) fn number(dtype: DType, value: f64) -> View {
        Tensor::scalar(value).cast(dtype).expect("a number has every numeric type").into()
    }

    pub(super) fn rank(&self) -> usize {
        self.shape.len()
    }

    pub(super) fn len(&self) -> usize {
        self.shape.iter().fold(1, |len, &size| size.saturating_mul(len))
    }

    /// The axes from the outermost in memory. Those of size 1 and stretched ones keep their places.
    pub(super) fn order(&self) -> Vec<usize> {
        let is_real = |axis: &usize| self.shape[*axis] > 1 && self.strides[*axis] != 0;
        let mut real: Vec<usize> = (0..self.rank()).filter(is_real).collect();
        real.sort_by_key(|&axis| self.strides[axis].unsigned_abs());
        let place = |axis| if is_real(&axis) { real.pop().unwrap_or(axis) } else { axis };
        (0..self.rank()).map(place).collect()
    }

    pub(super) fn is_dense_in(&self, order: &[usize]) -> bool {
        let dense = View::dense(Source::Buffer(0), self.dtype, &self.shape, order);
        let fits = |axis: usize| self.shape[axis] == 1 || self.strides[axis] == dense.strides[axis];
        self.len() == 0 || (0..self.rank()).all(fits)
    }

    pub(super) fn is_row_major(&self) -> bool {
        self.is_dense_in(&row_major(self.rank()))
    }

    /// The constant, if this shows all of it in its own order.
    pub(super) fn tensor(&self) -> Option<Tensor> {
        let Source::Constant(tensor) = &self.source else { return None };
        self.is_row_major().then(|| tensor.reshape(&self.shape).ok())?
    }

    pub(super) fn fact(&self) -> Fact {
        let dims: Vec<_> = self.shape.iter().map(|&size| size.into()).collect();
        self.tensor().map_or_else(|| Fact::new(self.dtype, dims), Fact::constant)
    }

    /// The offset of each element, in row-major order.
    pub(super) fn offsets(&self) -> Vec<usize> {
        let mut offsets = vec![self.offset];
        for (&size, &stride) in self.shape.iter().zip(&self.strides) {
            let along = |first| (0..size as isize).map(move |index| first + index * stride);
            offsets = offsets.into_iter().flat_map(along).collect();
        }
        offsets.into_iter().map(|offset| offset as usize).collect()
    }

    pub(super) fn with_axes(&self, axes: impl IntoIterator<Item = (usize, isize)>) -> View {
        let (shape, strides) = axes.into_iter().unzip();
        View { source: self.source.clone(), shape, strides, ..*self }
    }

    pub(super) fn axes(&self) -> Vec<(usize, isize)> {
        self.shape.iter().copied().zip(self.strides.iter().copied()).collect()
    }

    /// Axes that are not listed are read at index 0.
    pub(super) fn permuted(&self, order: &[usize]) -> View {
        self.with_axes(order.iter().map(|&axis| (self.shape[axis], self.strides[axis])))
    }

    /// Swaps the last two axes.
    pub(super) fn transposed(&self) -> View {
        let mut order = row_major(self.rank());
        order.swap(self.rank() - 2, self.rank() - 1);
        self.permuted(&order)
    }

    pub(super) fn unsqueezed(&self, axis: usize) -> View {
        let mut axes = self.axes();
        axes.insert(axis, (1, 0));
        self.with_axes(axes)
    }

    pub(super) fn sliced(&self, axis: usize, first: usize, count: usize) -> View {
        let mut view = self.clone();
        view.offset += if count == 0 { 0 } else { first as isize * self.strides[axis] };
        view.shape[axis] = count;
        view
    }

    /// One index of the first axis, without that axis.
    pub(super) fn item(&self, index: usize) -> View {
        self.sliced(0, index, 1).permuted(&row_major(self.rank())[1..])
    }

    /// Stretches it by NumPy's rule.
    pub(super) fn broadcast(&self, shape: &[usize]) -> Option<View> {
        let missing = shape.len().checked_sub(self.rank())?;
        let own = std::iter::repeat_n((1, 0), missing).chain(self.axes());
        let stretch = |((own, stride), &size)| match own {
            1 => Some((size, 0)),
            _ => (own == size).then_some((size, stride)),
        };
        Some(self.with_axes(own.zip(shape).map(stretch).collect::<Option<Vec<_>>>()?))
    }

    /// Stretches a stack of matrices to these leading axes.
    pub(super) fn stacked(&self, stack: &[usize]) -> View {
        let shape = [stack, &self.shape[self.rank() - 2..]].concat();
        self.broadcast(&shape).expect("inference has checked it")
    }

    /// The elements in row-major order, from the bytes of its source.
    pub(super) fn read_from(&self, bytes: &[u8]) -> Option<Tensor> {
        let size = self.dtype.byte_len(1)?;
        let mut elements = Vec::with_capacity(self.len() * size);
        for offset in self.offsets() {
            elements.extend_from_slice(bytes.get(offset * size..)?.get(..size)?);
        }
        Tensor::from_bytes(self.dtype, &self.shape, elements).ok()
    }

    /// A constant, stored anew in this order, unless that makes it larger.
    pub(super) fn rearranged(&self, order: &[usize]) -> Option<View> {
        let Source::Constant(tensor) = &self.source else { return None };
        let bytes = tensor.bytes().filter(|_| self.len() <= tensor.len())?;
        let stored = self.permuted(order).read_from(bytes)?;
        release(tensor);
        Some(View::dense(Source::Constant(stored), self.dtype, &self.shape, order))
    }

    /// Another shape of as many elements, if strides can express it.
    pub(super) fn reshaped(&self, shape: &[usize]) -> Option<View> {
        if self.len() == 0 {
            return Some(self.with_axes(shape.iter().map(|&size| (size, 0))));
        }
        let mut runs = merged(std::slice::from_ref(self))[0].axes();
        let (mut axes, (mut left, mut stride)) = (Vec::new(), (1, 1));
        for &size in shape.iter().rev() {
            if left == 1 && size != 1 {
                (left, stride) = runs.pop()?;
            }
            left.is_multiple_of(size).then_some(())?;
            axes.push((size, stride));
            (left, stride) = (left / size, stride * size as isize);
        }
        Some(self.with_axes(axes.into_iter().rev()))
    }
}

/// Views of one shape, with as few axes as all of them allow, but at least one.
pub(super) fn merged(views: &[View]) -> Vec<View> {
    let mut runs: Vec<(usize, usize)> = Vec::new();
    for (axis, &size) in views[0].shape.iter().enumerate().filter(|(_, size)| **size != 1) {
        let goes_on = |last: usize| {
            views.iter().all(|view| view.strides[last] == view.strides[axis] * size as isize)
        };
        match runs.last_mut() {
            Some((len, last)) if goes_on(*last) => (*len, *last) = (*len * size, axis),
            _ => runs.push((size, axis)),
        }
    }
    let merge = |view: &View| match runs.is_empty() {
        true => view.with_axes([(1, 1)]),
        false => view.with_axes(runs.iter().map(|&(len, last)| (len, view.strides[last]))),
    };
    views.iter().map(merge).collect()
}
