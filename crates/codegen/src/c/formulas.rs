//! The functions of one or two elements, as C expressions of variables.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI};

use onnxsmith_ops::operators::{Arithmetic, Unary};
use onnxsmith_tensor::DType;

use super::routine::Routine;
use super::scalar::{cast, is_signed, libm, real, type_of, wrapping_type};

pub(super) fn unary(function: Unary, dtype: DType, x: &str) -> String {
    let (own, wide) = (type_of(dtype), wrapping_type(dtype));
    match function {
        Unary::Not => format!("!{x}"),
        _ if dtype.is_float() => of_real(function, dtype, x),
        Unary::Abs | Unary::Relu if !is_signed(dtype) => x.to_owned(),
        Unary::Abs => format!("({own})({x} < 0 ? 0 - ({wide}){x} : ({wide}){x})"),
        Unary::Relu => format!("{x} < 0 ? 0 : {x}"),
        Unary::Neg => format!("({own})(0 - ({wide}){x})"),
        Unary::BitwiseNot => format!("({own})~{x}"),
        _ => {
            let result = of_real(function, DType::F64, &format!("(double){x}"));
            cast(&format!("({result})"), DType::F64, dtype)
        }
    }
}

pub(super) fn of_real(function: Unary, dtype: DType, x: &str) -> String {
    use Unary::*;
    let call = |name: &str, x: &str| format!("{}({x})", libm(name, dtype));
    let (number, given) = (|it: f64| real(it, dtype), |it: f32| real(it, dtype));
    let gate = |x: String| format!("({x} < 0 ? 0 : {x} > 1 ? 1 : {x})");
    let sigmoid = |x: &str| format!("(1 + {})", call("exp", &format!("-({x})")));
    let softplus = || {
        let tail = call("log1p", &call("exp", &format!("-{}", call("fabs", x))));
        format!("({x} > 0 ? {x} : 0) + {tail}")
    };
    match function {
        Abs => call("fabs", x),
        Round => call("nearbyint", x),
        Ceil | Floor | Sqrt | Exp | Log | Erf | Tanh | Sin | Cos | Tan | Asin | Acos | Atan
        | Sinh | Cosh | Asinh | Acosh | Atanh | Expm1 | Log1p => {
            call(&format!("{function:?}").to_lowercase(), x)
        }
        Neg => format!("-{x}"),
        Reciprocal => format!("1 / {x}"),
        Sigmoid => format!("1 / {}", sigmoid(x)),
        Swish { alpha } => format!("{x} / {}", sigmoid(&format!("{} * {x}", given(alpha)))),
        Softplus => softplus(),
        Mish => format!("{x} * {}", call("tanh", &softplus())),
        Softsign => format!("{x} / (1 + {})", call("fabs", x)),
        Relu => format!("{x} < 0 ? 0 : {x}"),
        LeakyRelu { alpha } => format!("{x} < 0 ? {} * {x} : {x}", given(alpha)),
        HardSigmoid { alpha, beta } => gate(format!("{} * {x} + {}", given(alpha), given(beta))),
        HardSwish => format!("{x} * {}", gate(format!("{x} / 6 + {}", number(0.5)))),
        Gelu { tanh: false } => {
            format!("{x} / 2 * {}", call("erfc", &format!("{x} * {}", number(-FRAC_1_SQRT_2))))
        }
        Gelu { tanh: true } => {
            let (linear, cubic) = (number(2.0 * FRAC_2_PI.sqrt()), number(0.044715));
            format!("{x} / {}", sigmoid(&format!("{linear} * ({x} + {cubic} * {x} * {x} * {x})")))
        }
        IsNaN => format!("isnan({x}) != 0"),
        IsInf { negative, positive } => {
            format!("isinf({x}) && ({x} < 0 ? {negative} : {positive})")
        }
        Not => format!("{x} == 0"),
        BitwiseNot => format!("-1 - {x}"),
        Sign => format!("{x} > 0 ? 1 : {x} < 0 ? -1 : {x} == 0 ? 0 : {x}"),
        Elu { alpha } => format!("{x} < 0 ? {} * {} : {x}", given(alpha), call("expm1", x)),
        Selu { alpha, gamma } => {
            format!("{} * ({})", given(gamma), of_real(Elu { alpha }, dtype, x))
        }
        Celu { alpha } => {
            let alpha = given(alpha);
            format!("{x} < 0 ? {alpha} * {} : {x}", call("expm1", &format!("{x} / {alpha}")))
        }
        ThresholdedRelu { alpha } => format!("{x} > {} ? {x} : 0", given(alpha)),
        Shrink { bias, threshold } => {
            let (bias, low, high) = (given(bias), given(-threshold), given(threshold));
            format!("{x} < {low} ? {x} + {bias} : {x} > {high} ? {x} - {bias} : 0")
        }
    }
}

/// The operands have one type, except in a power. A division of integers adds its check to `f`.
pub(super) fn binary(
    f: &mut Routine,
    function: Arithmetic,
    dtypes: [DType; 2],
    a: &str,
    b: &str,
) -> String {
    use Arithmetic::*;
    let (dtype, own) = (dtypes[0], type_of(dtypes[0]));
    let infix = |operator: &str| format!("{a} {operator} {b}");
    let or_nan = if dtype.is_float() { format!(" || isnan({a})") } else { String::new() };
    match function {
        Equal => infix("=="),
        Less => infix("<"),
        Greater => infix(">"),
        LessOrEqual => infix("<="),
        GreaterOrEqual => infix(">="),
        And => infix("&&"),
        Or => infix("||"),
        Xor => infix("!="),
        Max => format!("{a} > {b}{or_nan} ? {a} : {b}"),
        Min => format!("{a} < {b}{or_nan} ? {a} : {b}"),
        BitwiseAnd => format!("({own})({})", infix("&")),
        BitwiseOr => format!("({own})({})", infix("|")),
        BitwiseXor => format!("({own})({})", infix("^")),
        Pow if dtypes == [DType::F32; 2] => format!("{b} == 2 ? {a} * {a} : powf({a}, {b})"),
        Pow if dtypes.iter().any(|it| it.is_float()) => {
            cast(&format!("pow((double){a}, (double){b})"), DType::F64, dtype)
        }
        Add if dtype.is_float() => infix("+"),
        Sub if dtype.is_float() => infix("-"),
        Mul if dtype.is_float() => infix("*"),
        Div if dtype.is_float() => infix("/"),
        Rem if dtype.is_float() => format!("{}({a}, {b})", libm("fmod", dtype)),
        Mod if dtype.is_float() => format!("({own})ox_floored_remainder((double){a}, (double){b})"),
        _ => format!("({own})({})", of_integers(f, function, dtypes, a, b)),
    }
}

/// The result has yet to be cut to the operands' type.
fn of_integers(
    f: &mut Routine,
    function: Arithmetic,
    dtypes: [DType; 2],
    a: &str,
    b: &str,
) -> String {
    use Arithmetic::*;
    let (wide, has_sign) = (wrapping_type(dtypes[0]), is_signed(dtypes[0]));
    let wrapping = |operator: &str| format!("({wide}){a} {operator} ({wide}){b}");
    if matches!(function, Div | Rem | Mod) {
        f.fail_if(&format!("{b} == 0"), "DIVISION_BY_ZERO");
    }
    match function {
        Add => wrapping("+"),
        Sub => wrapping("-"),
        Mul => wrapping("*"),
        // The least integer over -1 is undefined in C.
        Div if has_sign => format!("{b} == -1 ? 0 - ({wide}){a} : ({wide})({a} / {b})"),
        Div => format!("{a} / {b}"),
        Rem if has_sign => format!("{b} == -1 ? 0 : {a} % {b}"),
        Mod if has_sign => format!("ox_modulo({a}, {b})"),
        Rem | Mod => format!("{a} % {b}"),
        Pow if is_signed(dtypes[1]) => {
            f.fail_if(&format!("{a} == 0 && {b} < 0"), "DIVISION_BY_ZERO");
            let base = format!("{b} < 0 ? (uint64_t)(1 / {a}) : (uint64_t){a}");
            format!("ox_power({base}, (uint64_t){b})")
        }
        Pow => format!("ox_power((uint64_t){a}, {b})"),
        ShiftLeft => format!("ox_shift_left((uint64_t){a}, (uint64_t){b})"),
        _ if has_sign => format!("ox_shift_signed({a}, (uint64_t){b})"),
        _ => format!("ox_shift_right({a}, {b})"),
    }
}
