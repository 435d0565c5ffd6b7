//! The functions of one element, spelled with others.

use std::f64::consts::{FRAC_2_PI, SQRT_2};

use super::unary::GELU_CUBIC;
use crate::operators::Unary::{self, *};
use crate::operators::compose::in_single_precision;
use crate::operators::prelude::*;
use crate::operators::{Binary, Clip, Variadic, Where};

/// A list of expansions, each of which builds one value from one operand.
macro_rules! formulas {
    ($($name:literal => $build:expr),*) => {
        &[$(Expansion {
            name: $name,
            build: |function, b, inputs| Ok(vec![$build(*function, b, inputs[0])?]),
        }),*]
    };
}

impl Unary {
    pub(super) fn formulas(self) -> &'static [Expansion<Self>] {
        match self {
            HardSwish => formulas!("x * HardSigmoid(x)" => hard_swish),
            HardSigmoid { .. } => formulas!("Clip(alpha * x + beta, 0, 1)" => hard_sigmoid),
            Gelu { .. } => formulas!("Gelu's formula" => gelu),
            Relu => formulas!("Max(x, 0)" => relu),
            Elu { .. } | Celu { .. } | Selu { .. } => {
                formulas!("a scaled Elu" => scaled_elu, "Relu and an exponential" => exponential_unit)
            }
            Softplus => formulas!("Relu(x) + Log(1 + Exp(-Abs(x)))" => softplus),
            Mish => formulas!("x * Tanh(Softplus(x))" => mish),
            Swish { .. } => formulas!("x * Sigmoid(alpha * x)" => swish),
            Softsign => formulas!("x / (1 + Abs(x))" => softsign),
            ThresholdedRelu { .. } => formulas!("Where(x > alpha, x, 0)" => thresholded_relu),
            Shrink { .. } => formulas!("Shrink's formula" => shrink),
            IsNaN => {
                formulas!("Not(Equal(x, x))" => differs_from_itself, "Not(x < 1 or x > 0)" => is_unordered)
            }
            IsInf { .. } => formulas!("a comparison with the largest number" => is_inf),
            Sign => formulas!("(x > 0) - (x < 0)" => sign),
            Round => formulas!("a choice between Floor and Ceil" => round),
            Tan => formulas!("Sin(x) / Cos(x)" => tan),
            Sinh => formulas!("Tanh(x) * Cosh(x)" => sinh),
            Cosh => formulas!("the mean of two exponentials" => cosh),
            Expm1 | Log1p => formulas!("a formula with a correction near 0" => corrected_near_zero),
            BitwiseNot => formulas!("-1 - x" => complement),
            Neg => formulas!("x * -1" => negate),
            Abs => formulas!("Max(x, -x)" => magnitude),
            Ceil => formulas!("-Floor(-x)" => ceil),
            Reciprocal => formulas!("1 / x" => reciprocal),
            Not => formulas!("Equal(x, false)" => is_false),
            _ => &[],
        }
    }
}

fn hard_swish(_: Unary, b: &mut Builder, x: ValueId) -> Result<ValueId> {
    let gate = b.add(HardSigmoid { alpha: 1.0 / 6.0, beta: 0.5 }, [x])?;
    b.add(Binary::MUL, [x, gate])
}

fn hard_sigmoid(function: Unary, b: &mut Builder, x: ValueId) -> Result<ValueId> {
    let HardSigmoid { alpha, beta } = function else { unreachable!("only it has this formula") };
    let scaled = b.with_scalar(Binary::MUL, x, alpha)?;
    let shifted = b.with_scalar(Binary::ADD, scaled, beta)?;
    let (zero, one) = (b.scalar(0, shifted)?, b.scalar(1, shifted)?);
    b.add(Clip, [shifted, zero, one])
}

fn gelu(function: Unary, b: &mut Builder, x: ValueId) -> Result<ValueId> {
    let curve = if function == (Gelu { tanh: true }) {
        let square = b.add(Binary::MUL, [x, x])?;
        let slope = b.with_scalar(Binary::MUL, square, GELU_CUBIC * FRAC_2_PI.sqrt())?;
        let slope = b.with_scalar(Binary::ADD, slope, FRAC_2_PI.sqrt())?;
        let argument = b.add(Binary::MUL, [x, slope])?;
        b.add(Tanh, [argument])?
    } else {
        let argument = b.with_scalar(Binary::DIV, x, SQRT_2)?;
        b.add(Erf, [argument])?
    };
    let shifted = b.with_scalar(Binary::ADD, curve, 1)?;
    let gate = b.with_scalar(Binary::MUL, shifted, 0.5)?;
    b.add(Binary::MUL, [x, gate])
}

fn relu(_: Unary, b: &mut Builder, x: ValueId) -> Result<ValueId> {
    let zero = b.scalar(0, x)?;
    b.add(Variadic::MAX, [x, zero])
}

/// Multiplies or divides by a number, unless that is 1.
fn scaled(b: &mut Builder, operator: Binary, x: ValueId, number: f32) -> Result<ValueId> {
    if number == 1.0 { Ok(x) } else { b.with_scalar(operator, x, number) }
}

fn scaled_elu(function: Unary, b: &mut Builder, x: ValueId) -> Result<ValueId> {
    let (divisor, alpha, factor) = match function {
        Selu { alpha, gamma } => (1.0, alpha, gamma),
        Celu { alpha } if alpha > 0.0 => (alpha, 1.0, alpha),
        _ => return Err(fault!(Unsupported, "it is no multiple of another Elu")),
    };
    let argument = scaled(b, Binary::DIV, x, divisor)?;
    let unit = b.add(Elu { alpha }, [argument])?;
    scaled(b, Binary::MUL, unit, factor)
}

fn exponential_unit(function: Unary, b: &mut Builder, x: ValueId) -> Result<ValueId> {
    let (divisor, alpha, factor) = match function {
        Selu { alpha, gamma } => (1.0, alpha, gamma),
        Celu { alpha } => (alpha, alpha, 1.0),
        Elu { alpha } => (1.0, alpha, 1.0),
        _ => unreachable!("only they have this formula"),
    };
    ensure!(divisor != 0.0, Unsupported, "it would divide by 0");
    let negated = b.add(Neg, [x])?;
    let (above, below) = (b.add(Relu, [x])?, b.add(Relu, [negated])?);
    let exponent = b.with_scalar(Binary::DIV, below, -divisor)?;
    let power = b.add(Exp, [exponent])?;
    let curve = b.with_scalar(Binary::SUB, power, 1)?;
    let curve = scaled(b, Binary::MUL, curve, alpha)?;
    let unit = b.add(Binary::ADD, [above, curve])?;
    scaled(b, Binary::MUL, unit, factor)
}

/// Unlike `Log(1 + Exp(x))`, it does not overflow.
fn softplus(_: Unary, b: &mut Builder, x: ValueId) -> Result<ValueId> {
    let outputs = b.formula(&[x].into(), |terms| {
        let x = terms[0].widened();
        let rest = (x.abs().map(Neg).map(Exp) + 1.0).map(Log);
        Ok(vec![(x.map(Relu) + rest).cast_like(terms[0])])
    });
    Ok(outputs?[0])
}

fn mish(_: Unary, b: &mut Builder, x: ValueId) -> Result<ValueId> {
    let soft = b.add(Softplus, [x])?;
    let gate = b.add(Tanh, [soft])?;
    b.add(Binary::MUL, [x, gate])
}

fn swish(function: Unary, b: &mut Builder, x: ValueId) -> Result<ValueId> {
    let Swish { alpha } = function else { unreachable!("only it has this formula") };
    let argument = scaled(b, Binary::MUL, x, alpha)?;
    let gate = b.add(Sigmoid, [argument])?;
    b.add(Binary::MUL, [x, gate])
}

fn softsign(_: Unary, b: &mut Builder, x: ValueId) -> Result<ValueId> {
    let magnitude = b.add(Abs, [x])?;
    let divisor = b.with_scalar(Binary::ADD, magnitude, 1)?;
    b.add(Binary::DIV, [x, divisor])
}

fn thresholded_relu(function: Unary, b: &mut Builder, x: ValueId) -> Result<ValueId> {
    let ThresholdedRelu { alpha } = function else { unreachable!("only it has this formula") };
    let (passes, zero) = (b.with_scalar(Binary::GREATER, x, alpha)?, b.scalar(0, x)?);
    b.add(Where, [passes, x, zero])
}

fn shrink(function: Unary, b: &mut Builder, x: ValueId) -> Result<ValueId> {
    let Shrink { bias, threshold } = function else { unreachable!("only it has this formula") };
    ensure!(b.fact(x).known_dtype()?.is_float(), Unsupported, "integers would round the bias");
    let mut y = b.scalar(0, x)?;
    for (beyond, sign) in [(Binary::GREATER, 1.0), (Binary::LESS, -1.0)] {
        let is_beyond = b.with_scalar(beyond, x, sign * threshold)?;
        let moved = b.with_scalar(Binary::SUB, x, sign * bias)?;
        y = b.add(Where, [is_beyond, moved, y])?;
    }
    Ok(y)
}

fn differs_from_itself(_: Unary, b: &mut Builder, x: ValueId) -> Result<ValueId> {
    let is_number = b.add(Binary::EQUAL, [x, x])?;
    b.add(Not, [is_number])
}

fn is_unordered(_: Unary, b: &mut Builder, x: ValueId) -> Result<ValueId> {
    let (below, above) =
        (b.with_scalar(Binary::LESS, x, 1)?, b.with_scalar(Binary::GREATER, x, 0)?);
    let is_number = b.add(Binary::OR, [below, above])?;
    b.add(Not, [is_number])
}

fn is_inf(function: Unary, b: &mut Builder, x: ValueId) -> Result<ValueId> {
    let IsInf { negative, positive } = function else { unreachable!("only it has this formula") };
    let dtype = b.fact(x).known_dtype()?;
    let limit = walk::finite_limit(dtype).ok_or_else(|| walk::unsupported(dtype))?;
    match (negative, positive) {
        (true, true) => {
            let magnitude = b.add(Abs, [x])?;
            b.with_scalar(Binary::GREATER, magnitude, limit)
        }
        (true, false) => b.with_scalar(Binary::LESS, x, -limit),
        (false, true) => b.with_scalar(Binary::GREATER, x, limit),
        (false, false) => b.add(Binary::LESS, [x, x]),
    }
}

fn sign(_: Unary, b: &mut Builder, x: ValueId) -> Result<ValueId> {
    let dtype = b.fact(x).known_dtype()?;
    let (above, below) =
        (b.with_scalar(Binary::GREATER, x, 0)?, b.with_scalar(Binary::LESS, x, 0)?);
    let (above, below) = (b.cast(above, dtype)?, b.cast(below, dtype)?);
    let sign = b.add(Binary::SUB, [above, below])?;
    if !dtype.is_float() {
        return Ok(sign);
    }
    // This is 0 for every number, and NaN for NaN.
    let zero = b.scalar(0, x)?;
    let nan = b.add(Clip, [x, zero, zero])?;
    b.add(Binary::ADD, [sign, nan])
}

fn round(_: Unary, b: &mut Builder, x: ValueId) -> Result<ValueId> {
    let (floor, ceil) = (b.add(Floor, [x])?, b.add(Ceil, [x])?);
    let middle = b.with_scalar(Binary::ADD, floor, 0.5)?;
    let (above, below) = (b.add(Binary::GREATER, [x, middle])?, b.add(Binary::LESS, [x, middle])?);
    let half = b.with_scalar(Binary::MUL, floor, 0.5)?;
    let whole_half = b.add(Floor, [half])?;
    let is_odd = b.add(Binary::GREATER, [half, whole_half])?;
    let reaches_middle = b.add(Not, [below])?;
    let to_even = b.add(Binary::AND, [reaches_middle, is_odd])?;
    let goes_up = b.add(Binary::OR, [above, to_even])?;
    b.add(Where, [goes_up, ceil, floor])
}

fn tan(_: Unary, b: &mut Builder, x: ValueId) -> Result<ValueId> {
    let (sine, cosine) = (b.add(Sin, [x])?, b.add(Cos, [x])?);
    b.add(Binary::DIV, [sine, cosine])
}

/// The difference of two exponentials would cancel near 0.
fn sinh(_: Unary, b: &mut Builder, x: ValueId) -> Result<ValueId> {
    let (tanh, cosh) = (b.add(Tanh, [x])?, b.add(Cosh, [x])?);
    b.add(Binary::MUL, [tanh, cosh])
}

/// Each exponential is halved as a product of its roots, so it overflows only if the result does.
fn cosh(_: Unary, b: &mut Builder, x: ValueId) -> Result<ValueId> {
    let mut half_power = |factor: f64| {
        let exponent = b.with_scalar(Binary::MUL, x, factor)?;
        let root = b.add(Exp, [exponent])?;
        let half = b.with_scalar(Binary::MUL, root, 0.5)?;
        b.add(Binary::MUL, [half, root])
    };
    let terms = [half_power(0.5)?, half_power(-0.5)?];
    b.add(Binary::ADD, terms)
}

/// Kahan's formulas. For a number `u` near 1, the rounding of `u` cancels in `log(u) / (u - 1)`.
fn corrected_near_zero(function: Unary, b: &mut Builder, x: ValueId) -> Result<ValueId> {
    let outputs = in_single_precision(b, &[x].into(), |b, inputs| {
        let x = inputs[0];
        let u =
            if function == Expm1 { b.add(Exp, [x])? } else { b.with_scalar(Binary::ADD, x, 1)? };
        let (excess, log) = (b.with_scalar(Binary::SUB, u, 1)?, b.add(Log, [u])?);
        let (plain, rounded_x) = if function == Expm1 { (excess, log) } else { (log, excess) };
        let correction = b.add(Binary::DIV, [x, rounded_x])?;
        let corrected = b.add(Binary::MUL, [plain, correction])?;
        let distance = b.add(Abs, [excess])?;
        let is_apart = b.with_scalar(Binary::GREATER, distance, 0)?;
        let is_far = b.with_scalar(Binary::GREATER, distance, 0.5)?;
        let near = b.add(Where, [is_apart, corrected, x])?;
        b.add(Where, [is_far, plain, near])
    });
    Ok(outputs?[0])
}

fn complement(_: Unary, b: &mut Builder, x: ValueId) -> Result<ValueId> {
    let all_bits = b.constant(Tensor::scalar(-1i64).cast(b.fact(x).known_dtype()?)?);
    b.add(Binary::SUB, [all_bits, x])
}

fn negate(_: Unary, b: &mut Builder, x: ValueId) -> Result<ValueId> {
    b.with_scalar(Binary::MUL, x, -1)
}

fn magnitude(_: Unary, b: &mut Builder, x: ValueId) -> Result<ValueId> {
    if b.fact(x).known_dtype()?.integer_range().is_some_and(|(lowest, _)| lowest == 0) {
        return Ok(x);
    }
    let negated = b.add(Neg, [x])?;
    b.add(Variadic::MAX, [x, negated])
}

fn ceil(_: Unary, b: &mut Builder, x: ValueId) -> Result<ValueId> {
    let negated = b.add(Neg, [x])?;
    let floor = b.add(Floor, [negated])?;
    b.add(Neg, [floor])
}

fn reciprocal(_: Unary, b: &mut Builder, x: ValueId) -> Result<ValueId> {
    let one = b.scalar(1, x)?;
    b.add(Binary::DIV, [one, x])
}

fn is_false(_: Unary, b: &mut Builder, x: ValueId) -> Result<ValueId> {
    b.with_scalar(Binary::EQUAL, x, 0)
}
