//! NumPy's arrays as tensors, and back.

#![allow(unsafe_code)]

use std::ffi::c_int;
use std::slice;

use bytes::Bytes;
use numpy::npyffi::{PY_ARRAY_API, npy_intp};
use numpy::{PyArrayDescr, PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use onnxsmith::{DType, Tensor};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;

/// The types that NumPy has of its own, with their kinds.
const SHARED: [(DType, u8); 14] = [
    (DType::F32, b'f'),
    (DType::I64, b'i'),
    (DType::F16, b'f'),
    (DType::F64, b'f'),
    (DType::I8, b'i'),
    (DType::I16, b'i'),
    (DType::I32, b'i'),
    (DType::U8, b'u'),
    (DType::U16, b'u'),
    (DType::U32, b'u'),
    (DType::U64, b'u'),
    (DType::Bool, b'b'),
    (DType::Complex64, b'c'),
    (DType::Complex128, b'c'),
];

/// The memory of an array, which is kept alive.
struct Lent {
    _array: Py<PyUntypedArray>,
    start: *const u8,
    len: usize,
}

// SAFETY: the pointer is only read through, and `Py` may be dropped on any thread.
unsafe impl Send for Lent {}

impl AsRef<[u8]> for Lent {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: the array is contiguous and not empty, and NumPy does not resize one that has
        // another reference. That no thread writes to it during the call is a documented condition.
        unsafe { slice::from_raw_parts(self.start, self.len) }
    }
}

/// The array's own memory as a tensor, unless that has another type, order or byte order.
pub(crate) fn borrow(value: &Bound<PyAny>) -> Option<Tensor> {
    const FIRST_EXTENSION_TYPE: c_int = 256;
    let array = value.cast::<PyUntypedArray>().ok().filter(|it| it.is_c_contiguous())?;
    let own = array.dtype();
    (own.num() < FIRST_EXTENSION_TYPE && own.is_native_byteorder() != Some(false)).then_some(())?;
    let form = (own.kind(), Some(own.itemsize()));
    let (dtype, _) = SHARED.into_iter().find(|(dtype, kind)| (*kind, dtype.byte_len(1)) == form)?;
    // SAFETY: the pointer is that of a live array.
    let start = unsafe { (*array.as_array_ptr()).fields.data }.cast_const().cast();
    let bytes = match array.len() * own.itemsize() {
        0 => Bytes::new(),
        len => Bytes::from_owner(Lent { _array: array.clone().unbind(), start, len }),
    };
    Tensor::from_bytes(dtype, array.shape(), bytes).ok()
}

/// A new array, if NumPy has the type. It is a copy, as a result may share a weight's memory.
pub(crate) fn copy<'py>(py: Python<'py>, tensor: &Tensor) -> PyResult<Option<Bound<'py, PyAny>>> {
    static TYPES: PyOnceLock<Vec<Py<PyArrayDescr>>> = PyOnceLock::new();
    let place = SHARED.iter().position(|(dtype, _)| *dtype == tensor.dtype());
    let Some((place, bytes)) = place.zip(tensor.bytes()) else { return Ok(None) };
    let describe = |&(dtype, kind): &(DType, u8)| {
        let name = format!("{}{}", char::from(kind), dtype.byte_len(1).unwrap_or(0));
        PyArrayDescr::new(py, name).map(Bound::unbind)
    };
    let types = TYPES.get_or_try_init(py, || SHARED.iter().map(describe).collect())?;
    let dtype = types[place].bind(py).clone().into_dtype_ptr();
    let rank = c_int::try_from(tensor.rank()).unwrap_or(c_int::MAX);
    // SAFETY: a tensor's sizes fit `isize`, and NumPy only reads them. It takes over the reference
    // to the type, and gives a contiguous array of as many bytes as the tensor has, or an error.
    unsafe {
        let sizes = tensor.shape().as_ptr().cast::<npy_intp>().cast_mut();
        let made = PY_ARRAY_API.PyArray_Empty(py, rank, sizes, dtype, 0);
        let array = Bound::from_owned_ptr_or_err(py, made)?.cast_into_unchecked::<PyUntypedArray>();
        bytes
            .as_ptr()
            .copy_to_nonoverlapping((*array.as_array_ptr()).fields.data.cast(), bytes.len());
        Ok(Some(array.into_any()))
    }
}
