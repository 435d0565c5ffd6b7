//! GeGLU and SwiGLU: an activation of one operand, times another of the same shape.

use super::broadcast::equal_shape;
use super::unary::GELU_FORMS;
use crate::operators::compose::in_single_precision;
use crate::operators::prelude::*;
use crate::operators::{Binary, Unary};

/// The operands are the gate and the value.
#[derive(Clone, Copy, Debug)]
pub struct Gated {
    pub activation: Unary,
}

impl Gated {
    fn as_product(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        in_single_precision(b, inputs, |b, inputs| {
            let gate = b.add(self.activation, [inputs[0]])?;
            b.add(Binary::MUL, [gate, inputs[1]])
        })
    }
}

impl Operator for Gated {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[Expansion { name: "an activation and a Mul", build: Self::as_product }]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        let activation = match node.op_type() {
            "GeGLU" => Unary::Gelu { tanh: node.choice("approximate", GELU_FORMS)? },
            _ => Unary::Swish { alpha: node.float("alpha").unwrap_or(1.0) },
        };
        Ok(Gated { activation })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        match self.activation {
            Unary::Gelu { tanh } => {
                b.node("GeGLU", inputs).set("approximate", word_for(tanh, GELU_FORMS)).finish()
            }
            Unary::Swish { alpha } => b.node("SwiGLU", inputs).set("alpha", alpha).finish(),
            other => Err(fault!(Unsupported, "no operator gates with {other:?}")),
        }
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        Ok(vec![inputs[0].reshaped(equal_shape(inputs)?)])
    }
}
