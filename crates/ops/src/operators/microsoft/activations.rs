//! Activations, with the bias that comes before them.

use crate::operators::prelude::*;
use crate::operators::steps::*;
use crate::operators::{Binary, Unary};

/// The data's Fact, once the second operand has an element for each of its last axis.
fn biased(inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
    if let (Some(_), Ok(dims)) = (inputs.get(1), inputs[0].dims()) {
        let last = dims
            .last()
            .ok_or_else(|| fault!(Operands, "a scalar takes no bias").at_input(0, ""))?;
        expect_shape(inputs, 1, &[last])?;
    }
    Ok(vec![inputs[0].alike()])
}

/// The operands are the data and, optionally, a bias.
#[derive(Clone, Copy, Debug)]
pub struct Gelu {
    pub tanh: bool,
}

impl Operator for Gelu {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[Expansion {
            name: "the standard Gelu",
            build: |gelu, b, inputs| {
                let x = plus(b, inputs[0], inputs.get(1))?;
                b.add_all(Unary::Gelu { tanh: gelu.tanh }, [x])
            },
        }]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        Ok(Gelu { tanh: node.op_type() == "FastGelu" })
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        biased(inputs)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct QuickGelu {
    pub alpha: f32,
}

impl Operator for QuickGelu {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[Expansion {
            name: "the standard Swish",
            build: |gelu, b, inputs| b.add_all(Unary::Swish { alpha: gelu.alpha }, inputs),
        }]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        Ok(QuickGelu { alpha: node.float("alpha").unwrap_or(1.702) })
    }
}

/// The first half of the biased features, times the Gelu of the second.
#[derive(Clone, Copy, Debug)]
pub struct BiasSplitGelu;

impl Operator for BiasSplitGelu {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[Expansion {
            name: "one half times the Gelu of the other",
            build: |_, b, inputs| {
                let (x, half) = (b.add(Binary::ADD, inputs)?, part_size(b, inputs[1], 0, 2)?);
                let [left, right] = chunks(b, x, 2, half)?;
                let gate = b.add(Unary::Gelu { tanh: false }, [right])?;
                b.add_all(Binary::MUL, [left, gate])
            },
        }]
    }

    fn read(_: &mut Reader) -> Result<Self> {
        Ok(BiasSplitGelu)
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        biased(inputs)?;
        let [batch, tokens, hidden] = axes_of(inputs, 0)?;
        Ok(vec![inputs[0].reshaped(vec![batch, tokens, equal_part(&hidden, 2, 0)?])])
    }
}

/// The operands are the data, a bias and a residual.
#[derive(Clone, Copy, Debug)]
pub struct BiasAdd;

impl Operator for BiasAdd {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[Expansion {
            name: "an Add of the bias and one of the residual",
            build: |_, b, inputs| {
                let sum = plus(b, inputs[0], inputs.get(1))?;
                b.add_all(Binary::ADD, [sum, inputs[2]])
            },
        }]
    }

    fn read(_: &mut Reader) -> Result<Self> {
        Ok(BiasAdd)
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        expect_shape(inputs, 2, &axes_of::<3>(inputs, 0)?.each_ref())?;
        biased(inputs)
    }
}
