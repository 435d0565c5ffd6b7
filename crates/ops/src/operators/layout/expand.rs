//! Expand, which broadcasts the data and a shape against each other.

use crate::operators::elementwise::broadcast::merge;
use crate::operators::prelude::*;
use crate::operators::{Tile, compose};

#[derive(Clone, Copy, Debug)]
pub struct Expand;

impl Expand {
    fn as_tile(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let (own, wanted) = (b.fact(inputs[0]).dims()?, b.fact(inputs[1]).ints()?);
        let rank = own.len().max(wanted.len());
        let mut counts = vec![1; rank];
        let own_from_end = own.iter().rev().chain(std::iter::repeat(&Dim::ONE));
        for ((count, &wanted), own) in
            counts.iter_mut().rev().zip(wanted.iter().rev()).zip(own_from_end)
        {
            ensure!(
                wanted == 1 || own.number().is_some(),
                Undecided,
                "it needs to know which sizes are 1"
            );
            *count = if *own == Dim::ONE { wanted } else { 1 };
        }
        let new_axes: Vec<_> = (0..(rank - own.len()) as i64).collect();
        let x = compose::unsqueeze(b, inputs[0], &new_axes)?;
        if counts.iter().all(|&count| count == 1) {
            return Ok(vec![x]);
        }
        let counts = b.ints(&counts);
        b.add_all(Tile, [x, counts])
    }
}

impl Operator for Expand {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[Expansion { name: "a Tile", build: Self::as_tile }]
    }

    fn read(_: &mut Reader) -> Result<Self> {
        Ok(Expand)
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        b.node("Expand", inputs).finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let wanted = as_shape(inputs[1].sizes()?, 1)?;
        let shape = merge(inputs[0].dims()?, &wanted).map_err(|(own, other)| {
            let fault =
                fault!(Operands, "{} does not expand to {}", inputs[0], show_shape(&wanted));
            fault.at_input(1, format!("size {other}")).at_input(0, format!("size {own}"))
        })?;
        Ok(vec![inputs[0].reshaped(shape)])
    }

    fn eval(&self, inputs: &Operands<Tensor>, job: &Job) -> Result<Vec<Tensor>> {
        Ok(vec![walk::broadcast_to(&inputs[0], &job.shape(0)?)?])
    }

    fn moved_operands(&self) -> Positions<usize> {
        0..1
    }
}
