//! The activations that recurrent layers and fused operators name in an attribute.

use crate::operators::prelude::*;
use crate::operators::steps::scaled;
use crate::operators::{Binary, Unary};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Activation {
    Plain(Unary),
    /// `alpha * f(beta * x)`.
    Scaled {
        function: Unary,
        alpha: f32,
        beta: f32,
    },
    Affine {
        alpha: f32,
        beta: f32,
    },
}

impl Activation {
    /// Takes as many parameters as the function has. Those that have run out get their defaults.
    pub(crate) fn named(
        name: &str,
        alphas: &mut dyn Iterator<Item = f32>,
        betas: &mut dyn Iterator<Item = f32>,
    ) -> Result<Activation> {
        let mut alpha = |default| alphas.next().unwrap_or(default);
        Ok(Activation::Plain(match name.to_ascii_lowercase().as_str() {
            "relu" => Unary::Relu,
            "tanh" => Unary::Tanh,
            "sigmoid" => Unary::Sigmoid,
            "softsign" => Unary::Softsign,
            "softplus" => Unary::Softplus,
            "leakyrelu" => Unary::LeakyRelu { alpha: alpha(0.01) },
            "thresholdedrelu" => Unary::ThresholdedRelu { alpha: alpha(1.0) },
            "elu" => Unary::Elu { alpha: alpha(1.0) },
            "hardsigmoid" => {
                Unary::HardSigmoid { alpha: alpha(0.2), beta: betas.next().unwrap_or(0.5) }
            }
            "affine" => {
                return Ok(Activation::Affine {
                    alpha: alpha(1.0),
                    beta: betas.next().unwrap_or(0.0),
                });
            }
            "scaledtanh" => {
                let (Some(alpha), Some(beta)) = (alphas.next(), betas.next()) else {
                    return Err(fault!(Unsupported, "{name} has no default for alpha or beta"));
                };
                return Ok(Activation::Scaled { function: Unary::Tanh, alpha, beta });
            }
            _ => {
                return Err(fault!(
                    Unsupported,
                    "onnxsmith does not implement the activation {name:?}"
                ));
            }
        }))
    }

    pub(super) fn of(self, x: f64) -> f64 {
        match self {
            Activation::Plain(function) => function.of_float(x),
            Activation::Scaled { function, alpha, beta } => {
                f64::from(alpha) * function.of_float(f64::from(beta) * x)
            }
            Activation::Affine { alpha, beta } => f64::from(alpha) * x + f64::from(beta),
        }
    }

    pub(crate) fn add_to(self, b: &mut Builder, x: ValueId) -> Result<ValueId> {
        match self {
            Activation::Plain(function) => b.add(function, [x]),
            Activation::Scaled { function, alpha, beta } => {
                let argument = scaled(b, x, beta.into())?;
                let curve = b.add(function, [argument])?;
                scaled(b, curve, alpha.into())
            }
            Activation::Affine { alpha, beta } => {
                let product = scaled(b, x, alpha.into())?;
                b.with_scalar(Binary::ADD, product, beta)
            }
        }
    }
}
