//! Operators whose result's element depends on one element of each operand.

use onnxsmith_ops::operators::{Arithmetic, Broadcast, Unary};

use super::is_bare;
use super::prelude::*;

/// An operand that PyTorch can compute with. int64 holds the narrower unsigned types, and wraps as they do.
fn widened(job: &Job, operand: usize) -> Result<String> {
    match job.dtype(operand)? {
        DType::U64 => Err(job.lacks("of uint64")),
        dtype if is_bare(dtype) => Ok(job.set(format!("{}.long()", job.tensor(operand)?))),
        _ => job.tensor(operand),
    }
}

fn narrowed(job: &Job, expression: String) -> Terms {
    match job.result_type()? {
        dtype if is_bare(dtype) => job.give(job.set(expression) + &conversion(dtype)?),
        _ => job.give(expression),
    }
}

pub(super) fn unary(function: &Unary, job: &Job) -> Terms {
    use Unary::*;
    let (dtype, x) = (job.dtype(0)?, widened(job, 0)?);
    let expression = match function {
        Not | BitwiseNot => format!("~{x}"),
        Sign if !dtype.is_float() => format!("{x}.sign()"),
        Abs | Neg | Relu => of_real(*function, &x),
        _ if dtype.is_float() => of_real(*function, &x),
        _ => {
            return job.give(
                job.set(of_real(*function, &job.set(format!("{x}.double()"))))
                    + &conversion(job.result_type()?)?,
            );
        }
    };
    narrowed(job, expression)
}

fn of_real(function: Unary, x: &str) -> String {
    use Unary::*;
    let name = format!("{function:?}").to_lowercase();
    match function {
        Abs | Ceil | Floor | Round | Sqrt | Reciprocal | Exp | Log | Erf | Tanh | Sigmoid
        | IsNaN | Sin | Cos | Tan | Asin | Acos | Atan | Sinh | Cosh | Asinh | Acosh | Atanh
        | Expm1 | Log1p => format!("{x}.{name}()"),
        Relu | Softplus | HardSwish | Mish | Softsign => format!("F.{name}({x})"),
        Neg => format!("-{x}"),
        Not | BitwiseNot => format!("~{x}"),
        Sign => format!("torch.where({x}.isnan(), {x}, {x}.sign())"),
        LeakyRelu { alpha } => format!("F.leaky_relu({x}, {})", real(alpha)),
        HardSigmoid { alpha, beta: 0.5 } if alpha == 1.0 / 6.0 => format!("F.hardsigmoid({x})"),
        HardSigmoid { alpha, beta } => {
            format!("({x} * {} + {}).clamp(0, 1)", real(alpha), real(beta))
        }
        Gelu { tanh: false } => format!("_gelu({x})"),
        Gelu { tanh: true } => format!("F.gelu({x}, approximate=\"tanh\")"),
        IsInf { negative: true, positive: true } => format!("{x}.isinf()"),
        IsInf { negative: true, .. } => format!("{x}.isneginf()"),
        IsInf { positive: true, .. } => format!("{x}.isposinf()"),
        IsInf { .. } => format!("torch.zeros_like({x}, dtype=torch.bool)"),
        Elu { alpha } => format!("F.elu({x}{})", unless("1.0", "alpha", real(alpha))),
        Selu { alpha, gamma } => format!("{} * F.elu({x}, {})", real(gamma), real(alpha)),
        Celu { alpha } => format!("F.celu({x}, {})", real(alpha)),
        Swish { alpha: 1.0 } => format!("F.silu({x})"),
        Swish { alpha } => format!("{x} * ({} * {x}).sigmoid()", real(alpha)),
        ThresholdedRelu { alpha } => format!("torch.where({x} > {}, {x}, 0)", real(alpha)),
        Shrink { bias, threshold } => {
            let (bias, low, high) = (real(bias), real(-threshold), real(threshold));
            format!(
                "torch.where({x} < {low}, {x} + {bias}, torch.where({x} > {high}, {x} - {bias}, 0))"
            )
        }
    }
}

/// The operand as a plain number, if that leaves the type and the rank of the result to `other`.
fn beside(job: &Job, operand: usize, other: usize) -> Option<String> {
    let adds_no_axis = job.fact(operand).rank().ok()? <= job.fact(other).rank().unwrap_or(0);
    let value = &job.inputs[operand];
    let size = || {
        value
            .ready_items()
            .filter(|it| it.len() == 1 && matches!(value.term, Term::Sizes { .. }))?
            .pop()
    };
    // The fewest digits of a float are another number beside doubles.
    let is_widened = job.fact(other).dtype == Some(DType::F64)
        && value.fact.dtype.is_some_and(|it| it.is_float() && it != DType::F64);
    value
        .literal()
        .or_else(size)
        .filter(|_| adds_no_axis && !is_widened && value.fact.dtype != Some(DType::Bool))
}

fn combined(function: Arithmetic, dtype: DType, a: &str, b: &str) -> String {
    use Arithmetic::*;
    let symbol = match function {
        Div if !dtype.is_float() => return format!("torch.div({a}, {b}, rounding_mode=\"trunc\")"),
        Max => return format!("torch.maximum({a}, {b})"),
        Min => return format!("torch.minimum({a}, {b})"),
        Rem => return format!("torch.fmod({a}, {b})"),
        Add => "+",
        Sub => "-",
        Mul => "*",
        Div => "/",
        Pow => "**",
        Mod => "%",
        Equal => "==",
        Less => "<",
        Greater => ">",
        LessOrEqual => "<=",
        GreaterOrEqual => ">=",
        And | BitwiseAnd => "&",
        Or | BitwiseOr => "|",
        Xor | BitwiseXor => "^",
        ShiftLeft => "<<",
        ShiftRight => ">>",
    };
    format!("{a} {symbol} {b}")
}

fn pair(function: Arithmetic, job: &Job) -> Terms {
    use Arithmetic::*;
    let dtype = job.dtype(0)?;
    job.require(dtype != DType::U64, "of uint64")?;
    if function == Pow
        && !(dtype.is_float() && (dtype == job.dtype(1)? || beside(job, 1, 0).is_some()))
    {
        let wide = conversion(if dtype.is_float() || job.dtype(1)?.is_float() {
            DType::F64
        } else {
            DType::I64
        })?;
        return job.give(format!(
            "({}{wide} ** {}{wide}){}",
            job.tensor(0)?,
            job.tensor(1)?,
            conversion(dtype)?
        ));
    }
    let expression = match (function, beside(job, 0, 1), beside(job, 1, 0)) {
        (Max | Min, _, Some(bound)) if !bound.contains("nan") => {
            format!(
                "{}.clamp({}={bound})",
                widened(job, 0)?,
                if function == Max { "min" } else { "max" }
            )
        }
        (Max | Min, ..) => combined(function, dtype, &widened(job, 0)?, &widened(job, 1)?),
        (_, _, Some(number)) => combined(function, dtype, &widened(job, 0)?, &number),
        (Add | Sub | Mul, Some(number), _) => combined(function, dtype, &number, &widened(job, 1)?),
        // Python would multiply the number with a reciprocal, which rounds twice.
        (Div, Some(one), _) if one == "1.0" => combined(function, dtype, &one, &widened(job, 1)?),
        _ => combined(function, dtype, &widened(job, 0)?, &widened(job, 1)?),
    };
    narrowed(job, expression)
}

pub(super) fn binary(operator: &op::Binary, job: &Job) -> Terms {
    job.require(
        !matches!(operator.broadcast, Broadcast::Legacy { .. }),
        "that broadcasts from an axis",
    )?;
    pair(operator.function, job)
}

pub(super) fn shift(operator: &op::BitShift, job: &Job) -> Terms {
    pair(if operator.left { Arithmetic::ShiftLeft } else { Arithmetic::ShiftRight }, job)
}

pub(super) fn variadic(operator: &op::Variadic, job: &Job) -> Terms {
    match job.inputs.0.len() {
        1 => job.pass_on(),
        2 => pair(operator.function, job),
        count => {
            let mut total = widened(job, 0)?;
            for operand in 1..count - 1 {
                total = job.set(combined(
                    operator.function,
                    job.dtype(0)?,
                    &total,
                    &widened(job, operand)?,
                ));
            }
            narrowed(
                job,
                combined(operator.function, job.dtype(0)?, &total, &widened(job, count - 1)?),
            )
        }
    }
}

pub(super) fn clip(_: &op::Clip, job: &Job) -> Terms {
    let dtype = job.dtype(0)?;
    let (info, own) = (if dtype.is_float() { "finfo" } else { "iinfo" }, torch_type(dtype)?);
    // A bound that is left out is the type's finite limit.
    let number = |operand, side: &str| {
        job.inputs
            .get(operand)
            .map_or(Some(format!("torch.{info}({own}).{side}")), |it| it.literal())
    };
    let (x, low, high) = (job.tensor(0)?, number(1, "min"), number(2, "max"));
    if let (Some(low), Some(high)) = (&low, &high) {
        return job.give(format!("{x}.clamp({low}, {high})"));
    }
    let computed = |operand| -> Result<String> {
        Ok(job.tensor(operand)?
            + if job.fact(operand).rank() == Ok(0) { "" } else { ".reshape(())" })
    };
    let (low, high) = (low.map_or_else(|| computed(1), Ok)?, high.map_or_else(|| computed(2), Ok)?);
    job.give(format!("{x}.clamp(min={low}).clamp(max={high})"))
}

pub(super) fn prelu(operator: &op::PRelu, job: &Job) -> Terms {
    job.require(!operator.per_channel, "whose slopes do not broadcast")?;
    let x = job.tensor(0)?;
    job.give(format!("torch.where({x} < 0, {x} * {}, {x})", job.tensor(1)?))
}

pub(super) fn select(_: &op::Where, job: &Job) -> Terms {
    let number = |operand, other| beside(job, operand, other).or(beside(job, operand, 0));
    let (a, b) = match (number(1, 2), number(2, 1)) {
        (_, Some(b)) => (job.tensor(1)?, b),
        (Some(a), _) => (a, job.tensor(2)?),
        _ => (job.tensor(1)?, job.tensor(2)?),
    };
    job.give(format!("torch.where({}, {a}, {b})", job.tensor(0)?))
}
