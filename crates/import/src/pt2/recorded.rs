//! Holds each result to the type and the shape that PyTorch recorded for it.

use onnxsmith_ops::{Dim, Fact};

use super::schema::{Size, TensorMeta};
use crate::aten::{Value, types};
use crate::sheet::{Sheet, Term};

impl TensorMeta {
    fn is_complex(&self) -> bool {
        self.dtype().is_some_and(types::is_complex)
    }

    /// That of each part, if it is complex.
    pub(super) fn fact(&self, mut symbolic: impl FnMut(usize, &Size) -> Dim) -> Fact {
        let dim = |(axis, size): (usize, &Size)| {
            size.fixed().filter(|&it| it >= 0).map_or_else(|| symbolic(axis, size), Dim::from)
        };
        Fact::new(
            self.dtype().map(types::real_part),
            self.sizes.iter().enumerate().map(dim).collect::<Vec<_>>(),
        )
    }

    fn value<'g>(&self, part: Term<'g>) -> Value<'g> {
        if self.is_complex() { Value::Complex(part, part) } else { part.into() }
    }

    /// Stands for a result that could not be computed.
    pub(super) fn placeholder<'g>(&self, sheet: &'g Sheet) -> Value<'g> {
        self.value(sheet.placeholder(self.fact(|_, _| Dim::unknown())))
    }

    /// The tensor, if it never has an element.
    pub(super) fn empty<'g>(&self, sheet: &'g Sheet) -> Option<Value<'g>> {
        let fact = self.fact(|_, _| Dim::unknown());
        let shape = fact.fixed_shape().filter(|shape| shape.contains(&0))?;
        let tensor = onnxsmith_tensor::Tensor::from_bytes(fact.dtype?, &shape, Vec::new()).ok()?;
        Some(self.value(sheet.constant(tensor)))
    }

    pub(super) fn conform<'g>(&self, sheet: &'g Sheet, value: &Value<'g>) -> Value<'g> {
        match (value, self.dtype()) {
            (Value::Other | Value::None, _) => Value::Other,
            (_, None) => sheet.refuse("its result is sparse, or has a type that ONNX lacks").into(),
            _ if value.is_complex() != self.is_complex() => {
                sheet.refuse("it is not supported on complex numbers").into()
            }
            (Value::Tensor(_) | Value::Complex(..), _) => {
                value.map(&|part| self.conform_part(part))
            }
            _ => sheet.refuse("its result is no tensor").into(),
        }
    }

    fn conform_part<'g>(&self, term: Term<'g>) -> Term<'g> {
        let (own, recorded) = (term.fact(), self.fact(|_, _| Dim::unknown()));
        // Which float it is depends on PyTorch's settings.
        let floats = own.dtype.zip(recorded.dtype).filter(|(a, b)| a.is_float() && b.is_float());
        let term = floats.map_or(term, |(_, recorded)| term.cast(recorded));
        if term.fact().contradicts(&recorded) {
            return term.refuse(format!("it would give {own}, and PyTorch recorded {recorded}"));
        }
        let sizes = recorded.shape.clone().unwrap_or_default();
        match (own.fixed_shape(), recorded.fixed_shape(), own.shape) {
            (Some(_), ..) => term,
            // Later stages infer for themselves, so they must see it in the graph.
            (None, Some(shape), _) => term
                .node("Reshape")
                .input(term.ints(&shape.iter().map(|&it| it as i64).collect::<Vec<_>>()))
                .one(),
            (None, None, own) => {
                let better = |(axis, size): (usize, Dim)| {
                    own.as_ref()
                        .filter(|_| size.number().is_none())
                        .map_or(size, |own| own[axis].clone())
                };
                term.assume_shape(sizes.into_iter().enumerate().map(better).collect());
                term
            }
        }
    }
}
