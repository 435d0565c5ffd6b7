//! TensorScatter, which writes a run of steps into a cache, at a place of its own for each sample.

use crate::operators::prelude::*;
use crate::operators::{Binary, Expand, ScatterElements, Shape, compose};

const MODES: &[(&str, bool)] = &[("linear", false), ("circular", true)];

/// The operands are the cache, the update and, optionally, where each sample's run starts.
#[derive(Clone, Copy, Debug)]
pub struct TensorScatter {
    pub axis: i64,
    /// A run that reaches the end goes on at the start.
    pub circular: bool,
}

impl TensorScatter {
    fn as_scatter(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let (cache, update) = (inputs[0], inputs[1]);
        let (rank, axis) = (b.fact(cache).rank()?, b.fact(cache).axis(self.axis)?);
        let steps = compose::positions(b, update, axis as i64)?;
        let mut places = b.append_axes(steps, rank - 1 - axis)?;
        if let Some(&starts) = inputs.get(2) {
            let starts = b.append_axes(starts, rank - 1)?;
            places = b.add(Binary::ADD, [starts, places])?;
            if self.circular {
                let capacity = compose::size(b, cache, axis as i64)?;
                places = b.add(Binary::MOD, [places, capacity])?;
            }
        }
        let shape = Shape::of(b, update)?;
        let places = b.add(Expand, [places, shape])?;
        b.add_all(
            ScatterElements { axis: axis as i64, ..Default::default() },
            [cache, places, update],
        )
    }
}

impl Operator for TensorScatter {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[Expansion { name: "a ScatterElements of consecutive steps", build: Self::as_scatter }]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        Ok(TensorScatter {
            axis: node.int("axis").unwrap_or(-2),
            circular: node.choice("mode", MODES)?,
        })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        b.node("TensorScatter", inputs)
            .set("axis", self.axis)
            .set("mode", word_for(self.circular, MODES))
            .finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let (axis, cache) = (inputs[0].axis(self.axis)?, inputs[0].dims()?);
        if axis == 0 {
            return Err(
                fault!(Operands, "the steps cannot lie on the batch axis").at_attribute("axis", "")
            );
        }
        if let Ok(update) = inputs[1].dims() {
            let misfits = |i: usize| {
                if i == axis { update[i].exceeds(&cache[i]) } else { update[i].differs(&cache[i]) }
            };
            if update.len() != cache.len() || (0..cache.len()).any(misfits) {
                let fault =
                    fault!(Operands, "{} is no run along axis {axis} of {}", inputs[1], inputs[0]);
                return Err(fault.at_input(1, "").at_input(0, ""));
            }
        }
        check_one_per_sample(inputs, 2, &cache[0])?;
        Ok(vec![inputs[0].alike()])
    }
}
