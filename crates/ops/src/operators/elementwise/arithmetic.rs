//! The functions of two elements, on tensors and on symbolic sizes.

use std::cell::Cell;

use onnxsmith_tensor::{Number, Text};

use crate::fact::MOST_SIZES;
use crate::operators::prelude::*;
use crate::{Contents, Interval};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arithmetic {
    Add,
    Sub,
    Mul,
    Div,
    Pow,
    Max,
    Min,
    Equal,
    Less,
    Greater,
    LessOrEqual,
    GreaterOrEqual,
    And,
    Or,
    Xor,
    /// The remainder that has the divisor's sign.
    Mod,
    /// The remainder that has the dividend's sign.
    Rem,
    BitwiseAnd,
    BitwiseOr,
    BitwiseXor,
    ShiftLeft,
    ShiftRight,
}

use Arithmetic::*;

/// The body of a function on floats of one width. A macro keeps each loop vectorised.
macro_rules! on_floats {
    ($T:ty, $function:expr, $a:expr, $b:expr, $shape:expr) => {
        match $function {
            Add => walk::zip_map($a, $b, $shape, |a: $T, b: $T| a + b),
            Sub => walk::zip_map($a, $b, $shape, |a: $T, b: $T| a - b),
            Mul => walk::zip_map($a, $b, $shape, |a: $T, b: $T| a * b),
            Div => walk::zip_map($a, $b, $shape, |a: $T, b: $T| a / b),
            Pow => walk::zip_map(
                $a,
                $b,
                $shape,
                |a: $T, b: $T| if b == 2.0 { a * a } else { a.powf(b) },
            ),
            // NaN passes through, which `max` and `min` would not let it.
            Max => walk::zip_map(
                $a,
                $b,
                $shape,
                |a: $T, b: $T| if a > b || a.is_nan() { a } else { b },
            ),
            Min => walk::zip_map(
                $a,
                $b,
                $shape,
                |a: $T, b: $T| if a < b || a.is_nan() { a } else { b },
            ),
            Rem => walk::zip_map($a, $b, $shape, |a: $T, b: $T| a % b),
            Mod => walk::zip_map($a, $b, $shape, |a: $T, b: $T| {
                let rest = a % b;
                (if rest * b.signum() < 0.0 { rest + b } else { rest }).copysign(b)
            }),
            comparison => walk::zip_map($a, $b, $shape, |a: $T, b: $T| comparison.holds(a, b)),
        }
    };
}

impl Arithmetic {
    pub(crate) fn gives_bool(self) -> bool {
        matches!(self, Equal | Less | Greater | LessOrEqual | GreaterOrEqual | And | Or | Xor)
    }

    fn holds<T: PartialOrd + Default>(self, a: T, b: T) -> bool {
        let is_set = |x: &T| *x != T::default();
        match self {
            Less => a < b,
            Greater => a > b,
            LessOrEqual => a <= b,
            GreaterOrEqual => a >= b,
            And => is_set(&a) && is_set(&b),
            Or => is_set(&a) || is_set(&b),
            Xor => is_set(&a) != is_set(&b),
            _ => a == b,
        }
    }

    /// The result before it wraps to the operands' type, or `None` for a division by zero.
    fn on_integers(self, a: i128, b: i128) -> Option<i128> {
        Some(match self {
            Add => a + b,
            Sub => a - b,
            Mul => a.wrapping_mul(b),
            Div => a.checked_div(b)?,
            Pow => match u32::try_from(b) {
                Ok(exponent) => a.wrapping_pow(exponent),
                Err(_) if b < 0 => 1i128.checked_div(a)?.pow(2 - (b & 1) as u32),
                Err(_) => a
                    .wrapping_pow(1 << 16)
                    .wrapping_pow(1 << 16)
                    .wrapping_pow((b >> 32) as u32)
                    .wrapping_mul(a.wrapping_pow(b as u32)),
            },
            Max => a.max(b),
            Min => a.min(b),
            Rem => a.checked_rem(b)?,
            Mod => (a.checked_rem(b)? + b) % b,
            BitwiseAnd => a & b,
            BitwiseOr => a | b,
            BitwiseXor => a ^ b,
            ShiftLeft if (0..64).contains(&b) => a << b,
            ShiftLeft => 0,
            ShiftRight => a >> if (0..64).contains(&b) { b } else { 64 },
            comparison => comparison.holds(a, b).into(),
        })
    }

    /// Applies the function to two tensors that broadcast to `shape`.
    pub fn apply(self, a: &Tensor, b: &Tensor, shape: &[usize]) -> Result<Tensor> {
        let dtype = a.dtype();
        let result_type = if self.gives_bool() { DType::Bool } else { dtype };
        ensure!(
            b.dtype() == dtype || self == Pow,
            Type,
            "the operands are {dtype} and {}",
            b.dtype()
        );
        if dtype == DType::F32 && b.dtype() == dtype {
            return on_floats!(f32, self, a, b, shape);
        }
        if dtype.is_float() || b.dtype().is_float() {
            let (a, b) = (a.cast(DType::F64)?, b.cast(DType::F64)?);
            return Ok(on_floats!(f64, self, &a, &b, shape)?.cast(result_type)?);
        }
        if dtype == DType::String {
            ensure!(self == Equal, Type, "strings can only be tested for equality");
            let (a, b) = (walk::broadcast_to(a, shape)?, walk::broadcast_to(b, shape)?);
            let pairs = a.as_slice::<Text>()?.iter().zip(b.as_slice::<Text>()?);
            return Ok(Tensor::new(shape, pairs.map(|(a, b)| a == b).collect())?);
        }
        // Only unsigned 64-bit integers do not fit the one type that serves all others.
        let wide = if dtype == DType::U64 { dtype } else { DType::I64 };
        let (a, b, divided_by_zero) = (a.cast(wide)?, b.cast(wide)?, Cell::new(false));
        let result = dispatch!([I64 i64, U64 u64], wide, T => walk::zip_map(&a, &b, shape, |a: T, b: T| {
            let result = self.on_integers(a.into(), b.into());
            divided_by_zero.set(divided_by_zero.get() || result.is_none());
            T::from_i128(result.unwrap_or_default())
        }), else Err(walk::unsupported(wide)))?;
        ensure!(!divided_by_zero.get(), Operands, "an integer is divided by zero");
        Ok(result.cast(result_type)?)
    }

    /// The Fact of the result, with its contents if the operands are lists of sizes.
    pub(crate) fn deduce(self, a: &Fact, b: &Fact, shape: Vec<Dim>) -> Fact {
        let result = Fact::new(if self.gives_bool() { Some(DType::Bool) } else { a.dtype }, shape);
        let result = result.with_range(self.on_ranges(a, b));
        let is_symbolic = |fact: &Fact| matches!(fact.contents, Contents::Sizes(_));
        let (true, Some(len @ 1..=MOST_SIZES)) =
            (is_symbolic(a) || is_symbolic(b), result.fixed_len())
        else {
            return result;
        };
        let stretched =
            |fact: &Fact| fact.sizes().ok().filter(|sizes| sizes.len() == 1 || sizes.len() == len);
        let (Some(a), Some(b)) = (stretched(a), stretched(b)) else { return result };
        let pairs = a.iter().cycle().zip(b.iter().cycle()).take(len);
        if self != Equal {
            return result.with_sizes(pairs.map(|(a, b)| self.on_sizes(a, b)).collect());
        }
        let decided: Option<Vec<bool>> =
            pairs.map(|(a, b)| (a == b || a.differs(b)).then_some(a == b)).collect();
        let tensor = decided
            .zip(result.fixed_shape())
            .and_then(|(decided, shape)| Tensor::new(&shape, decided).ok());
        tensor.map_or(result, Fact::constant)
    }

    /// Bounds on an integer result that cannot wrap.
    fn on_ranges(self, a: &Fact, b: &Fact) -> Option<Interval> {
        let dtype = a.dtype.filter(|dtype| dtype.is_integer())?;
        // Beyond this, an interval's own bounds are rounded.
        let is_exact = |range: &Interval| crate::widen::holds(DType::F64, *range);
        let bounds = |fact: &Fact| fact.range().or(crate::widen::whole_range(dtype));
        let (a, b) = (bounds(a)?, bounds(b)?);
        let corners = |apply: fn(f64, f64) -> f64| {
            let all = [(a.min, b.min), (a.min, b.max), (a.max, b.min), (a.max, b.max)];
            let points = all.map(|(a, b)| apply(a, b)).map(|x| Interval { min: x, max: x });
            points.into_iter().reduce(Interval::union)
        };
        let are_exact = is_exact(&a) && is_exact(&b);
        let range = match self {
            Add if are_exact => corners(|a, b| a + b)?,
            Sub if are_exact => corners(|a, b| a - b)?,
            Mul if are_exact => corners(|a, b| a * b)?,
            Div if are_exact && b.min > 0.0 => corners(|a, b| (a / b).trunc())?,
            // These cannot wrap, however large they are.
            Max => return corners(f64::max),
            Min => return corners(f64::min),
            Mod if b.min > 0.0 => Interval { min: 0.0, max: b.max - 1.0 },
            _ => return None,
        };
        Some(range).filter(|range| is_exact(range) && range.fits(dtype))
    }

    fn on_sizes(self, a: &Dim, b: &Dim) -> Dim {
        match self {
            Add => a + b,
            Sub => a - b,
            Mul => a * b,
            // Div truncates, which is flooring only for these signs.
            Div if a.is_non_negative() && b.is_non_negative() && *b != Dim::ZERO => a.floor_div(b),
            Mod | Rem
                if (self == Mod || a.is_non_negative())
                    && b.is_non_negative()
                    && *b != Dim::ZERO =>
            {
                a - a.floor_div(b) * b
            }
            Max => a.at_least(b),
            Min => a.at_most(b),
            _ => Dim::unknown_integer(),
        }
    }
}
