//! Tile. At opset 1 it repeats one axis, and the count and the axis have the data's type.

use crate::operators::prelude::*;

/// The operands are the data and the count for each axis, or else the data, one count and its axis.
#[derive(Clone, Copy, Debug)]
pub struct Tile;

/// The count for each axis.
fn counts(inputs: &Operands<&Fact>) -> Result<Vec<Dim>> {
    let Some(axis) = inputs.get(2) else { return as_shape(inputs[1].sizes()?, 1) };
    check_single(inputs, 1..3)?;
    let mut counts = vec![Dim::ONE; inputs[0].rank()?];
    counts[inputs[0].axis(axis.ints()?[0])?] = inputs[1].ints()?[0].into();
    as_shape(counts, 1)
}

impl Operator for Tile {
    fn read(_: &mut Reader) -> Result<Self> {
        Ok(Tile)
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        if inputs.get(2).is_none() {
            return b.node("Tile", inputs).finish();
        }
        let counts = counts(&b.facts(inputs))?;
        let counts = b.ints(&counts.iter().filter_map(Dim::number).collect::<Vec<_>>());
        b.node("Tile", [inputs[0], counts]).finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let (x, dims) = (inputs[0], inputs[0].dims()?);
        let counts = match counts(inputs) {
            Err(fault) if !fault.is_invalid() => unknown_shape(dims.len()),
            counts => counts?,
        };
        let is_list = inputs.get(2).is_some() || inputs[1].rank().ok().is_none_or(|rank| rank == 1);
        if counts.len() != dims.len() || !is_list {
            return Err(fault!(Operands, "tiling {x} takes a list of {} counts", dims.len())
                .at_input(1, ""));
        }
        Ok(vec![x.reshaped(
            dims.iter().zip(counts).map(|(size, count)| (size * count).into_size()).collect(),
        )])
    }

    fn eval(&self, inputs: &Operands<Tensor>, job: &Job) -> Result<Vec<Tensor>> {
        let (x, shape) = (&inputs[0], job.shape(0)?);
        let sizes: Vec<_> =
            x.shape().iter().zip(&shape).flat_map(|(&own, full)| [full / own, own]).collect();
        let strides: Vec<_> =
            walk::strides(x.shape()).into_iter().flat_map(|stride| [0, stride]).collect();
        Ok(vec![walk::strided_copy(x, &sizes, 0, &strides)?.reshape(&shape)?])
    }

    fn moved_operands(&self) -> Positions<usize> {
        0..1
    }
}
