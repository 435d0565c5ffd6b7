//! ScatterND and ScatterElements. In each, the operands are the data, the indices and the updates.

use super::addresses::Addresses;
use super::overwrite;
use crate::operators::prelude::*;
use crate::operators::{Expand, Flatten, GatherElements, GatherND, Shape, Update, compose};

/// Checks that the updates have the shape of what the indices select, as far as that is known.
fn check_updates(selected: Result<Vec<Dim>>, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
    match (selected, inputs[2].dims()) {
        (Err(fault), _) if fault.is_invalid() => Err(fault),
        (Ok(expected), Ok(given)) if shapes_differ(&expected, given) => {
            Err(fault!(Operands, "the updates must have the shape {}", show_shape(&expected))
                .at_input(2, ""))
        }
        _ => Ok(vec![inputs[0].alike()]),
    }
}

/// Scatters whole rows of a matrix, after combining the updates that meet in one.
fn by_rows(
    update: Update,
    addresses: Addresses,
    b: &mut Builder,
    inputs: &Operands<ValueId>,
) -> Result<Vec<ValueId>> {
    if b.fact(inputs[2]).fixed_len() == Some(0) {
        return Ok(vec![inputs[0]]);
    }
    let Addresses { matrix, rows } = addresses;
    let mut new = b.add(Flatten { axis: b.fact(rows).rank()? as i64 }, [inputs[2]])?;
    let mut rows = compose::reshape_to(b, rows, &[-1])?;
    if update != Update::Replace {
        (rows, new) = update.results_by_row(b, matrix, rows, new)?;
    }
    let (column, shape) = (b.append_axes(rows, 1)?, Shape::of(b, new)?);
    let places = b.add(Expand, [column, shape])?;
    let scattered = b.add(ScatterElements::default(), [matrix, places, new])?;
    let shape = Shape::of(b, inputs[0])?;
    Ok(vec![compose::reshape(b, scattered, shape)?])
}

#[derive(Clone, Copy, Debug, Default)]
pub struct ScatterND {
    pub update: Update,
}

impl ScatterND {
    fn as_gather(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        ensure!(
            self.update == Update::Replace,
            Unsupported,
            "it combines the updates with the data"
        );
        let (shape, indices) = overwrite::known_places(b, inputs)?;
        overwrite::as_gather(b, inputs, &shape, GatherND::default().blocks(&shape, &indices)?)
    }

    fn as_rows(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        by_rows(self.update, Addresses::of_blocks(b, inputs[0], inputs[1], 0)?, b, inputs)
    }
}

impl Operator for ScatterND {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[
            Expansion { name: "a plain scatter of the data's blocks", build: Self::as_rows },
            Expansion { name: "a Gather from the data and the updates", build: Self::as_gather },
        ]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        Ok(ScatterND { update: Update::read(node)? })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let indices = b.cast(inputs[1], DType::I64)?;
        b.node("ScatterND", [inputs[0], indices, inputs[2]])
            .set_some("reduction", self.update.attribute())
            .finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        check_updates(GatherND::default().selected_shape(inputs[0], inputs[1]), inputs)
    }

    fn eval(&self, inputs: &Operands<Tensor>, _: &Job) -> Result<Vec<Tensor>> {
        let (starts, block) = GatherND::default().blocks(inputs[0].shape(), &inputs[1])?;
        let targets: Vec<_> = starts.into_iter().flat_map(|start| start..start + block).collect();
        Ok(vec![self.update.apply(&inputs[0], &inputs[2], &targets)?])
    }
}

/// It is called Scatter at opsets 9 and 10.
#[derive(Clone, Copy, Debug, Default)]
pub struct ScatterElements {
    pub axis: i64,
    pub update: Update,
}

impl ScatterElements {
    fn as_gather(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let (shape, indices) = overwrite::known_places(b, inputs)?;
        let offsets = GatherElements { axis: self.axis }.offsets(&shape, &indices)?;
        overwrite::as_gather(b, inputs, &shape, (offsets, 1))
    }

    fn as_rows(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        by_rows(self.update, Addresses::of_elements(b, inputs[0], inputs[1], self.axis)?, b, inputs)
    }
}

impl Operator for ScatterElements {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        match self.update {
            Update::Replace => &[Expansion {
                name: "a Gather from the elements and the updates",
                build: Self::as_gather,
            }],
            _ => &[Expansion { name: "a plain scatter of combined updates", build: Self::as_rows }],
        }
    }

    fn read(node: &mut Reader) -> Result<Self> {
        Ok(ScatterElements { axis: node.int("axis").unwrap_or(0), update: Update::read(node)? })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let name = if b.opset() < 11 { "Scatter" } else { "ScatterElements" };
        let axis = b.axis(self.axis, inputs[0])?;
        b.node(name, inputs)
            .set("axis", axis)
            .set_some("reduction", self.update.attribute())
            .finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        check_updates(
            GatherElements { axis: self.axis }.selected_shape(inputs[0], inputs[1]),
            inputs,
        )
    }

    fn eval(&self, inputs: &Operands<Tensor>, _: &Job) -> Result<Vec<Tensor>> {
        let targets = GatherElements { axis: self.axis }.offsets(inputs[0].shape(), &inputs[1])?;
        Ok(vec![self.update.apply(&inputs[0], &inputs[2], &targets)?])
    }
}
