//! Gather, GatherElements and GatherND. In each, the operands are the data and the indices.

use super::addresses::Addresses;
use super::entries::take_along;
use crate::operators::prelude::*;
use crate::operators::{Shape, compose, ranks};

#[derive(Clone, Copy, Debug)]
pub struct Gather {
    pub axis: i64,
}

impl Gather {
    fn of_matrices(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let (shape, data) = (ranks::result_shape(b, self, inputs)?, b.fact(inputs[0]));
        let (axis, is_vector) = (data.axis(self.axis)? as i64, data.rank()? == 1);
        let raised = [b.append_axes(inputs[0], is_vector.into())?, ranks::raise(b, inputs[1], 2)?];
        ensure!(raised != [inputs[0], inputs[1]], Unsupported, "both have two axes already");
        let found = b.add(Gather { axis }, raised)?;
        Ok(vec![ranks::reshape_as(b, found, &shape)?])
    }
}

impl Operator for Gather {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[Expansion { name: "a Gather whose operands have two axes", build: Self::of_matrices }]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        Ok(Gather { axis: node.int("axis").unwrap_or(0) })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let axis = b.axis(self.axis, inputs[0])?;
        b.node("Gather", inputs).set("axis", axis).finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let (axis, dims) = (inputs[0].axis(self.axis)?, inputs[0].dims()?);
        Ok(vec![inputs[0].reshaped([&dims[..axis], inputs[1].dims()?, &dims[axis + 1..]].concat())])
    }

    fn eval(&self, inputs: &Operands<Tensor>, job: &Job) -> Result<Vec<Tensor>> {
        let axis = job.inputs[0].axis(self.axis)?;
        let size = inputs[0].shape()[axis];
        let rows = job.inputs[1]
            .ints()?
            .into_iter()
            .map(|index| position(index, size))
            .collect::<Result<Vec<_>>>()?;
        Ok(vec![take_along(&inputs[0], axis, &rows)?.reshape(&job.shape(0)?)?])
    }

    fn moved_operands(&self) -> Positions<usize> {
        0..1
    }
}

#[derive(Clone, Copy, Debug)]
pub struct GatherElements {
    pub axis: i64,
}

impl GatherElements {
    /// The shape of all that the indices select.
    pub(super) fn selected_shape(&self, data: &Fact, indices: &Fact) -> Result<Vec<Dim>> {
        let (axis, sizes, shape) = (data.axis(self.axis)?, data.dims()?, indices.dims()?);
        let is_too_long = |i: usize| i != axis && shape[i].exceeds(&sizes[i]);
        if sizes.len() != shape.len() || (0..sizes.len()).any(is_too_long) {
            let fault =
                fault!(Operands, "indices of shape {} do not fit into {data}", show_shape(shape));
            return Err(fault.at_input(1, "").at_input(0, ""));
        }
        Ok(shape.to_vec())
    }

    /// Where each selected element is in the data.
    pub(super) fn offsets(&self, data: &[usize], indices: &Tensor) -> Result<Vec<usize>> {
        let (axis, mut strides) = (normalize_axis(self.axis, data.len())?, walk::strides(data));
        let step = std::mem::take(&mut strides[axis]) as usize;
        let locate = |(base, index)| Ok(base + position(index, data[axis])? * step);
        walk::offsets(indices.shape(), &strides)
            .into_iter()
            .zip(indices.to_vec()?)
            .map(locate)
            .collect()
    }

    fn as_gather(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let shape = Shape::of(b, inputs[1])?;
        Addresses::of_elements(b, inputs[0], inputs[1], self.axis)?.gather(b, shape)
    }
}

impl Operator for GatherElements {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[Expansion { name: "a Gather from the flattened data", build: Self::as_gather }]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        Ok(GatherElements { axis: node.int("axis").unwrap_or(0) })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let axis = b.axis(self.axis, inputs[0])?;
        b.node("GatherElements", inputs).set("axis", axis).finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        Ok(vec![inputs[0].reshaped(self.selected_shape(inputs[0], inputs[1])?)])
    }

    fn eval(&self, inputs: &Operands<Tensor>, _: &Job) -> Result<Vec<Tensor>> {
        let offsets = self.offsets(inputs[0].shape(), &inputs[1])?;
        Ok(vec![walk::take_blocks(&inputs[0], inputs[1].shape(), &offsets, 1)?])
    }

    fn moved_operands(&self) -> Positions<usize> {
        0..1
    }
}

/// Its indices may be int32 from opset 29.
#[derive(Clone, Copy, Debug, Default)]
pub struct GatherND {
    /// Leading axes that the data and the indices share, from opset 12.
    pub batch_axes: usize,
}

impl GatherND {
    /// The shape of all that the indices select.
    pub(crate) fn selected_shape(&self, data: &Fact, indices: &Fact) -> Result<Vec<Dim>> {
        let misfit = || {
            fault!(Operands, "the indices {indices} do not address {data}")
                .at_input(1, "")
                .at_input(0, "")
        };
        let (depth, lists) = indices.dims()?.split_last().ok_or_else(misfit)?;
        let depth =
            depth.size().ok_or_else(|| fault!(Undecided, "it needs the length of an index"))?;
        let block = data.dims()?.get(self.batch_axes.saturating_add(depth)..).ok_or_else(misfit)?;
        let batch = lists.get(..self.batch_axes).ok_or_else(misfit)?;
        if batch.iter().zip(data.dims()?).any(|(a, b)| a.differs(b)) {
            return Err(misfit());
        }
        Ok([lists, block].concat())
    }

    /// Where each selected block starts in the data, and the length of a block.
    pub(crate) fn blocks(&self, data: &[usize], indices: &Tensor) -> Result<(Vec<usize>, usize)> {
        let (lists, depth) =
            (&indices.shape()[..indices.rank() - 1], indices.shape()[indices.rank() - 1]);
        let (sizes, block) = data[self.batch_axes..].split_at(depth);
        let (block, per_batch): (usize, usize) =
            (block.iter().product(), lists[self.batch_axes..].iter().product());
        let indices = indices.to_vec::<i64>()?;
        let start = |list: usize| {
            let mut coordinates = indices[list * depth..].iter().zip(sizes);
            coordinates
                .try_fold(list / per_batch, |offset, (&index, &size)| {
                    Ok(offset * size + position(index, size)?)
                })
                .map(|offset| offset * block)
        };
        Ok(((0..lists.iter().product()).map(start).collect::<Result<_>>()?, block))
    }

    fn as_gather(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let (data, indices) = (b.fact(inputs[0]), b.fact(inputs[1]));
        let selected_rank = self.selected_shape(data, indices)?.len();
        let (rank, lists) = (data.rank()?, indices.rank()? - 1);
        let block_axes = rank - (selected_rank - lists)..rank;
        let sizes =
            [compose::sizes(b, inputs[1], 0..lists)?, compose::sizes(b, inputs[0], block_axes)?];
        let shape = compose::join(b, sizes)?;
        Addresses::of_blocks(b, inputs[0], inputs[1], self.batch_axes)?.gather(b, shape)
    }
}

impl Operator for GatherND {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[Expansion { name: "a Gather of the data's blocks", build: Self::as_gather }]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        let batch_axes = usize::try_from(node.int("batch_dims").unwrap_or(0));
        Ok(GatherND {
            batch_axes: batch_axes.map_err(|_| {
                fault!(Operands, "`batch_dims` cannot be negative").at_attribute("batch_dims", "")
            })?,
        })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let indices = b.cast(inputs[1], DType::I64)?;
        b.node("GatherND", [inputs[0], indices])
            .set_some("batch_dims", (self.batch_axes > 0).then_some(self.batch_axes as i64))
            .finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        Ok(vec![inputs[0].reshaped(self.selected_shape(inputs[0], inputs[1])?)])
    }

    fn eval(&self, inputs: &Operands<Tensor>, job: &Job) -> Result<Vec<Tensor>> {
        let (starts, block) = self.blocks(inputs[0].shape(), &inputs[1])?;
        Ok(vec![walk::take_blocks(&inputs[0], &job.shape(0)?, &starts, block)?])
    }

    fn moved_operands(&self) -> Positions<usize> {
        0..1
    }
}
