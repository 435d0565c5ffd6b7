//! Which scale and zero point an element has: one for all, for each slice of an axis from opset
//! 13, or for each block along an axis from 21.

use crate::builder::NodeBuilder;
use crate::operators::compose::single;
use crate::operators::prelude::*;
use crate::operators::{Binary, Gather, steps};

/// A scale of one element serves the whole tensor, whatever this says.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Granularity {
    #[default]
    Tensor,
    Slices {
        axis: i64,
    },
    Blocks {
        axis: i64,
        size: usize,
    },
}

/// Bounds the size of a block, so that arithmetic on it does not overflow.
const LARGEST_BLOCK: i64 = 1 << 40;

impl Granularity {
    pub(super) fn read(node: &Reader) -> Result<Granularity> {
        let axis = node.int("axis").unwrap_or(1);
        Ok(match node.int("block_size").unwrap_or(0) {
            _ if node.opset < 13 => Granularity::Tensor,
            0 => Granularity::Slices { axis },
            size @ 1.. => Granularity::Blocks { axis, size: size.min(LARGEST_BLOCK) as usize },
            _ => {
                let fault = fault!(Operands, "`block_size` cannot be negative");
                return Err(fault.at_attribute("block_size", ""));
            }
        })
    }

    /// What it comes to with this scale.
    pub(super) fn with_scale(self, scale: &Fact) -> Granularity {
        let is_single = scale.fixed_len() == Some(1) && scale.rank().is_ok_and(|rank| rank <= 1);
        if is_single { Granularity::Tensor } else { self }
    }

    pub(super) fn write<'b, 'a>(self, node: NodeBuilder<'b, 'a>) -> NodeBuilder<'b, 'a> {
        match self {
            Granularity::Tensor => node,
            Granularity::Slices { axis } => node.set("axis", axis),
            Granularity::Blocks { axis, size } => {
                node.set("axis", axis).set("block_size", size as i64)
            }
        }
    }

    /// Checks the shapes of the scale and the zero point, which follow the data.
    pub(super) fn check(self, inputs: &Operands<&Fact>) -> Result<()> {
        let (x, scale) = (inputs[0], inputs[1]);
        let may_be_single = |dims: &[Dim]| dims.len() <= 1 && scale.fixed_len().is_none();
        let expected = match (self.with_scale(scale), x.dims()) {
            (Granularity::Tensor, _) => return check_single(inputs, 1..3),
            _ if scale.fixed_len() == Some(1) => return check_single(inputs, 2..3),
            _ if scale.dims().map_or(true, may_be_single) => return Ok(()),
            (_, Err(_)) => return Ok(()),
            (Granularity::Slices { axis }, Ok(dims)) => vec![dims[x.axis(axis)?].clone()],
            (Granularity::Blocks { axis, size }, Ok(dims)) => {
                let (mut blocks, axis) = (dims.to_vec(), x.axis(axis)?);
                blocks[axis] = dims[axis].ceil_div(size as i64);
                blocks
            }
        };
        let misfits = |fact: &&Fact| fact.dims().is_ok_and(|dims| shapes_differ(dims, &expected));
        match (1..3).find(|&index| inputs.get(index).is_some_and(misfits)) {
            Some(index) => {
                let shape = show_shape(&expected);
                let fault =
                    fault!(Operands, "the scale and the zero point must have the shape {shape}");
                Err(fault.at_input(index, ""))
            }
            None => Ok(()),
        }
    }

    /// Replaces each value by what `apply` makes of it and its parameter.
    pub(super) fn update<T: Copy>(
        self,
        values: &mut [T],
        shape: &[usize],
        parameters: &[T],
        apply: impl Fn(T, T) -> T,
    ) -> Result<()> {
        let each = |values: &mut [T], parameter: T| {
            values.iter_mut().for_each(|value| *value = apply(*value, parameter));
        };
        let (axis, block) = match self {
            Granularity::Slices { axis } if parameters.len() > 1 => (axis, None),
            Granularity::Blocks { axis, size } if parameters.len() > 1 => (axis, Some(size)),
            _ => {
                each(values, parameters[0]);
                return Ok(());
            }
        };
        let (_, size, inner) = walk::around(shape, normalize_axis(axis, shape.len())?);
        for (outer, values) in values.chunks_exact_mut(size * inner).enumerate() {
            let Some(block) = block else {
                values.chunks_exact_mut(inner).zip(parameters).for_each(|(run, &p)| each(run, p));
                continue;
            };
            let rows = parameters[outer * size.div_ceil(block) * inner..].chunks_exact(inner);
            for (values, row) in values.chunks_mut(block.min(size) * inner).zip(rows) {
                match *row {
                    [parameter] => each(values, parameter),
                    _ => values
                        .iter_mut()
                        .zip(row.iter().cycle())
                        .for_each(|(value, &parameter)| *value = apply(*value, parameter)),
                }
            }
        }
        Ok(())
    }

    /// The scale or the zero point in a shape that broadcasts to `x`.
    pub(crate) fn spread(self, b: &mut Builder, parameter: ValueId, x: ValueId) -> Result<ValueId> {
        match self {
            _ if b.fact(parameter).fixed_len() == Some(1) => single(b, parameter),
            Granularity::Tensor => single(b, parameter),
            Granularity::Slices { axis } => {
                let later_axes = match axis {
                    ..0 => axis.unsigned_abs() as usize - 1,
                    _ => b.fact(x).rank()? - 1 - b.fact(x).axis(axis)?,
                };
                b.fact(parameter).rank()?;
                b.append_axes(parameter, later_axes)
            }
            Granularity::Blocks { axis, size } => {
                let count = steps::size(b, x, axis)?;
                let positions = steps::indices(b, count)?;
                let blocks = b.with_scalar(Binary::DIV, positions, size as f64)?;
                b.add(Gather { axis }, [parameter, blocks])
            }
        }
    }
}
