//! RotaryEmbedding, which exists from opset 23.

use super::heads::{head_axes, pack, unpack};
use crate::operators::elementwise::broadcast::check_stretches;
use crate::operators::prelude::*;
use crate::operators::steps::*;
use crate::operators::{Binary, Gather};

const POSITIONS: usize = 3;

/// The operands are the data, the cosines, the sines and, optionally, each token's row of those.
#[derive(Clone, Copy, Debug, Default)]
pub struct RotaryEmbedding {
    /// For data of rank 3.
    pub heads: Option<i64>,
    /// How many of a head's features turn. The default is all.
    pub rotated: Option<i64>,
    /// Neighbours form the pairs, and not the two halves.
    pub interleaved: bool,
}

impl RotaryEmbedding {
    fn spelled_out(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let is_packed = b.fact(inputs[0]).rank()? == 3;
        let x = match self.heads {
            Some(heads) if is_packed => unpack(b, inputs[0], heads)?,
            _ => inputs[0],
        };
        let table = |b: &mut Builder, table: ValueId| {
            let rows = inputs
                .get(POSITIONS)
                .map_or(Ok(table), |&rows| b.add(Gather { axis: 0 }, [table, rows]))?;
            unsqueeze(b, rows, &[if is_packed { 2 } else { 1 }])
        };
        let (cos, sin) = (table(b, inputs[1])?, table(b, inputs[2])?);
        let partial = self.rotated.filter(|&rotated| Some(rotated) != fixed_size(b, x, 3));
        let width = match partial {
            Some(rotated) => b.ints(&[rotated]),
            None => size(b, x, 3)?,
        };
        let pairs = b.with_scalar(Binary::DIV, width, 2)?;
        let [real, imaginary] = if self.interleaved {
            let [turning] = if partial.is_some() { chunks(b, x, 3, width)? } else { [x] };
            let sizes = [pairs, b.ints(&[2])];
            let paired = reshape_after(b, turning, 3, &sizes)?;
            [pick(b, paired, 4, 0)?, pick(b, paired, 4, 1)?]
        } else {
            chunks(b, x, 3, pairs)?
        };
        let combine = |b: &mut Builder, how: Binary, [first, second]: [ValueId; 2]| {
            let terms =
                [b.add(Binary::MUL, [real, first])?, b.add(Binary::MUL, [imaginary, second])?];
            b.add(how, terms)
        };
        let mut pieces =
            vec![combine(b, Binary::SUB, [cos, sin])?, combine(b, Binary::ADD, [sin, cos])?];
        if self.interleaved {
            let paired = stack(b, &pieces, 4)?;
            pieces = vec![reshape_after(b, paired, 3, &[width])?];
        }
        if partial.is_some() {
            let bounds = [width, b.ints(&[END])];
            pieces.push(slice(b, x, 3, bounds)?);
        }
        let y = concat(b, &pieces, 3)?;
        Ok(vec![if is_packed { pack(b, y)? } else { y }])
    }
}

impl Operator for RotaryEmbedding {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[Expansion { name: "products with the cosines and sines", build: Self::spelled_out }]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        Ok(RotaryEmbedding {
            heads: node.count("num_heads", 0)?.filter(|&heads| heads > 0),
            rotated: node.count("rotary_embedding_dim", 0)?.filter(|&rotated| rotated > 0),
            interleaved: node.flag("interleaved").unwrap_or(false),
        })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        b.node("RotaryEmbedding", inputs)
            .set_flag("interleaved", self.interleaved)
            .set_some("num_heads", self.heads)
            .set_some("rotary_embedding_dim", self.rotated)
            .finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let [batch, _, tokens, features] = head_axes(inputs, 0, self.heads)?;
        let rotated = self.rotated.map_or(features.clone(), Dim::from);
        if rotated.exceeds(&features) {
            return Err(fault!(Operands, "a head has only {features} features")
                .at_attribute("rotary_embedding_dim", ""));
        }
        let pairs = equal_part(&rotated, 2, 0)?;
        if inputs.get(POSITIONS).is_some() {
            let [rows, _] = axes_of(inputs, 1)?;
            (1..3).try_for_each(|table| expect_shape(inputs, table, &[&rows, &pairs]))?;
            check_stretches(POSITIONS, &axes_of::<2>(inputs, POSITIONS)?, &[batch, tokens])?;
        } else {
            let [sequences, rows, _] = axes_of(inputs, 1)?;
            (1..3)
                .try_for_each(|table| expect_shape(inputs, table, &[&sequences, &rows, &pairs]))?;
            check_stretches(1, &[sequences, rows], &[batch, tokens])?;
        }
        Ok(vec![inputs[0].alike()])
    }
}
