//! Affine, ImageScaler, ParametricSoftplus, Scale and ScaledTanh.

use crate::formula::{Term, Terms, formula};
use crate::operators::prelude::*;
use crate::operators::{Binary, Unary};

#[derive(Clone, Debug)]
pub enum Scaling {
    /// `factor * x + bias`.
    Affine { factor: f32, bias: f32 },
    /// The same for an image, with a bias for each channel.
    Image { factor: f32, biases: Vec<f32> },
    /// `outer * function(inner * x)`.
    Around { function: Unary, outer: f32, inner: f32 },
}

impl Scaling {
    fn spelled_out<'f>(&self, inputs: &Terms<'f>) -> Result<Vec<Term<'f>>> {
        let x = inputs[0];
        // The product stays even for a factor of 1, so that a node gives the result.
        let times = |factor: f32| x.apply(Binary::MUL, &[x.number(factor)]);
        Ok(vec![match self {
            &Scaling::Affine { factor, bias } => times(factor) + f64::from(bias),
            Scaling::Image { factor, biases } if biases.is_empty() => times(*factor),
            Scaling::Image { factor, biases } => {
                let biases = Tensor::new(&[biases.len(), 1, 1], biases.clone())?;
                times(*factor) + x.constant(biases).cast_like(x)
            }
            &Scaling::Around { function, outer, inner } => {
                (x * f64::from(inner)).map(function) * f64::from(outer)
            }
        }])
    }
}

impl Operator for Scaling {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[formula!("the arithmetic that it stands for", spelled_out)]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        let factor = node.float("scale").or(node.float("alpha"));
        Ok(match (node.op_type(), factor.unwrap_or(1.0), node.float("beta")) {
            ("Affine" | "Scale", factor, bias) => {
                Scaling::Affine { factor, bias: bias.unwrap_or(0.0) }
            }
            ("ImageScaler", factor, _) => {
                Scaling::Image { factor, biases: node.floats("bias").unwrap_or_default() }
            }
            (name, outer, Some(inner)) if factor.is_some() => {
                let function = if name == "ScaledTanh" { Unary::Tanh } else { Unary::Softplus };
                Scaling::Around { function, outer, inner }
            }
            (name, ..) => return Err(fault!(Form, "{name} has no default for `alpha` or `beta`")),
        })
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        if let Scaling::Image { biases, .. } = self {
            let channels = &dims_of_rank(inputs, 0, 4)?[1];
            if !biases.is_empty() {
                check_size(0, "the channel axis", channels, &biases.len().into())?;
            }
        }
        Ok(vec![inputs[0].alike()])
    }
}
