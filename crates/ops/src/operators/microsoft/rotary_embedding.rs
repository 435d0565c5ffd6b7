//! RotaryEmbedding, which takes its operands in another order than the standard one.

use super::refuse_flags;
use crate::operators::prelude::*;
use crate::operators::steps::*;
use crate::operators::{self, Binary};

/// The operands are the data, the positions or only the first of them, the cosines and the sines.
#[derive(Clone, Copy, Debug)]
pub struct RotaryEmbedding(pub operators::RotaryEmbedding);

impl RotaryEmbedding {
    /// Without a number of heads, the tables are as wide as half a head.
    fn standard(&self, inputs: &Operands<&Fact>) -> Result<operators::RotaryEmbedding> {
        if self.0.heads.is_some() || inputs[0].rank()? != 3 {
            return Ok(self.0);
        }
        ensure!(self.0.rotated.is_none(), Operands, "`rotary_embedding_dim` needs `num_heads`");
        let ([_, _, hidden], [_, pairs]) = (axes_of(inputs, 0)?, axes_of(inputs, 2)?);
        let sizes = hidden.number().zip((pairs * 2).number());
        let (hidden, features) =
            sizes.ok_or_else(|| fault!(Undecided, "it needs a fixed number of heads"))?;
        let fits = hidden > 0 && hidden.checked_rem(features) == Some(0);
        ensure!(fits, Operands, "{hidden} features do not split into heads of {features}");
        Ok(operators::RotaryEmbedding { heads: Some(hidden / features), ..self.0 })
    }

    fn as_standard(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let (x, standard) = (inputs[0], self.standard(&b.facts(inputs))?);
        let mut positions = inputs[1];
        if b.fact(positions).rank()? < 2 {
            let (tokens, one) = (size(b, x, -2)?, b.ints(&[1]));
            let terms = [indices(b, tokens)?, reshape(b, positions, &[one])?];
            let (row, sizes) = (b.add(Binary::ADD, terms)?, [size(b, x, 0)?, tokens]);
            positions = expand(b, row, &sizes)?;
        }
        b.add_all(standard, [x, inputs[2], inputs[3], positions])
    }
}

impl Operator for RotaryEmbedding {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[Expansion { name: "the standard RotaryEmbedding", build: Self::as_standard }]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        refuse_flags(node, &["is_packed_batching"])?;
        if node.float("scale").is_some_and(|scale| scale != 1.0) {
            return Err(node.unimplemented("scale").at_attribute("scale", ""));
        }
        operators::RotaryEmbedding::read(node).map(RotaryEmbedding)
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        match crate::derive::infer(self, inputs) {
            Err(fault) if fault.is_invalid() => Err(fault),
            _ => Ok(vec![inputs[0].alike()]),
        }
    }
}
