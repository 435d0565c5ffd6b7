//! Anything that a model takes or gives: a tensor, or a container of tensors.

use std::sync::Arc;

use crate::Tensor;

/// A tensor, a sequence, a map or an optional. An optional that has an element is that element.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Datum {
    /// A tensor.
    Tensor(Tensor),
    /// Tensors or maps, in order.
    Sequence(Arc<[Datum]>),
    /// A map, as two tensors of rank 1 and of one length.
    Map {
        /// Integers or strings.
        keys: Tensor,
        /// One number or string for each key.
        values: Tensor,
    },
    /// An optional without an element.
    Absent,
}

impl Datum {
    /// The tensor, if this is one.
    pub fn as_tensor(&self) -> Option<&Tensor> {
        match self {
            Datum::Tensor(tensor) => Some(tensor),
            _ => None,
        }
    }

    /// Every tensor that it holds, in order.
    pub fn tensors(&self) -> Vec<&Tensor> {
        match self {
            Datum::Tensor(tensor) => vec![tensor],
            Datum::Sequence(items) => items.iter().flat_map(Datum::tensors).collect(),
            Datum::Map { keys, values } => vec![keys, values],
            Datum::Absent => Vec::new(),
        }
    }

    /// What it is, for a message: "a tensor", "a sequence" and so on.
    #[doc(hidden)]
    pub fn kind(&self) -> &'static str {
        match self {
            Datum::Tensor(_) => "a tensor",
            Datum::Sequence(_) => "a sequence",
            Datum::Map { .. } => "a map",
            Datum::Absent => "an empty optional",
        }
    }
}

impl From<Tensor> for Datum {
    fn from(tensor: Tensor) -> Datum {
        Datum::Tensor(tensor)
    }
}

/// A sequence of the items.
impl<T: Into<Datum>> FromIterator<T> for Datum {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Datum {
        Datum::Sequence(items.into_iter().map(Into::into).collect())
    }
}
