//! What an ATen operator takes and gives.

use onnxsmith_tensor::{DType, Tensor};

use crate::sheet::{Sheet, Term};

#[derive(Clone)]
pub(crate) enum Value<'g> {
    None,
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(String),
    DType(DType),
    Tensor(Term<'g>),
    /// ONNX's operators take no complex numbers, so the two parts are kept apart.
    Complex(Term<'g>, Term<'g>),
    /// A Python number that is known only at run time. It has rank 0.
    Number(Term<'g>),
    List(Vec<Value<'g>>),
    /// A device, a layout or the like, or a result that the import does not compute.
    Other,
}

impl<'g> Value<'g> {
    /// A tensor or a number, in its own type.
    pub(crate) fn term(&self, sheet: &'g Sheet) -> Option<Term<'g>> {
        Some(match *self {
            Value::Tensor(term) | Value::Number(term) => term,
            Value::Bool(flag) => sheet.constant(Tensor::scalar(flag)),
            Value::Int(number) => sheet.int(number),
            Value::Float(number) => sheet.constant(Tensor::scalar(number)),
            _ => return None,
        })
    }

    pub(crate) fn as_int(&self) -> Option<i64> {
        match *self {
            Value::Int(number) => Some(number),
            Value::Bool(flag) => Some(flag.into()),
            Value::Tensor(term) | Value::Number(term) => term.known(),
            _ => None,
        }
    }

    pub(crate) fn as_float(&self) -> Option<f64> {
        match *self {
            Value::Float(number) => Some(number),
            Value::Tensor(term) | Value::Number(term) => term.fact().scalar(),
            _ => self.as_int().map(|number| number as f64),
        }
    }

    /// The items of a list. Anything else is a list of one, and None is empty.
    pub(crate) fn items(&self) -> &[Value<'g>] {
        match self {
            Value::List(items) => items,
            Value::None => &[],
            single => std::slice::from_ref(single),
        }
    }

    pub(crate) fn is_complex(&self) -> bool {
        self.items().iter().any(|item| matches!(item, Value::Complex(..)))
    }

    /// Changes each tensor and each part of one.
    pub(crate) fn map(&self, change: &impl Fn(Term<'g>) -> Term<'g>) -> Value<'g> {
        match self {
            Value::Tensor(term) => Value::Tensor(change(*term)),
            Value::Complex(real, imaginary) => Value::Complex(change(*real), change(*imaginary)),
            Value::List(items) => Value::List(items.iter().map(|item| item.map(change)).collect()),
            other => other.clone(),
        }
    }

    /// Whether both are the same literal.
    pub(crate) fn is_like(&self, other: &Value) -> bool {
        match (self, other) {
            (Value::None, Value::None) => true,
            (Value::Text(a), Value::Text(b)) => a == b,
            (Value::DType(a), Value::DType(b)) => a == b,
            (Value::List(a), Value::List(b)) => {
                a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a.is_like(b))
            }
            _ => self.as_float().is_some() && self.as_float() == other.as_float(),
        }
    }
}

impl<'g> From<Term<'g>> for Value<'g> {
    fn from(term: Term<'g>) -> Value<'g> {
        Value::Tensor(term)
    }
}

impl<'g, T: Into<Value<'g>>> From<Vec<T>> for Value<'g> {
    fn from(items: Vec<T>) -> Value<'g> {
        Value::List(items.into_iter().map(Into::into).collect())
    }
}

impl<'g> From<(Term<'g>, Term<'g>)> for Value<'g> {
    fn from((first, second): (Term<'g>, Term<'g>)) -> Value<'g> {
        vec![first, second].into()
    }
}
