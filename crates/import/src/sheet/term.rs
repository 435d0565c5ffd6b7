//! A value on a sheet, and what is known of it.

use onnxsmith_graph::ValueId;
use onnxsmith_ops::{Dim, Fact};
use onnxsmith_tensor::DType;

use super::Sheet;
use super::node::Pending;

/// Axes and ranks are signed, and a negative axis counts from the end.
#[derive(Clone, Copy)]
pub(crate) struct Term<'g> {
    pub(crate) sheet: &'g Sheet,
    pub(super) value: Option<ValueId>,
}

impl<'g> Term<'g> {
    /// The value in the graph, where a constant is stored from now on.
    pub(super) fn stored(self) -> Option<ValueId> {
        self.value.inspect(|&value| self.sheet.state.borrow_mut().store_if_constant(value))
    }

    pub(crate) fn fact(self) -> Fact {
        self.value.map(|value| self.sheet.state.borrow().facts[value].clone()).unwrap_or_default()
    }

    /// Adds what the framework knows of the shape to what inference found.
    pub(crate) fn assume_shape(self, shape: Vec<Dim>) {
        if let Some(value) = self.value {
            let mut fact = self.fact();
            fact.shape = Some(shape);
            self.sheet.state.borrow_mut().facts.set(value, fact);
        }
    }

    pub(crate) fn refuse(self, cause: impl Into<String>) -> Term<'g> {
        self.sheet.refuse(cause)
    }

    pub(crate) fn dtype(self) -> DType {
        self.fact().dtype.unwrap_or_else(|| {
            self.refuse("the element type of an operand is not known");
            DType::F32
        })
    }

    pub(crate) fn is_float(self) -> bool {
        self.dtype().is_float()
    }

    pub(crate) fn dims(self) -> Vec<Dim> {
        self.fact().shape.unwrap_or_else(|| {
            self.refuse("the rank of an operand is not known");
            Vec::new()
        })
    }

    pub(crate) fn rank(self) -> i64 {
        self.dims().len() as i64
    }

    /// An axis, counted from the front.
    pub(crate) fn axis(self, axis: i64) -> i64 {
        self.axis_among(axis, self.rank())
    }

    pub(crate) fn axis_among(self, axis: i64, rank: i64) -> i64 {
        if !(-rank..rank).contains(&axis) {
            self.refuse(format!("axis {axis} does not exist in a tensor of rank {rank}"));
            return 0;
        }
        axis.rem_euclid(rank)
    }

    pub(crate) fn axes(self, axes: &[i64]) -> Vec<i64> {
        axes.iter().map(|&axis| self.axis(axis)).collect()
    }

    pub(crate) fn all_axes(self) -> Vec<i64> {
        (0..self.rank()).collect()
    }

    pub(crate) fn other_axes(self, axes: &[i64]) -> Vec<i64> {
        let axes = self.axes(axes);
        (0..self.rank()).filter(|axis| !axes.contains(axis)).collect()
    }

    pub(crate) fn dim(self, axis: i64) -> Dim {
        self.dims().get(self.axis(axis) as usize).cloned().unwrap_or(Dim::ONE)
    }

    /// The size of an axis, for a formula that works only if that is a number.
    pub(crate) fn fixed(self, axis: i64) -> i64 {
        self.dim(axis).number().unwrap_or_else(|| {
            self.refuse(format!("it needs a fixed size on axis {}", self.axis(axis)));
            1
        })
    }

    /// Whether it has no elements at any input size.
    pub(crate) fn is_empty(self) -> bool {
        self.dims().contains(&Dim::ZERO)
    }

    /// The number, if this is an integer constant with one element.
    pub(crate) fn known(self) -> Option<i64> {
        let fact = self.fact();
        let tensor = fact.tensor().filter(|it| it.len() == 1 && !it.dtype().is_float())?;
        tensor.to_vec().ok()?.pop()
    }

    /// The one element of an integer tensor, as an expression in the sizes of the inputs.
    pub(crate) fn expression(self) -> Option<Dim> {
        self.fact().sizes().ok().filter(|sizes| sizes.len() == 1)?.pop()
    }

    pub(crate) fn is_non_negative(self) -> bool {
        let fact = self.fact();
        fact.range().is_some_and(|range| range.min >= 0.0)
            || fact.sizes().is_ok_and(|sizes| sizes.iter().all(Dim::is_non_negative))
    }

    /// Starts a node whose first input is this term.
    pub(crate) fn node(self, op_type: &str) -> Pending<'g> {
        self.sheet.node(op_type).input(self)
    }

    pub(crate) fn map(self, op_type: &str) -> Term<'g> {
        self.node(op_type).one()
    }

    pub(crate) fn ints(self, values: &[i64]) -> Term<'g> {
        self.sheet.ints(values)
    }

    /// A constant of rank 0 with this term's element type.
    pub(crate) fn number(self, number: f64) -> Term<'g> {
        self.sheet.number(number, self.dtype())
    }

    pub(crate) fn cast(self, to: DType) -> Term<'g> {
        if self.dtype() == to { self } else { self.node("Cast").set("to", to).one() }
    }

    pub(crate) fn cast_like(self, other: Term) -> Term<'g> {
        self.cast(other.dtype())
    }

    pub(crate) fn long(self) -> Term<'g> {
        self.cast(DType::I64)
    }

    pub(crate) fn truth(self) -> Term<'g> {
        self.cast(DType::Bool)
    }

    /// In single precision, unless it is in double.
    pub(crate) fn widened(self) -> Term<'g> {
        if self.dtype() == DType::F64 { self } else { self.cast(DType::F32) }
    }
}
