//! Long expansions, written as formulas: `(x - mean) / (variance + 1e-5).sqrt()`.
//!
//! A step that fails leaves a term without a value, and the formula as a whole then fails with the
//! first fault. Steps on constants are computed at once, so one formula gives tables where the
//! sizes are fixed, and Shape arithmetic where they are not.

mod arithmetic;
mod layout;

use std::cell::RefCell;

use onnxsmith_graph::ValueId;
use onnxsmith_tensor::{DType, Tensor};

use crate::{AnyOperator, Builder, Dim, Fact, Fault, Operands, Operator, Result};

/// A larger table is left to be computed by the model.
const MOST_FOLDED: usize = 1 << 23;

/// An [`Expansion`](crate::operator::Expansion) from a method that takes and gives [`Term`]s.
macro_rules! formula {
    ($name:literal, $method:ident) => {
        $crate::operator::Expansion {
            name: $name,
            build: |operator: &Self, b, inputs| b.formula(inputs, |terms| operator.$method(terms)),
        }
    };
}
pub(crate) use formula;

/// A value in a formula.
#[derive(Clone, Copy)]
pub(crate) struct Term<'f> {
    sheet: &'f dyn Sheet,
    value: Option<ValueId>,
}

/// The operands of a formula.
pub(crate) type Terms<'f> = Operands<Term<'f>>;

/// Hides the builder's lifetimes from [`Term`].
trait Sheet {
    fn step(&self, work: &dyn Fn(&mut Builder) -> Result<ValueId>) -> Option<ValueId>;
    fn fact(&self, value: ValueId) -> Fact;
    fn shapes(&self) -> &RefCell<Vec<(ValueId, Option<ValueId>)>>;
}

struct Work<'b, 'a> {
    builder: RefCell<&'b mut Builder<'a>>,
    fault: RefCell<Option<Fault>>,
    /// The Shape node of each value that has one.
    shapes: RefCell<Vec<(ValueId, Option<ValueId>)>>,
}

impl Sheet for Work<'_, '_> {
    fn step(&self, work: &dyn Fn(&mut Builder) -> Result<ValueId>) -> Option<ValueId> {
        if self.fault.borrow().is_some() {
            return None;
        }
        work(&mut self.builder.borrow_mut()).map_err(|fault| self.fault.replace(Some(fault))).ok()
    }

    fn fact(&self, value: ValueId) -> Fact {
        self.builder.borrow().fact(value).clone()
    }

    fn shapes(&self) -> &RefCell<Vec<(ValueId, Option<ValueId>)>> {
        &self.shapes
    }
}

impl Builder<'_> {
    pub(crate) fn formula(
        &mut self,
        inputs: &Operands<ValueId>,
        write: impl for<'f> FnOnce(&Terms<'f>) -> Result<Vec<Term<'f>>>,
    ) -> Result<Vec<ValueId>> {
        let work =
            Work { builder: self.into(), fault: RefCell::default(), shapes: RefCell::default() };
        let outputs = write(&inputs.map(|&value| Term { sheet: &work, value: Some(value) }));
        match work.fault.take() {
            Some(fault) => Err(fault),
            None => Ok(outputs?.iter().filter_map(|term| term.value).collect()),
        }
    }

    /// Like `add`, but a constant result may be larger than its operands.
    fn add_or_tabulate(
        &mut self,
        operator: &dyn AnyOperator,
        inputs: &Operands<ValueId>,
    ) -> Result<ValueId> {
        let facts = self.facts(inputs);
        let is_small = |fact: &Fact| fact.fixed_len().is_some_and(|len| len <= MOST_FOLDED);
        if self.writes()
            && facts.iter().all(|fact| fact.tensor().is_some())
            && operator.output_facts(&facts).is_ok_and(|outputs| is_small(&outputs[0]))
        {
            let tensors = facts.map(|fact| fact.tensor().expect("checked above").clone());
            return Ok(self.constant(operator.fold(&tensors)?.remove(0)));
        }
        Ok(self.add_any(operator, inputs)?[0])
    }
}

impl<'f> Term<'f> {
    /// A step of the builder that starts from this term's value.
    fn step(self, work: &dyn Fn(&mut Builder, ValueId) -> Result<ValueId>) -> Term<'f> {
        let value = self.value.and_then(|value| self.sheet.step(&|b| work(b, value)));
        Term { value, ..self }
    }

    /// The first output of an operator whose first operand is this term.
    pub(crate) fn apply(self, operator: impl Operator, others: &[Term<'f>]) -> Term<'f> {
        let operands = std::iter::once(self).chain(others.iter().copied());
        self.call(&operator, &operands.collect())
    }

    /// The first output of an operator on any terms of the same formula.
    pub(crate) fn call(self, operator: &dyn AnyOperator, operands: &Terms<'f>) -> Term<'f> {
        self.step(&|b, _| {
            b.add_or_tabulate(operator, &operands.map(|term| term.value.expect("no step failed")))
        })
    }

    pub(crate) fn fact(self) -> Fact {
        self.value.map(|value| self.sheet.fact(value)).unwrap_or_default()
    }

    pub(crate) fn dtype(self) -> Result<DType> {
        self.fact().known_dtype()
    }

    pub(crate) fn dims(self) -> Result<Vec<Dim>> {
        Ok(self.fact().dims()?.to_vec())
    }

    pub(crate) fn rank(self) -> Result<usize> {
        self.fact().rank()
    }

    /// A constant of the same formula.
    pub(crate) fn constant(self, tensor: Tensor) -> Term<'f> {
        self.step(&|b, _| Ok(b.constant(tensor.clone())))
    }

    pub(crate) fn ints(self, values: &[i64]) -> Term<'f> {
        self.constant(Tensor::vector(values.to_vec()))
    }

    /// A constant of rank 0 with this term's element type.
    pub(crate) fn number(self, number: impl Into<f64>) -> Term<'f> {
        let number = number.into();
        self.step(&|b, value| b.scalar(number, value))
    }

    pub(crate) fn cast(self, to: DType) -> Term<'f> {
        self.step(&|b, value| b.cast(value, to))
    }

    /// This term in the element type of another.
    pub(crate) fn cast_like(self, other: Term<'f>) -> Term<'f> {
        let like = other.fact();
        self.step(&|b, value| b.cast(value, like.known_dtype()?))
    }

    /// In single precision, unless it is in double.
    pub(crate) fn widened(self) -> Term<'f> {
        if self.fact().dtype == Some(DType::F64) {
            return self;
        }
        self.step(&|b, value| b.fact(value).known_dtype().and_then(|_| b.cast(value, DType::F32)))
    }
}
