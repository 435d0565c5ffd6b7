//! GatherBlockQuantized: a Gather from a table that has a scale for each block of one axis.
//!
//! Unlike in Gather, an index that is out of range gives zeros.

use super::bytes::{decoded, first, middle_code, per_byte, read_code_type};
use crate::operators::conversion::as_floats;
use crate::operators::prelude::*;
use crate::operators::{Binary, Expand, Gather, Granularity, Where};

/// The operands are the table, the indices, the scales and, optionally, the zero points.
#[derive(Clone, Copy, Debug)]
pub struct GatherBlockQuantized {
    gather_axis: i64,
    quantize_axis: i64,
    /// 0 stands for the whole axis.
    block: usize,
    /// What a table of bytes holds along its last axis.
    codes: DType,
}

/// Where to gather, if that is done before the dequantisation.
type Choice = Option<(Gather, ValueId)>;

fn chosen(b: &mut Builder, table: ValueId, choice: Choice) -> Result<ValueId> {
    choice.map_or(Ok(table), |(gather, indices)| b.add(gather, [table, indices]))
}

fn fixed(dims: &[Dim]) -> Result<Vec<usize>> {
    let sizes: Option<_> = dims.iter().map(Dim::size).collect();
    sizes.ok_or_else(|| fault!(Undecided, "it needs a table of fixed size"))
}

impl GatherBlockQuantized {
    /// How many elements one of the operand's stands for.
    fn packing(&self, operand: &Fact) -> Result<usize> {
        Ok(if operand.known_dtype()? == DType::U8 { per_byte(self.codes) } else { 1 })
    }

    /// The shapes of the unpacked table and of its scales, and the size of a block.
    fn shapes(&self, table: &Fact) -> Result<(Vec<Dim>, Vec<Dim>, usize)> {
        let (mut dims, axis) = (table.dims()?.to_vec(), table.axis(self.quantize_axis)?);
        let last = dims.len() - 1;
        dims[last] = &dims[last] * self.packing(table)?;
        let mut blocks = dims.clone();
        blocks[axis] =
            if self.block == 0 { Dim::ONE } else { dims[axis].ceil_div(self.block as i64) };
        Ok((dims, blocks, if self.block == 0 { i32::MAX as usize } else { self.block }))
    }

    /// The chosen elements of the table or of the zero points, as floats. Rows stay packed until
    /// they are chosen.
    fn elements(&self, b: &mut Builder, operand: ValueId, choice: Choice) -> Result<ValueId> {
        let (fact, dtype) = (b.fact(operand), b.fact(operand).known_dtype()?);
        let has_whole_bytes =
            |tensor: &&Tensor| tensor.shape().last().is_some_and(|row| row % per_byte(dtype) == 0);
        let (bytes, dtype) = match fact.tensor().filter(has_whole_bytes) {
            _ if dtype == DType::U8 => (operand, self.codes),
            Some(tensor) => {
                let mut shape = tensor.shape().to_vec();
                shape[tensor.rank() - 1] /= per_byte(dtype);
                (b.constant(tensor.reinterpret(DType::U8, &shape)?), dtype)
            }
            None => {
                let floats = as_floats(b, operand)?;
                return chosen(b, floats, choice);
            }
        };
        let bytes = chosen(b, bytes, choice)?;
        decoded(b, bytes, dtype)
    }

    fn as_standard(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        self.infer(&b.facts(inputs))?;
        let table = b.fact(inputs[0]);
        let (gathered, mut blocked) =
            (table.axis(self.gather_axis)?, table.axis(self.quantize_axis)?);
        let (dims, blocks, size) = self.shapes(table)?;
        let (dims, blocks, is_bytes) =
            (fixed(&dims)?, fixed(&blocks)?, table.dtype == Some(DType::U8));
        let (indices, is_inside) = held_inside(b, inputs[1], dims[gathered])?;
        let (gather, later_axes) = (Gather { axis: gathered as i64 }, dims.len() - 1 - gathered);
        let choice = (gathered != blocked && later_axes > 0).then_some((gather, indices));
        if choice.is_some() && blocked > gathered {
            blocked = blocked + b.fact(indices).rank()? - 1;
        }
        let granularity = Granularity::Blocks { axis: blocked as i64, size };

        let mut y = self.elements(b, inputs[0], choice)?;
        if let Some(&zeros) = inputs.get(3) {
            let zeros = self.elements(b, zeros, choice)?;
            let zeros = first(b, zeros, b.fact(zeros).rank()? - 1, blocks[blocks.len() - 1])?;
            let zeros = granularity.spread(b, zeros, y)?;
            y = b.add(Binary::SUB, [y, zeros])?;
        } else if is_bytes {
            y = b.with_scalar(Binary::SUB, y, middle_code(self.codes))?;
        }
        let mut scales = inputs[2];
        if b.fact(scales).fixed_shape().as_ref() != Some(&blocks) {
            let shape = b.ints(&blocks.iter().map(|&size| size as i64).collect::<Vec<_>>());
            scales = b.add(Expand, [scales, shape])?;
        }
        let scales = chosen(b, scales, choice)?;
        let scales = b.cast(scales, DType::F32)?;
        let scales = granularity.spread(b, scales, y)?;
        let y = b.add(Binary::MUL, [y, scales])?;
        let y = chosen(b, y, choice.is_none().then_some((gather, indices)))?;
        let operands = [b.append_axes(is_inside, later_axes)?, y, b.scalar(0, y)?];
        let y = b.add(Where, operands)?;
        Ok(vec![b.cast(y, b.fact(inputs[2]).known_dtype()?)?])
    }
}

/// The indices with 0 in place of those that are out of range, and which are not.
fn held_inside(b: &mut Builder, indices: ValueId, size: usize) -> Result<(ValueId, ValueId)> {
    let indices = b.cast(indices, DType::I64)?;
    let is_above = b.with_scalar(Binary::GREATER, indices, -1.0 - size as f64)?;
    let is_below = b.with_scalar(Binary::LESS, indices, size as f64)?;
    let is_inside = b.add(Binary::AND, [is_above, is_below])?;
    let factors = b.cast(is_inside, DType::I64)?;
    let indices = b.add(Binary::MUL, [indices, factors])?;
    Ok((indices, is_inside))
}

impl Operator for GatherBlockQuantized {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[Expansion { name: "a Gather whose result is dequantised", build: Self::as_standard }]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        let block = node.int("block_size").unwrap_or(128);
        if block != 0 && !((16..1 << 30).contains(&block) && block.count_ones() == 1) {
            let fault = fault!(Operands, "`block_size` must be 0, or a power of two from 16 on");
            return Err(fault.at_attribute("block_size", ""));
        }
        Ok(GatherBlockQuantized {
            gather_axis: node.int("gather_axis").unwrap_or(0),
            quantize_axis: node.int("quantize_axis").unwrap_or(1),
            block: block as usize,
            codes: read_code_type(node)?,
        })
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let (table, scales) = (inputs[0], inputs[2]);
        let (axis, (dims, mut blocks, _)) = (table.axis(self.gather_axis)?, self.shapes(table)?);
        let may_stretch = table.known_dtype()?.is_float();
        let stretched = |(own, full): (&Dim, &Dim)| {
            if may_stretch && *own == Dim::ONE { own.clone() } else { full.clone() }
        };
        let misfit = |index: usize, shape: &[Dim]| {
            fault!(Operands, "this operand must have the shape {}", show_shape(shape))
                .at_input(index, "")
        };
        if let Ok(own) = scales.dims() {
            let expected: Vec<Dim> = own.iter().zip(&blocks).map(stretched).collect();
            if own.len() != blocks.len() || shapes_differ(own, &expected) {
                return Err(misfit(2, &blocks));
            }
        }
        if let Some(Ok(own)) = inputs.get(3).map(|zeros| zeros.dims()) {
            blocks[dims.len() - 1] = blocks[dims.len() - 1].ceil_div(self.packing(table)? as i64);
            if shapes_differ(own, &blocks) {
                return Err(misfit(3, &blocks));
            }
        }
        let shape =
            inputs[1].dims().ok().map(|own| [&dims[..axis], own, &dims[axis + 1..]].concat());
        Ok(vec![Fact::new(scales.dtype, shape)])
    }
}
