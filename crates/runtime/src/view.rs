//! A tensor whose elements lie at any strides.
//!
//! This is how layouts travel through a run: a convolution gives a view that is channels-last in
//! memory, transposes and splits only change strides, and a step copies an input only if it cannot
//! work with the layout that it gets.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::Arc;

use onnxsmith_kernels::{Cpu, Matrix};
use onnxsmith_tensor::Tensor;
use smallvec::{SmallVec, smallvec};

use crate::buffers::Buffers;
use crate::storage::Storage;
use crate::walk::{self, merged_axes};

/// An entry for each axis. Up to six take no allocation.
pub(crate) type Axes<T = usize> = SmallVec<[T; 6]>;

/// The entries of some lists, one after the other.
pub(crate) fn joined(parts: &[&[usize]]) -> Axes {
    parts.iter().copied().flatten().copied().collect()
}

/// A view that is empty, or not of floats, is always the whole of its storage in row-major order.
#[derive(Clone)]
pub(crate) struct View {
    pub(crate) storage: Storage,
    pub(crate) shape: Axes,
    pub(crate) strides: Axes,
    offset: usize,
}

impl From<Tensor> for View {
    fn from(tensor: Tensor) -> View {
        let shape = Axes::from(tensor.shape());
        View::dense(Storage::Tensor(Arc::new(tensor)), &shape)
    }
}

impl View {
    /// The whole of the storage, in row-major order.
    pub(crate) fn dense(storage: Storage, shape: &[usize]) -> View {
        let mut strides: Axes = smallvec![1; shape.len()];
        for axis in (1..shape.len()).rev() {
            strides[axis - 1] = strides[axis] * shape[axis];
        }
        View { storage, shape: shape.into(), strides, offset: 0 }
    }

    /// A dense copy of floats.
    pub(crate) fn copied(&self, cpu: &Cpu, buffers: &Buffers) -> View {
        let buffer = buffers.filled(self.len(), |out| walk::copy(cpu, self, out));
        View::dense(Storage::Floats(buffer), &self.shape)
    }

    /// A view that is not of floats, to be kept for a later run. By then the caller may have
    /// written other elements into an input that it lent.
    pub(crate) fn snapshot(&self) -> View {
        let Storage::Tensor(tensor) = &self.storage else { return self.clone() };
        let copy = tensor.copy_if_borrowed().map(|copy| Storage::Tensor(Arc::new(copy)));
        View { storage: copy.unwrap_or_else(|| self.storage.clone()), ..self.clone() }
    }

    /// Whether a view that was made of a tensor has this one's shape and memory.
    pub(crate) fn is_of(&self, tensor: &Tensor) -> bool {
        self.storage.bytes().zip(tensor.bytes()).is_some_and(|(own, its)| std::ptr::eq(own, its))
            && (self.storage.dtype(), &*self.shape) == (tensor.dtype(), tensor.shape())
    }

    /// Whether two views that are not of floats have the same type, shape and elements.
    pub(crate) fn is_same_tensor(&self, other: &View) -> bool {
        matches!((&self.storage, &other.storage), (Storage::Tensor(a), Storage::Tensor(b)) if a == b)
    }

    pub(crate) fn rank(&self) -> usize {
        self.shape.len()
    }

    pub(crate) fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// An axis that a shape rule has accepted, counted from the front.
    pub(crate) fn axis(&self, axis: i64) -> usize {
        (if axis < 0 { axis + self.rank() as i64 } else { axis }) as usize
    }

    /// The floats from the first element to the last, which are all of them if the view is dense.
    pub(crate) fn values(&self) -> &[f32] {
        let axes = self.shape.iter().zip(&self.strides);
        let last: usize = axes.map(|(size, stride)| (size - 1) * stride).sum();
        &self.storage.floats().expect("kernels get floats only")[self.offset..][..=last]
    }

    /// Whether the elements are adjacent and in row-major order.
    pub(crate) fn is_dense(&self) -> bool {
        matches!(merged_axes(&self.shape, [&self.strides])[..], [] | [(_, [1])])
    }

    /// The tensor, if that takes no copy.
    pub(crate) fn as_tensor(&self) -> Option<Tensor> {
        (self.len() == 0 || self.is_dense()).then(|| self.storage.to_tensor(&self.shape))?
    }

    /// The axes as they lie in memory, outermost first.
    pub(crate) fn order(&self) -> Axes {
        let mut order: Axes = (0..self.rank()).collect();
        order.sort_by_key(|&axis| Reverse(self.strides[axis]));
        order
    }

    fn with_axes(&self, shape: Axes, strides: Axes) -> View {
        View { storage: self.storage.clone(), shape, strides, offset: self.offset }
    }

    pub(crate) fn permuted(&self, order: &[usize]) -> View {
        let (shape, strides) =
            order.iter().map(|&axis| (self.shape[axis], self.strides[axis])).unzip();
        self.with_axes(shape, strides)
    }

    /// The view that `permuted` would turn into this one.
    pub(crate) fn unpermuted(&self, order: &[usize]) -> View {
        let mut inverse: Axes = smallvec![0; order.len()];
        order.iter().enumerate().for_each(|(place, &axis)| inverse[axis] = place);
        self.permuted(&inverse)
    }

    /// A part of one axis, which must not be empty.
    pub(crate) fn narrowed(&self, axis: usize, part: Range<usize>) -> View {
        let mut view = self.clone();
        view.offset += part.start * self.strides[axis];
        view.shape[axis] = part.len();
        view
    }

    /// The view stretched to a shape by NumPy's rule, if it does stretch.
    pub(crate) fn broadcast(&self, shape: &[usize]) -> Option<View> {
        let mut strides: Axes = smallvec![0; shape.len().checked_sub(self.rank())?];
        for (&size, &stride) in self.shape.iter().zip(&self.strides) {
            strides.push(if size == 1 {
                0
            } else {
                (size == shape[strides.len()]).then_some(stride)?
            });
        }
        Some(self.with_axes(shape.into(), strides))
    }

    /// The same elements in another shape, if strides can express it.
    pub(crate) fn reshaped(&self, shape: &[usize]) -> Option<View> {
        let mut axes = merged_axes(&self.shape, [&self.strides]);
        let (mut strides, mut left, mut stride) = (smallvec![0; shape.len()], 1, 1);
        for (axis, &size) in shape.iter().enumerate().rev() {
            if left == 1 && size > 1 {
                (left, [stride]) = axes.pop()?;
            }
            if !left.is_multiple_of(size) {
                return None;
            }
            strides[axis] = stride;
            (left, stride) = (left / size, stride * size);
        }
        (left == 1 && axes.is_empty()).then(|| self.with_axes(shape.into(), strides))
    }

    /// One matrix of a stack, counted in row-major order over all but the last two axes.
    pub(crate) fn stacked(&self, mut index: usize) -> Matrix<'_> {
        let (first, mut start) = (self.rank() - 2, 0);
        for axis in (0..first).rev() {
            start += index % self.shape[axis] * self.strides[axis];
            index /= self.shape[axis];
        }
        let (shape, strides) = (&self.shape[first..], &self.strides[first..]);
        Matrix::strided(&self.values()[start..], shape[0], shape[1], strides[0], strides[1])
    }

    /// A view of rank 2 as the kernels take it.
    pub(crate) fn matrix(&self) -> Matrix<'_> {
        self.stacked(0)
    }
}
