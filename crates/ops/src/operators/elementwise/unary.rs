//! The functions of one element, activations among them.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI};

use crate::operators::prelude::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unary {
    Abs,
    Neg,
    Ceil,
    Floor,
    Round,
    Sqrt,
    Reciprocal,
    Exp,
    Log,
    Erf,
    Tanh,
    Sigmoid,
    Softplus,
    Relu,
    LeakyRelu { alpha: f32 },
    HardSigmoid { alpha: f32, beta: f32 },
    HardSwish,
    Gelu { tanh: bool },
    IsNaN,
    Not,
    Sin,
    Cos,
    Tan,
    Asin,
    Acos,
    Atan,
    Sinh,
    Cosh,
    Asinh,
    Acosh,
    Atanh,
    Expm1,
    Log1p,
    Sign,
    Mish,
    Softsign,
    BitwiseNot,
    IsInf { negative: bool, positive: bool },
    Elu { alpha: f32 },
    Selu { alpha: f32, gamma: f32 },
    Celu { alpha: f32 },
    Swish { alpha: f32 },
    ThresholdedRelu { alpha: f32 },
    Shrink { bias: f32, threshold: f32 },
}

use Unary::*;

/// The members that have no attributes.
const PLAIN: &[(&str, Unary)] = &[
    ("Abs", Abs),
    ("Neg", Neg),
    ("Ceil", Ceil),
    ("Floor", Floor),
    ("Round", Round),
    ("Sqrt", Sqrt),
    ("Reciprocal", Reciprocal),
    ("Exp", Exp),
    ("Log", Log),
    ("Erf", Erf),
    ("Tanh", Tanh),
    ("Sigmoid", Sigmoid),
    ("Softplus", Softplus),
    ("Relu", Relu),
    ("HardSwish", HardSwish),
    ("IsNaN", IsNaN),
    ("Not", Not),
    ("Sin", Sin),
    ("Cos", Cos),
    ("Tan", Tan),
    ("Asin", Asin),
    ("Acos", Acos),
    ("Atan", Atan),
    ("Sinh", Sinh),
    ("Cosh", Cosh),
    ("Asinh", Asinh),
    ("Acosh", Acosh),
    ("Atanh", Atanh),
    ("Expm1", Expm1),
    ("Log1p", Log1p),
    ("Sign", Sign),
    ("Mish", Mish),
    ("Softsign", Softsign),
    ("BitwiseNot", BitwiseNot),
];

pub(super) const GELU_FORMS: &[(&str, bool)] = &[("none", false), ("tanh", true)];
pub(super) const GELU_CUBIC: f64 = 0.044715;

impl Unary {
    pub(crate) fn of_float(self, x: f64) -> f64 {
        match self {
            Abs => x.abs(),
            Neg => -x,
            Ceil => x.ceil(),
            Floor => x.floor(),
            Round => x.round_ties_even(),
            Sqrt => x.sqrt(),
            Reciprocal => x.recip(),
            Exp => x.exp(),
            Log => x.ln(),
            Erf => libm::erf(x),
            Tanh => x.tanh(),
            Sigmoid => 1.0 / (1.0 + (-x).exp()),
            Softplus => x.max(0.0) + (-x.abs()).exp().ln_1p(),
            Relu if x < 0.0 => 0.0,
            LeakyRelu { alpha } if x < 0.0 => f64::from(alpha) * x,
            Relu | LeakyRelu { .. } => x,
            HardSigmoid { alpha, beta } => (f64::from(alpha) * x + f64::from(beta)).clamp(0.0, 1.0),
            HardSwish => x * (x / 6.0 + 0.5).clamp(0.0, 1.0),
            Gelu { tanh: false } => 0.5 * x * (1.0 + libm::erf(x * FRAC_1_SQRT_2)),
            Gelu { tanh: true } => {
                0.5 * x * (1.0 + (FRAC_2_PI.sqrt() * (x + GELU_CUBIC * x * x * x)).tanh())
            }
            IsNaN => x.is_nan().into(),
            Not => (x == 0.0).into(),
            Sin => x.sin(),
            Cos => x.cos(),
            Tan => x.tan(),
            Asin => x.asin(),
            Acos => x.acos(),
            Atan => x.atan(),
            Sinh => x.sinh(),
            Cosh => x.cosh(),
            Asinh => libm::asinh(x),
            Acosh if x < 1.0 => f64::NAN,
            Acosh => libm::acosh(x),
            Atanh => libm::atanh(x),
            Expm1 => x.exp_m1(),
            Log1p => x.ln_1p(),
            Sign if x == 0.0 => 0.0,
            Sign => x.signum(),
            Mish => x * Softplus.of_float(x).tanh(),
            Softsign => x / (1.0 + x.abs()),
            BitwiseNot => -1.0 - x,
            IsInf { negative, positive } => {
                (x.is_infinite() && if x < 0.0 { negative } else { positive }).into()
            }
            Elu { alpha } if x < 0.0 => f64::from(alpha) * x.exp_m1(),
            Celu { alpha } if x < 0.0 => f64::from(alpha) * (x / f64::from(alpha)).exp_m1(),
            Elu { .. } | Celu { .. } => x,
            Selu { alpha, gamma } => f64::from(gamma) * Elu { alpha }.of_float(x),
            Swish { alpha } => x * Sigmoid.of_float(f64::from(alpha) * x),
            ThresholdedRelu { alpha } if x > f64::from(alpha) => x,
            Shrink { bias, threshold } if x < -f64::from(threshold) => x + f64::from(bias),
            Shrink { bias, threshold } if x > f64::from(threshold) => x - f64::from(bias),
            ThresholdedRelu { .. } | Shrink { .. } => 0.0,
        }
    }
}

impl Operator for Unary {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        self.formulas()
    }

    fn read(node: &mut Reader) -> Result<Self> {
        let alpha = |default| node.float("alpha").unwrap_or(default);
        Ok(match node.op_type() {
            "LeakyRelu" => LeakyRelu { alpha: alpha(0.01) },
            "HardSigmoid" => {
                HardSigmoid { alpha: alpha(0.2), beta: node.float("beta").unwrap_or(0.5) }
            }
            "Gelu" => Gelu { tanh: node.choice("approximate", GELU_FORMS)? },
            "IsInf" => IsInf {
                negative: node.flag("detect_negative").unwrap_or(true),
                positive: node.flag("detect_positive").unwrap_or(true),
            },
            "Elu" => Elu { alpha: alpha(1.0) },
            "Selu" => {
                let defaults =
                    if node.opset < 6 { (1.6732, 1.0507) } else { (1.673_263_2, 1.050_701) };
                Selu { alpha: alpha(defaults.0), gamma: node.float("gamma").unwrap_or(defaults.1) }
            }
            "Celu" => Celu { alpha: alpha(1.0) },
            "Swish" => Swish { alpha: alpha(1.0) },
            "ThresholdedRelu" => ThresholdedRelu { alpha: alpha(1.0) },
            "Shrink" => Shrink {
                bias: node.float("bias").unwrap_or(0.0),
                threshold: node.float("lambd").unwrap_or(0.5),
            },
            _ => node.member(PLAIN),
        })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        match *self {
            LeakyRelu { alpha } => b.node("LeakyRelu", inputs).set("alpha", alpha),
            HardSigmoid { alpha, beta } => {
                b.node("HardSigmoid", inputs).set("alpha", alpha).set("beta", beta)
            }
            Gelu { tanh } => b.node("Gelu", inputs).set("approximate", word_for(tanh, GELU_FORMS)),
            IsInf { negative, positive } => b
                .node("IsInf", inputs)
                .set("detect_negative", negative)
                .set("detect_positive", positive),
            Elu { alpha } => b.node("Elu", inputs).set("alpha", alpha),
            Selu { alpha, gamma } => b.node("Selu", inputs).set("alpha", alpha).set("gamma", gamma),
            Celu { alpha } => b.node("Celu", inputs).set("alpha", alpha),
            Swish { alpha } => b.node("Swish", inputs).set("alpha", alpha),
            ThresholdedRelu { alpha } => b.node("ThresholdedRelu", inputs).set("alpha", alpha),
            Shrink { bias, threshold } => {
                b.node("Shrink", inputs).set("bias", bias).set("lambd", threshold)
            }
            plain => b.node(word_for(plain, PLAIN), inputs),
        }
        .finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let x = inputs[0];
        Ok(vec![match self {
            IsNaN | IsInf { .. } => Fact::new(DType::Bool, x.shape.clone()),
            Neg if matches!(x.contents, crate::Contents::Sizes(_)) => {
                x.alike().with_sizes(x.sizes()?.iter().map(|size| size * -1).collect())
            }
            _ => x.alike(),
        }])
    }

    fn eval(&self, inputs: &Operands<Tensor>, job: &Job) -> Result<Vec<Tensor>> {
        let (x, dtype) = (&inputs[0], inputs[0].dtype());
        let on_integers = |apply: fn(i64) -> i64| {
            Tensor::new(x.shape(), x.to_vec()?.into_iter().map(apply).collect())?.cast(dtype)
        };
        Ok(vec![match self {
            IsNaN | IsInf { .. } => {
                let found = x.to_vec()?.into_iter().map(|x| self.of_float(x) != 0.0);
                Tensor::new(x.shape(), found.collect())?
            }
            _ if dtype == DType::F32 => {
                let mut values = x.read_once::<f32>()?.into_owned();
                job.context.cpu.for_each_chunk(&mut values, walk::ELEMENTS_PER_TASK, |_, part| {
                    part.iter_mut().for_each(|x| *x = self.of_float(f64::from(*x)) as f32);
                });
                Tensor::new(x.shape(), values)?
            }
            _ if dtype.is_float() => walk::map_floats(x, &|x| self.of_float(x))?,
            // Double precision would round large integers.
            Abs if dtype == DType::U64 => x.clone(),
            Abs => on_integers(i64::wrapping_abs)?,
            Neg => on_integers(i64::wrapping_neg)?,
            BitwiseNot => on_integers(|x| !x)?,
            Relu => on_integers(|x| x.max(0))?,
            _ => walk::map_floats(&x.cast(DType::F64)?, &|x| self.of_float(x))?.cast(dtype)?,
        }])
    }
}
