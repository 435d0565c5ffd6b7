//! Arithmetic, comparisons and reductions of [`Term`]s.

use std::ops::{Add, BitAnd, BitOr, Div, Mul, Neg, Not, Sub};

use onnxsmith_tensor::DType;

use super::Term;

/// The second operand of a step: a term, or a number in the type of the first.
pub(crate) trait Operand<'g>: Copy {
    fn beside(self, first: Term<'g>) -> Term<'g>;
}

impl<'g> Operand<'g> for Term<'g> {
    fn beside(self, _: Term<'g>) -> Term<'g> {
        self
    }
}

impl<'g> Operand<'g> for f64 {
    fn beside(self, first: Term<'g>) -> Term<'g> {
        first.number(self)
    }
}

impl<'g> Operand<'g> for i64 {
    fn beside(self, first: Term<'g>) -> Term<'g> {
        first.sheet.int(self).cast_like(first)
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $op_type:literal $neutral:expr;)*) => {$(
        impl<'g, T: Operand<'g>> $trait<T> for Term<'g> {
            type Output = Term<'g>;
            fn $method(self, other: T) -> Term<'g> {
                let other = other.beside(self);
                let is_idle = other.fact().scalar().is_some_and(|it| Some(it) == $neutral);
                if is_idle && other.rank() <= self.rank() { self } else { self.with($op_type, other) }
            }
        }

        impl<'g> $trait<Term<'g>> for f64 {
            type Output = Term<'g>;
            fn $method(self, other: Term<'g>) -> Term<'g> {
                other.number(self).$method(other)
            }
        }
    )*};
}

operators! {
    Add add "Add" Some(0.0);
    Sub sub "Sub" Some(0.0);
    Mul mul "Mul" Some(1.0);
    Div div "Div" Some(1.0);
    BitAnd bitand "And" None;
    BitOr bitor "Or" None;
}

impl<'g> Not for Term<'g> {
    type Output = Term<'g>;
    fn not(self) -> Term<'g> {
        self.map("Not")
    }
}

impl<'g> Neg for Term<'g> {
    type Output = Term<'g>;
    fn neg(self) -> Term<'g> {
        self.map("Neg")
    }
}

macro_rules! steps {
    ($($unary:ident $one:literal),*; $($binary:ident $two:literal),*) => {
        impl<'g> Term<'g> {
            $(pub(crate) fn $unary(self) -> Term<'g> {
                self.map($one)
            })*

            $(pub(crate) fn $binary(self, other: impl Operand<'g>) -> Term<'g> {
                self.with($two, other)
            })*
        }
    };
}

steps! {
    abs "Abs", sqrt "Sqrt", exp "Exp", log "Log", log1p "Log1p", floor "Floor", ceil "Ceil",
    round "Round", sin "Sin", cos "Cos", tanh "Tanh", sigmoid "Sigmoid", relu "Relu", sign "Sign";
    less "Less", greater "Greater", at_most "LessOrEqual", at_least "GreaterOrEqual",
    equal "Equal", min "Min", max "Max", matmul "MatMul", modulo "Mod"
}

impl<'g> Term<'g> {
    pub(crate) fn with(self, op_type: &str, other: impl Operand<'g>) -> Term<'g> {
        self.node(op_type).input(other.beside(self)).one()
    }

    pub(crate) fn square(self) -> Term<'g> {
        self * self
    }

    pub(crate) fn pow(self, exponent: impl Operand<'g>) -> Term<'g> {
        let exponent = exponent.beside(self);
        match exponent.fact().scalar().filter(|_| exponent.rank() == 0) {
            Some(1.0) => self,
            Some(0.5) => self.sqrt(),
            // Pow may go through floats, which cannot hold every integer.
            Some(2.0) if !self.is_float() => self.square(),
            Some(3.0) if !self.is_float() => self.square() * self,
            _ => self.with("Pow", exponent),
        }
    }

    pub(crate) fn trunc(self) -> Term<'g> {
        self.floor().unless(self.less(0), self.ceil())
    }

    /// The quotient, rounded down.
    pub(crate) fn floor_div(self, divisor: impl Operand<'g>) -> Term<'g> {
        let divisor = divisor.beside(self);
        if self.is_float() {
            let whole = ((self - self.modulo(divisor)) / divisor).round();
            whole.unless(divisor.equal(0), self / divisor)
        } else if self.is_non_negative() && divisor.is_non_negative() {
            self / divisor
        } else {
            (self - self.modulo(divisor)) / divisor
        }
    }

    pub(crate) fn is_nan(self) -> Term<'g> {
        if self.is_float() { self.map("IsNaN") } else { self.filled(0.0).truth() }
    }

    pub(crate) fn is_inf(self) -> Term<'g> {
        if self.is_float() { self.map("IsInf") } else { self.filled(0.0).truth() }
    }

    /// Keeps it between two bounds of rank 0.
    pub(crate) fn clamp(self, low: impl Operand<'g>, high: impl Operand<'g>) -> Term<'g> {
        self.node("Clip").input(low.beside(self)).input(high.beside(self)).one()
    }

    /// `then` where the condition holds, and this term elsewhere.
    pub(crate) fn unless(self, condition: Term<'g>, then: impl Operand<'g>) -> Term<'g> {
        let then = then.beside(self);
        match (condition.known().filter(|_| condition.rank() == 0), self.dtype()) {
            (Some(holds), _) if self.dims() == then.dims() => {
                if holds == 0 {
                    self
                } else {
                    then
                }
            }
            // ONNX Runtime has no Where for booleans.
            (_, DType::Bool) => condition & then | !condition & self,
            _ => condition.node("Where").input(then).input(self).one(),
        }
    }

    /// Applies ReduceSum or its like. With no axes, nothing is reduced.
    pub(crate) fn reduce(self, op_type: &str, axes: &[i64], keep: bool) -> Term<'g> {
        let mut axes = self.axes(axes);
        axes.sort_unstable();
        if axes.is_empty() {
            return self;
        }
        // Runtimes disagree on a reduction of nothing.
        if axes.iter().any(|&axis| self.dim(axis).number() == Some(0)) {
            let size = |axis| if axes.contains(&axis) { self.ints(&[1]) } else { self.size(axis) };
            let kept = (0..self.rank()).filter(|axis| keep || !axes.contains(axis));
            let neutral = match op_type {
                "ReduceSum" => self.number(0.0),
                "ReduceProd" => self.number(1.0),
                "ReduceMean" => self.number(f64::NAN),
                _ => self.extreme(op_type == "ReduceMin"),
            };
            return neutral.expand(self.sheet.list(kept.map(size)));
        }
        if self.dtype() == DType::Bool {
            return self.cast(DType::I32).reduce(op_type, &axes, keep).truth();
        }
        self.node(op_type).input(self.ints(&axes)).set("keepdims", keep).one()
    }

    /// The largest or the smallest value of the element type.
    pub(crate) fn extreme(self, largest: bool) -> Term<'g> {
        let (low, high) = self.dtype().integer_range().unwrap_or((0, 1));
        match (self.is_float(), largest) {
            (true, _) => self.number(if largest { f64::INFINITY } else { f64::NEG_INFINITY }),
            (false, _) => ((if largest { high } else { low }) as i64).beside(self),
        }
    }

    pub(crate) fn sum(self, axes: &[i64], keep: bool) -> Term<'g> {
        self.reduce("ReduceSum", axes, keep)
    }

    pub(crate) fn mean(self, axes: &[i64], keep: bool) -> Term<'g> {
        self.reduce("ReduceMean", axes, keep)
    }

    pub(crate) fn largest(self, axes: &[i64], keep: bool) -> Term<'g> {
        self.reduce("ReduceMax", axes, keep)
    }

    pub(crate) fn smallest(self, axes: &[i64], keep: bool) -> Term<'g> {
        self.reduce("ReduceMin", axes, keep)
    }

    pub(crate) fn total(self) -> Term<'g> {
        self.sum(&self.all_axes(), false)
    }

    /// The first position of the largest or the smallest element along an axis.
    pub(crate) fn position_of(self, largest: bool, axis: i64, keep: bool) -> Term<'g> {
        let op_type = if largest { "ArgMax" } else { "ArgMin" };
        self.node(op_type).set("axis", self.axis(axis)).set("keepdims", keep).one()
    }

    /// Applies Softmax or its like.
    pub(crate) fn along(self, op_type: &str, axis: i64) -> Term<'g> {
        self.node(op_type).set("axis", self.axis(axis)).one()
    }

    pub(crate) fn cumsum(self, axis: i64) -> Term<'g> {
        self.with("CumSum", self.sheet.int(self.axis(axis)))
    }

    /// The first `count` elements in order, and their positions. Equal ones keep their order.
    pub(crate) fn top(self, count: Term<'g>, axis: i64, largest: bool) -> (Term<'g>, Term<'g>) {
        let node = self.node("TopK").input(count).set("axis", self.axis(axis));
        node.set("largest", largest).two()
    }

    pub(crate) fn sorted(self, axis: i64, descending: bool) -> (Term<'g>, Term<'g>) {
        self.top(self.size(axis), axis, descending)
    }
}
