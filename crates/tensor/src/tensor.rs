//! An immutable, contiguous tensor whose clones and reshapes share their elements.

use std::any::Any;
use std::borrow::Cow;
use std::fmt;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;

use crate::{DType, Element, Number, Rounding, Text, dispatch, narrow};

/// Why a tensor cannot be made or read as asked.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum TensorError {
    #[error("the shape {shape:?} does not hold {found} elements")]
    ElementCount { shape: Vec<usize>, found: usize },
    #[error("{dtype}{shape:?} takes {expected} bytes, but the data has {found}")]
    ByteCount { dtype: DType, shape: Vec<usize>, expected: usize, found: usize },
    #[error("the shape {0:?} is too large")]
    TooLarge(Vec<usize>),
    #[error("expected {expected} elements, found {found}")]
    WrongType { expected: DType, found: DType },
    #[error("computing with {0} elements is not supported")]
    UnsupportedType(DType),
}

/// The number of elements of a shape, or `None` if a stride of it would overflow.
pub fn element_count(shape: &[usize]) -> Option<usize> {
    let span = shape.iter().try_fold(1usize, |count, &size| count.checked_mul(size.max(1)))?;
    isize::try_from(span).ok().map(|_| if shape.contains(&0) { 0 } else { span })
}

trait Elements: Any + Send + Sync {
    fn bytes(&self) -> Option<&[u8]>;
}

impl<T: Element> Elements for Vec<T> {
    fn bytes(&self) -> Option<&[u8]> {
        T::bytes(self)
    }
}

struct Storage {
    /// Usually a slice of a mapped file, and so possibly misaligned.
    raw: Option<Bytes>,
    /// Set from the start if there is no `raw`; otherwise only once `raw` could not be viewed.
    typed: OnceLock<Box<dyn Elements>>,
}

/// An n-dimensional array in row-major order. Cloning one does not copy its elements.
#[derive(Clone)]
pub struct Tensor {
    dtype: DType,
    shape: Vec<usize>,
    storage: Arc<Storage>,
}

impl Tensor {
    /// A tensor of the given elements, in row-major order.
    pub fn new<T: Element>(shape: &[usize], elements: Vec<T>) -> Result<Tensor, TensorError> {
        if element_count(shape) != Some(elements.len()) {
            return Err(TensorError::ElementCount { shape: shape.to_vec(), found: elements.len() });
        }
        Ok(Self::owning(shape, elements))
    }

    /// A tensor of rank 0.
    pub fn scalar<T: Element>(element: T) -> Tensor {
        Self::owning(&[], vec![element])
    }

    /// A tensor of rank 1.
    pub fn vector<T: Element>(elements: Vec<T>) -> Tensor {
        Self::owning(&[elements.len()], elements)
    }

    fn owning<T: Element>(shape: &[usize], elements: Vec<T>) -> Tensor {
        let typed = OnceLock::from(Box::new(elements) as Box<dyn Elements>);
        Tensor {
            dtype: T::DTYPE,
            shape: shape.to_vec(),
            storage: Arc::new(Storage { raw: None, typed }),
        }
    }

    /// A tensor over packed little-endian bytes, which are neither copied nor read yet.
    pub fn from_bytes(
        dtype: DType,
        shape: &[usize],
        bytes: impl Into<Bytes>,
    ) -> Result<Tensor, TensorError> {
        let (shape, bytes) = (shape.to_vec(), bytes.into());
        if dtype == DType::String {
            return Err(TensorError::UnsupportedType(dtype));
        }
        let Some(expected) = element_count(&shape).and_then(|count| dtype.byte_len(count)) else {
            return Err(TensorError::TooLarge(shape));
        };
        if expected != bytes.len() {
            return Err(TensorError::ByteCount { dtype, shape, expected, found: bytes.len() });
        }
        Ok(Tensor {
            dtype,
            shape,
            storage: Arc::new(Storage { raw: Some(bytes), typed: OnceLock::new() }),
        })
    }

    /// The element type.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The number of axes.
    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// Whether an axis has size 0.
    pub fn is_empty(&self) -> bool {
        self.shape.contains(&0)
    }

    /// The packed little-endian elements. Strings have none.
    pub fn bytes(&self) -> Option<&[u8]> {
        self.storage.raw.as_deref().or_else(|| self.storage.typed.get()?.bytes())
    }

    /// The elements. Misaligned bytes are copied on first use, and the copy is kept.
    pub fn as_slice<T: Element>(&self) -> Result<&[T], TensorError> {
        let wrong_type = || TensorError::WrongType { expected: T::DTYPE, found: self.dtype };
        if self.dtype != T::DTYPE {
            return Err(wrong_type());
        }
        let raw = self.storage.raw.as_deref();
        if let Some(view) = raw.and_then(T::view) {
            return Ok(view);
        }
        let typed: &dyn Any =
            &**self.storage.typed.get_or_init(|| Box::new(T::decode(raw.unwrap_or_default())));
        typed.downcast_ref::<Vec<T>>().map(Vec::as_slice).ok_or_else(wrong_type)
    }

    /// The elements, for one use: a copy made for alignment is not kept.
    #[doc(hidden)]
    pub fn read_once<T: Element>(&self) -> Result<Cow<'_, [T]>, TensorError> {
        match &self.storage.raw {
            Some(raw) if self.dtype == T::DTYPE && self.storage.typed.get().is_none() => {
                Ok(T::view(raw).map_or_else(|| Cow::Owned(T::decode(raw)), Cow::Borrowed))
            }
            _ => self.as_slice().map(Cow::Borrowed),
        }
    }

    /// The same tensor, with which a copy made for alignment goes again.
    #[doc(hidden)]
    pub fn for_one_use(&self) -> Tensor {
        let raw = self.storage.raw.clone().filter(|_| self.storage.typed.get().is_none());
        let own = raw.map(|raw| Arc::new(Storage { raw: Some(raw), typed: OnceLock::new() }));
        Tensor { storage: own.unwrap_or_else(|| Arc::clone(&self.storage)), ..self.clone() }
    }

    /// A copy, if the elements lie in memory that is not the tensor's own.
    #[doc(hidden)]
    pub fn copy_if_borrowed(&self) -> Option<Tensor> {
        Tensor::from_bytes(self.dtype, &self.shape, self.storage.raw.as_ref()?.to_vec()).ok()
    }

    /// The same elements in another shape.
    pub fn reshape(&self, shape: &[usize]) -> Result<Tensor, TensorError> {
        if element_count(shape) != Some(self.len()) {
            return Err(TensorError::ElementCount { shape: shape.to_vec(), found: self.len() });
        }
        Ok(Tensor { dtype: self.dtype, shape: shape.to_vec(), storage: Arc::clone(&self.storage) })
    }

    /// Like [`Tensor::bytes`], for a holder that outlives this tensor. Nothing is copied.
    #[doc(hidden)]
    pub fn shared_bytes(&self) -> Bytes {
        struct Owner(Tensor);
        impl AsRef<[u8]> for Owner {
            fn as_ref(&self) -> &[u8] {
                self.0.bytes().unwrap_or_default()
            }
        }
        self.storage.raw.clone().unwrap_or_else(|| Bytes::from_owner(Owner(self.clone())))
    }

    /// The same bytes as elements of another type.
    #[doc(hidden)]
    pub fn reinterpret(&self, to: DType, shape: &[usize]) -> Result<Tensor, TensorError> {
        Tensor::from_bytes(to, shape, self.shared_bytes())
    }

    /// The elements converted to another real type, as by ONNX's Cast.
    pub fn cast(&self, to: DType) -> Result<Tensor, TensorError> {
        self.cast_rounding(to, Rounding::default())
    }

    #[doc(hidden)]
    pub fn cast_rounding(&self, to: DType, rounding: Rounding) -> Result<Tensor, TensorError> {
        if to == self.dtype {
            return Ok(self.clone());
        }
        if to.is_narrow() {
            return narrow::narrow(self, to, rounding);
        }
        dispatch!(numbers, to, T => Tensor::new(&self.shape, self.to_vec::<T>()?), else Err(TensorError::UnsupportedType(to)))
    }

    /// A copy of the elements, converted as by [`Tensor::cast`].
    pub fn to_vec<T: Number>(&self) -> Result<Vec<T>, TensorError> {
        fn convert<From: Number, To: Number>(elements: &[From]) -> Vec<To> {
            if From::DTYPE.is_float() {
                elements.iter().map(|x| To::from_f64(x.to_f64())).collect()
            } else {
                elements.iter().map(|x| To::from_i128(x.to_i128())).collect()
            }
        }
        if self.dtype.is_narrow() {
            return narrow::widen(self);
        }
        dispatch!(numbers, self.dtype, F => Ok(convert(&self.read_once::<F>()?)), else Err(TensorError::UnsupportedType(self.dtype)))
    }
}

/// Equality of type, shape and bits: a NaN equals itself, and 0 differs from -0.
impl PartialEq for Tensor {
    fn eq(&self, other: &Tensor) -> bool {
        let same_elements = || match self.dtype.bits() {
            None => self.as_slice::<Text>() == other.as_slice::<Text>(),
            // The last byte may hold bits of no element.
            Some(..8) => self.bytes() == other.bytes() || self.to_codes() == other.to_codes(),
            Some(_) => self.bytes() == other.bytes(),
        };
        self.dtype == other.dtype
            && self.shape == other.shape
            && (Arc::ptr_eq(&self.storage, &other.storage) || same_elements())
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const MOST_SHOWN: usize = 64;
        write!(f, "{}{:?}", self.dtype, self.shape)?;
        if self.len() > MOST_SHOWN {
            return Ok(());
        }
        dispatch!(any, self.dtype, T => write!(f, " {:?}", self.as_slice::<T>().unwrap_or_default()), else write!(f, " {:?}", self.bytes()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_are_read_at_every_alignment() {
        for offset in 0..4 {
            let file = [vec![0; offset], 1.5f32.to_le_bytes().to_vec()].concat();
            let tensor =
                Tensor::from_bytes(DType::F32, &[1], Bytes::from(file).slice(offset..)).unwrap();
            assert_eq!(*tensor.read_once::<f32>().unwrap(), [1.5]);
            assert_eq!(tensor.as_slice::<f32>().unwrap(), [1.5]);
        }
    }

    #[test]
    fn any_non_zero_byte_is_true() {
        let tensor = Tensor::from_bytes(DType::Bool, &[3], vec![0, 1, 255]).unwrap();
        assert_eq!(tensor.as_slice::<bool>().unwrap(), [false, true, true]);
    }

    #[test]
    fn casts_wrap_truncate_and_keep_large_integers() {
        assert_eq!(Tensor::scalar(200i32).to_vec::<i8>().unwrap(), [-56]);
        assert_eq!(Tensor::scalar(-1.5f32).to_vec::<i32>().unwrap(), [-1]);
        assert_eq!(Tensor::scalar(f32::NAN).to_vec::<bool>().unwrap(), [true]);
        assert_eq!(Tensor::scalar(u64::MAX >> 1).to_vec::<i64>().unwrap(), [i64::MAX]);
    }

    #[test]
    fn sizes_that_do_not_fit_are_errors() {
        assert!(Tensor::new(&[2, 2], vec![1u8; 3]).is_err());
        assert!(Tensor::new(&[0, usize::MAX, 2], Vec::<u8>::new()).is_err());
        assert!(Tensor::from_bytes(DType::I4, &[3], vec![0; 2]).is_ok());
        assert!(Tensor::from_bytes(DType::I4, &[3], vec![0; 3]).is_err());
    }
}
