//! Arithmetic, comparisons and reductions of [`Term`]s.

use std::ops::{Add, BitAnd, BitOr, Div, Mul, Not, Sub};

use super::Term;
use crate::operators::{
    Arithmetic, Binary, Clip, MatMul, Reduce, Reduction, Unary, Variadic, Where,
};

/// The second operand of a step: a term, or a number in the type of the first.
pub(crate) trait Second<'f>: Copy {
    fn beside(self, first: Term<'f>) -> Term<'f>;
}

impl<'f> Second<'f> for Term<'f> {
    fn beside(self, _: Term<'f>) -> Term<'f> {
        self
    }
}

impl<'f> Second<'f> for f64 {
    fn beside(self, first: Term<'f>) -> Term<'f> {
        first.number(self)
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $function:ident $neutral:expr;)*) => {$(
        impl<'f, T: Second<'f>> $trait<T> for Term<'f> {
            type Output = Term<'f>;
            fn $method(self, other: T) -> Term<'f> {
                self.combine(Arithmetic::$function, other.beside(self), $neutral)
            }
        }

        impl<'f> $trait<Term<'f>> for f64 {
            type Output = Term<'f>;
            fn $method(self, other: Term<'f>) -> Term<'f> {
                other.number(self).$method(other)
            }
        }
    )*};
}

operators! {
    Add add Add Some(0.0);
    Sub sub Sub Some(0.0);
    Mul mul Mul Some(1.0);
    Div div Div Some(1.0);
    BitAnd bitand And None;
    BitOr bitor Or None;
}

impl<'f> Not for Term<'f> {
    type Output = Term<'f>;
    fn not(self) -> Term<'f> {
        self.map(Unary::Not)
    }
}

impl<'f> Term<'f> {
    /// A step with the `neutral` number is left out, although `-0 + 0` would be +0.
    fn combine(self, function: Arithmetic, other: Term<'f>, neutral: Option<f64>) -> Term<'f> {
        let fact = other.fact();
        let keeps_rank = fact.rank().is_ok_and(|rank| rank <= self.rank().unwrap_or(0));
        if neutral.is_some() && fact.scalar() == neutral && keeps_rank {
            return self;
        }
        self.apply(Binary::new(function), &[other])
    }

    pub(crate) fn map(self, function: Unary) -> Term<'f> {
        self.apply(function, &[])
    }

    pub(crate) fn abs(self) -> Term<'f> {
        self.map(Unary::Abs)
    }

    pub(crate) fn floor(self) -> Term<'f> {
        self.map(Unary::Floor)
    }

    pub(crate) fn ceil(self) -> Term<'f> {
        self.map(Unary::Ceil)
    }

    pub(crate) fn sqrt(self) -> Term<'f> {
        self.map(Unary::Sqrt)
    }

    pub(crate) fn pow(self, exponent: impl Second<'f>) -> Term<'f> {
        self.combine(Arithmetic::Pow, exponent.beside(self), Some(1.0))
    }

    pub(crate) fn less(self, other: impl Second<'f>) -> Term<'f> {
        self.combine(Arithmetic::Less, other.beside(self), None)
    }

    pub(crate) fn greater(self, other: impl Second<'f>) -> Term<'f> {
        self.combine(Arithmetic::Greater, other.beside(self), None)
    }

    pub(crate) fn equal(self, other: impl Second<'f>) -> Term<'f> {
        self.combine(Arithmetic::Equal, other.beside(self), None)
    }

    pub(crate) fn min(self, other: impl Second<'f>) -> Term<'f> {
        self.apply(Variadic::MIN, &[other.beside(self)])
    }

    pub(crate) fn max(self, other: impl Second<'f>) -> Term<'f> {
        self.apply(Variadic::MAX, &[other.beside(self)])
    }

    /// Keeps it between two bounds, of which the upper has one element.
    pub(crate) fn clamp(self, low: f64, high: impl Second<'f>) -> Term<'f> {
        let high = high.beside(self);
        match high.fact().scalar() {
            Some(high) => self.apply(Clip, &[self.number(low), self.number(high)]),
            None => self.max(low).min(high),
        }
    }

    /// `then` where the condition holds, and this term elsewhere.
    pub(crate) fn unless(self, condition: Term<'f>, then: impl Second<'f>) -> Term<'f> {
        condition.apply(Where, &[then.beside(self), self])
    }

    pub(crate) fn matmul(self, other: Term<'f>) -> Term<'f> {
        self.apply(MatMul, &[other])
    }

    /// Reduces the axes to size 1. An empty list stands for all of them.
    pub(crate) fn reduce(self, reduction: Reduction, axes: &[i64]) -> Term<'f> {
        self.reduce_with(Reduce::new(reduction), axes)
    }

    /// Reduces the axes, and drops them.
    pub(crate) fn collapse(self, reduction: Reduction, axes: &[i64]) -> Term<'f> {
        self.reduce_with(Reduce::dropping(reduction), axes)
    }

    fn reduce_with(self, reduce: Reduce, axes: &[i64]) -> Term<'f> {
        self.apply(reduce, (!axes.is_empty()).then(|| self.ints(axes)).as_slice())
    }
}
