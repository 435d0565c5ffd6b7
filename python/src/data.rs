//! Data in the plain form that `_values.py` describes, and by the names of a model's inputs.

use onnxsmith::{DType, Datum, Tensor, TensorError};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyList, PyTuple};

use crate::arrays;
use crate::model::Model;
use crate::work::raise;

const VALUES: &str = "onnxsmith._values";

fn invalid(error: TensorError) -> PyErr {
    PyValueError::new_err(error.to_string())
}

pub(crate) fn tensor_of(plain: &Bound<PyAny>) -> PyResult<Tensor> {
    if let Some(tensor) = arrays::borrow(plain) {
        return Ok(tensor);
    }
    let (name, shape, elements): (String, Vec<usize>, Bound<PyAny>) = plain.extract()?;
    let dtype = DType::from_name(&name).ok_or_else(|| PyValueError::new_err(name))?;
    let made = match dtype {
        DType::String => Tensor::new(&shape, elements.extract::<Vec<Vec<u8>>>()?),
        DType::BF16 => tensor_of(&elements)?.reinterpret(dtype, &shape),
        _ => Tensor::from_codes(dtype, &tensor_of(&elements)?).and_then(|it| it.reshape(&shape)),
    };
    made.map_err(invalid)
}

pub(crate) fn from_plain(plain: &Bound<PyAny>) -> PyResult<Datum> {
    if plain.is_none() {
        return Ok(Datum::Absent);
    }
    if let Ok(items) = plain.cast::<PyList>() {
        return items.iter().map(|item| from_plain(&item)).collect();
    }
    match plain.cast::<PyTuple>().map(|it| it.iter().collect::<Vec<_>>()).as_deref() {
        Ok([keys, values]) => Ok(Datum::Map { keys: tensor_of(keys)?, values: tensor_of(values)? }),
        _ => tensor_of(plain).map(Datum::from),
    }
}

fn plain_tensor<'py>(py: Python<'py>, tensor: &Tensor) -> PyResult<Bound<'py, PyAny>> {
    if let Some(array) = arrays::copy(py, tensor)? {
        return Ok(array);
    }
    let (dtype, shape) = (tensor.dtype(), tensor.shape());
    let elements = match dtype {
        DType::String => {
            let texts = tensor.as_slice::<Vec<u8>>().map_err(invalid)?;
            PyList::new(py, texts.iter().map(|text| PyBytes::new(py, text)))?.into_any()
        }
        DType::BF16 => plain_tensor(py, &tensor.reinterpret(DType::I16, shape).map_err(invalid)?)?,
        _ => plain_tensor(py, &tensor.to_codes().map_err(invalid)?)?,
    };
    (dtype.name(), shape, elements).into_bound_py_any(py)
}

pub(crate) fn to_plain<'py>(py: Python<'py>, datum: &Datum) -> PyResult<Bound<'py, PyAny>> {
    match datum {
        Datum::Tensor(tensor) => plain_tensor(py, tensor),
        Datum::Sequence(items) => all_to_plain(py, items.iter())?.into_bound_py_any(py),
        Datum::Map { keys, values } => {
            (plain_tensor(py, keys)?, plain_tensor(py, values)?).into_bound_py_any(py)
        }
        _ => Ok(py.None().into_bound(py)),
    }
}

pub(crate) fn all_to_plain<'py, 'a>(
    py: Python<'py>,
    data: impl IntoIterator<Item = &'a Datum>,
) -> PyResult<Vec<Bound<'py, PyAny>>> {
    data.into_iter().map(|datum| to_plain(py, datum)).collect()
}

/// A result as ONNX Runtime gives it.
pub(crate) fn to_value<'py>(py: Python<'py>, datum: &Datum) -> PyResult<Bound<'py, PyAny>> {
    match datum.as_tensor().map(|tensor| arrays::copy(py, tensor)).transpose()?.flatten() {
        Some(array) => Ok(array),
        None => py.import(VALUES)?.call_method1("decode", (to_plain(py, datum)?,)),
    }
}

/// A caller's values by name. What is no array is converted to the type that the model declares.
pub(crate) fn feed(model: &Model, given: &Bound<PyAny>) -> PyResult<Vec<(String, Datum)>> {
    let py = given.py();
    // A copy, as the conversions run Python code, during which a dictionary might change.
    let given = match given.cast::<PyDict>() {
        Ok(given) => given.iter().collect::<Vec<_>>(),
        Err(_) => py.import(VALUES)?.call_method1("named", (given,))?.extract()?,
    };
    let entry = |(name, value): (Bound<PyAny>, Bound<PyAny>)| {
        let Ok(name) = name.extract::<String>() else {
            return Err(raise(
                py,
                "usage",
                &format!("an input's name is a string, not {name:?}"),
                None,
            ));
        };
        let datum = match arrays::borrow(&value) {
            Some(tensor) => tensor.into(),
            // The run says which inputs there are.
            None => match model.type_of_input(&name) {
                None => Datum::Absent,
                Some(it) => {
                    from_plain(&py.import(VALUES)?.call_method1("encode", (&name, value, it))?)?
                }
            },
        };
        Ok((name, datum))
    };
    given.into_iter().map(entry).collect()
}
