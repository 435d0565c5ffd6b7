//! Tensors and other data, as text and as JSON.

use onnxsmith::{Datum, Tensor};
use serde_json::{Value, json};

use crate::render;

/// The range of the numbers that a datum holds, and how many NaNs it has.
#[derive(Clone, Copy, Default)]
pub(crate) struct Spread {
    range: Option<(f64, f64)>,
    pub(crate) nans: usize,
}

impl Spread {
    pub(crate) fn of(datum: &Datum) -> Spread {
        let mut spread = Spread::default();
        for value in datum
            .tensors()
            .into_iter()
            .flat_map(|tensor| tensor.to_vec::<f64>().unwrap_or_default())
        {
            match spread.range {
                _ if value.is_nan() => spread.nans += 1,
                Some((min, max)) => spread.range = Some((min.min(value), max.max(value))),
                None => spread.range = Some((value, value)),
            }
        }
        spread
    }

    /// Follows a type.
    pub(crate) fn text(&self) -> String {
        // Single precision is enough to read, unless it is an integer.
        let number = |x: f64| {
            if x.fract() == 0.0 && x.abs() < 1e15 {
                format!("{x}")
            } else {
                format!("{:?}", x as f32)
            }
        };
        let range =
            self.range.map(|(min, max)| format!(" from {} to {}", number(min), number(max)));
        let nans = (self.nans > 0).then(|| format!(", with {}", render::count(self.nans, "NaN")));
        range.unwrap_or_default() + &nans.unwrap_or_default()
    }

    /// JSON has no infinity, so that is `null` too.
    pub(crate) fn add_to(&self, object: &mut Value) {
        object["min"] = json!(self.range.map(|(min, _)| min));
        object["max"] = json!(self.range.map(|(_, max)| max));
        object["nans"] = json!(self.nans);
    }
}

pub(crate) fn type_text(datum: &Datum) -> String {
    match datum {
        Datum::Tensor(tensor) => format!("{}{:?}", tensor.dtype(), tensor.shape()),
        Datum::Sequence(items) => format!("a sequence of {}", render::count(items.len(), "item")),
        Datum::Map { keys, .. } => format!("a map of {}", render::count(keys.len(), "key")),
        other => other.kind().to_owned(),
    }
}

/// A small datum in full, or else its type and range.
pub(crate) fn text(datum: &Datum) -> String {
    const MOST_SHOWN: usize = 16;
    let is_small =
        datum.tensors().into_iter().map(Tensor::len).map(|len| len.max(1)).sum::<usize>()
            <= MOST_SHOWN;
    match datum {
        Datum::Tensor(tensor) if is_small => format!("{tensor:?}"),
        Datum::Sequence(items) if is_small => {
            format!("[{}]", items.iter().map(text).collect::<Vec<_>>().join(", "))
        }
        Datum::Map { keys, values } if is_small => format!("{keys:?} to {values:?}"),
        _ => type_text(datum) + &Spread::of(datum).text(),
    }
}

/// The name, kind, element type and shape.
pub(crate) fn outline(name: &str, datum: &Datum) -> Value {
    let kind = match datum {
        Datum::Tensor(_) => "tensor",
        Datum::Sequence(_) => "sequence",
        Datum::Map { .. } => "map",
        _ => "absent",
    };
    let tensor = datum.as_tensor();
    json!({
        "name": name,
        "kind": kind,
        "dtype": tensor.map(|tensor| tensor.dtype().name()),
        "shape": tensor.map(Tensor::shape),
    })
}
