//! Convolutions and matrix products, fused with what stands around them.

use crate::operators::prelude::*;
use crate::operators::steps::*;
use crate::operators::{Activation, Broadcast, Clip, Conv, Gemm, MatMul, Unary};

fn activation_name<'a>(node: &Reader<'a>) -> Option<&'a str> {
    node.text("activation").filter(|name| !name.is_empty())
}

fn activation(
    name: &str,
    alpha: Option<f32>,
    beta: Option<f32>,
    gamma: Option<f32>,
) -> Result<Activation> {
    Ok(match (name, alpha, beta, gamma) {
        ("HardSwish", ..) => Activation::Plain(Unary::HardSwish),
        ("Selu", Some(alpha), _, Some(gamma)) => Activation::Plain(Unary::Selu { alpha, gamma }),
        ("ParametricSoftplus", Some(alpha), Some(beta), _) => {
            Activation::Scaled { function: Unary::Softplus, alpha, beta }
        }
        _ => Activation::named(name, &mut alpha.into_iter(), &mut beta.into_iter())
            .map_err(|fault| fault.at_attribute("activation", ""))?,
    })
}

/// The operands are those of Conv and, optionally, a residual that is added before the activation.
#[derive(Clone, Debug)]
pub struct FusedConv {
    pub conv: Conv,
    pub activation: Option<Activation>,
    pub clip: Option<[f32; 2]>,
}

impl FusedConv {
    fn unfused(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let y = b.add(self.conv.clone(), inputs.clone().with(3, None))?;
        let y = plus(b, y, inputs.get(3))?;
        if let Some([min, max]) = self.clip {
            let operands = [y, b.scalar(min, y)?, b.scalar(max, y)?];
            return b.add_all(Clip, operands);
        }
        Ok(vec![self.activation.map_or(Ok(y), |activation| activation.add_to(b, y))?])
    }
}

impl Operator for FusedConv {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[Expansion { name: "Conv and its activation", build: Self::unfused }]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        let parameters = node.floats("activation_params").unwrap_or_default();
        let [first, second] = [0, 1].map(|index| parameters.get(index).copied());
        let (activation, clip) = match (activation_name(node), &parameters[..]) {
            (None, _) => (None, None),
            (Some("Clip"), &[min, max]) => (None, Some([min, max])),
            (Some("Clip"), _) => {
                return Err(fault!(Form, "Clip needs two bounds").at_attribute("activation", ""));
            }
            (Some(name), _) => (Some(activation(name, first, second, None)?), None),
        };
        Ok(FusedConv { conv: Conv::read(node)?, activation, clip })
    }

    fn multiply_adds(&self, inputs: &Operands<&Fact>, output: &Fact) -> Result<Dim> {
        self.conv.multiply_adds(inputs, output)
    }
}

/// Conv with the channels last, in the weights too.
#[derive(Clone, Debug)]
pub struct NhwcConv {
    pub conv: Conv,
}

impl NhwcConv {
    fn between_transposes(
        &self,
        b: &mut Builder,
        inputs: &Operands<ValueId>,
    ) -> Result<Vec<ValueId>> {
        let (x, weights) = (channels_first(b, inputs[0])?, channels_first(b, inputs[1])?);
        let y = b.add(self.conv.clone(), inputs.clone().with(0, Some(x)).with(1, Some(weights)))?;
        Ok(vec![channels_last(b, y)?])
    }
}

impl Operator for NhwcConv {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[Expansion { name: "a Conv with the channels first", build: Self::between_transposes }]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        Ok(NhwcConv { conv: Conv::read(node)? })
    }

    fn multiply_adds(&self, inputs: &Operands<&Fact>, output: &Fact) -> Result<Dim> {
        self.conv.multiply_adds(inputs, output)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct FusedGemm {
    pub gemm: Gemm,
    pub activation: Option<Activation>,
}

impl Operator for FusedGemm {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[Expansion {
            name: "Gemm and its activation",
            build: |fused, b, inputs| {
                let y = b.add(fused.gemm, inputs)?;
                Ok(vec![fused.activation.map_or(Ok(y), |activation| activation.add_to(b, y))?])
            },
        }]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        let mut gemm = Gemm::read(node)?;
        // The version of this domain is not that of the old Gemm.
        gemm.broadcast = Broadcast::Numpy;
        let [alpha, beta, gamma] = ["activation_alpha", "activation_beta", "activation_gamma"]
            .map(|name| node.float(name));
        let activation = activation_name(node).map(|name| activation(name, alpha, beta, gamma));
        Ok(FusedGemm { gemm, activation: activation.transpose()? })
    }

    fn multiply_adds(&self, inputs: &Operands<&Fact>, output: &Fact) -> Result<Dim> {
        self.gemm.multiply_adds(inputs, output)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct FusedMatMul {
    pub alpha: f32,
    /// For each factor, whether its first axis moves behind the other axes of the stack.
    pub rotates_stack: [bool; 2],
    /// For each factor, whether its last two axes then change places.
    pub transposes: [bool; 2],
}

impl FusedMatMul {
    fn unfused(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let mut factors = [inputs[0], inputs[1]];
        for (side, factor) in factors.iter_mut().enumerate() {
            if !self.rotates_stack[side] && !self.transposes[side] {
                continue;
            }
            let rank = b.fact(*factor).rank()?;
            let mut order: Vec<_> = (0..rank).collect();
            if self.rotates_stack[side] {
                let fits = rank > 2 && b.fact(inputs[1 - side]).rank()? == rank;
                ensure!(fits, Operands, "a transposed batch needs factors of one rank above 2");
                order[..rank - 1].rotate_left(1);
            }
            if self.transposes[side] && rank >= 2 {
                order.swap(rank - 2, rank - 1);
            }
            *factor = transpose(b, *factor, &order)?;
        }
        let product = b.add(MatMul, factors)?;
        Ok(vec![scaled(b, product, self.alpha.into())?])
    }
}

impl Operator for FusedMatMul {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[Expansion { name: "Transpose, MatMul and Mul", build: Self::unfused }]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        let flag = |name| node.flag(name).unwrap_or(false);
        Ok(FusedMatMul {
            alpha: node.float("alpha").unwrap_or(1.0),
            rotates_stack: ["transBatchA", "transBatchB"].map(flag),
            transposes: ["transA", "transB"].map(flag),
        })
    }
}
