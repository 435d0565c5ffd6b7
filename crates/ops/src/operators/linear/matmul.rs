//! MatMul and MatMulInteger, with NumPy's rules for vectors and stacks of matrices.

use super::product::{check_depth, stacked_product};
use crate::operators::elementwise::broadcast::{check_stretches, merge};
use crate::operators::prelude::*;
use crate::operators::{Arithmetic, Binary, Concat, Expand, Slice, compose, ranks};

#[derive(Clone, Copy, Debug)]
pub struct MatMul;

fn product_shape(a: &Fact, b: &Fact) -> Result<Vec<Dim>> {
    let (a_stack, rows, a_depth) = match a.dims()? {
        [] => return Err(fault!(Operands, "a scalar is not a matrix").at_input(0, "")),
        [depth] => (&[][..], None, depth),
        [stack @ .., rows, depth] => (stack, Some(rows), depth),
    };
    let (b_stack, b_depth, columns) = match b.dims()? {
        [] => return Err(fault!(Operands, "a scalar is not a matrix").at_input(1, "")),
        [depth] => (&[][..], depth, None),
        [stack @ .., depth, columns] => (stack, depth, Some(columns)),
    };
    check_depth(a_depth, b_depth)?;
    let stack = merge(a_stack, b_stack).map_err(|(a, b)| {
        fault!(Operands, "stacks of {a} and of {b} matrices do not broadcast")
            .at_input(1, "")
            .at_input(0, "")
    })?;
    Ok(stack.into_iter().chain(rows.cloned()).chain(columns.cloned()).collect())
}

/// A vector on the left is a row, and one on the right is a column.
fn as_matrices(a: &Tensor, b: &Tensor) -> Result<(Tensor, Tensor)> {
    let a = if a.rank() == 1 { a.reshape(&[1, a.len()])? } else { a.clone() };
    let b = if b.rank() == 1 { b.reshape(&[b.len(), 1])? } else { b.clone() };
    Ok((a, b))
}

impl MatMul {
    fn of_matrices(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let [left, right] = [b.fact(inputs[0]).rank()?, b.fact(inputs[1]).rank()?];
        ensure!(left.min(right) == 1, Unsupported, "no operand is a vector");
        let operands =
            [ranks::raise(b, inputs[0], 2)?, b.append_axes(inputs[1], usize::from(right == 1))?];
        let product = b.add(MatMul, operands)?;
        if left == right {
            return Ok(vec![compose::single(b, product)?]);
        }
        Ok(vec![compose::squeeze(b, product, if left == 1 { -2 } else { -1 })?])
    }

    fn in_pieces(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        /// Accelerators commonly take so many channels.
        const WIDTH: usize = 8192;
        let columns = match b.fact(inputs[1]).dims()? {
            [_, .., columns] => columns.size().filter(|&size| (WIDTH + 1..1 << 24).contains(&size)),
            _ => None,
        };
        let columns = columns.ok_or_else(|| fault!(Unsupported, "it is not known to be wide"))?;
        let piece = |start: usize| {
            let part = compose::slice(b, inputs[1], -1, start as i64, (start + WIDTH) as i64)?;
            b.add(MatMul, [inputs[0], part])
        };
        let pieces = (0..columns).step_by(WIDTH).map(piece).collect::<Result<Operands<_>>>()?;
        b.add_all(Concat { axis: -1 }, pieces)
    }

    fn of_equal_stacks(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let (shape, mut operands) = (ranks::result_shape(b, self, inputs)?, [inputs[0], inputs[1]]);
        for operand in &mut operands {
            let [own @ .., _, _] = b.fact(*operand).dims()? else {
                return Err(fault!(Unsupported, "an operand is a vector"));
            };
            let stack = &shape[..shape.len().saturating_sub(2)];
            if own != stack {
                let sizes: Option<Vec<_>> =
                    stack.iter().map(Dim::number).chain([Some(1); 2]).collect();
                let sizes =
                    b.ints(&sizes.ok_or_else(|| fault!(Undecided, "it needs fixed stacks"))?);
                *operand = b.add(Expand, [*operand, sizes])?;
            }
        }
        ensure!(operands != [inputs[0], inputs[1]], Unsupported, "they are equal already");
        b.add_all(MatMul, operands)
    }
}

impl Operator for MatMul {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[
            Expansion { name: "a MatMul with a matrix for each vector", build: Self::of_matrices },
            Expansion { name: "a MatMul of equal stacks", build: Self::of_equal_stacks },
            Expansion { name: "a MatMul for each piece of the columns", build: Self::in_pieces },
        ]
    }

    fn read(_: &mut Reader) -> Result<Self> {
        Ok(MatMul)
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        b.node("MatMul", inputs).finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        Ok(vec![inputs[0].reshaped(product_shape(inputs[0], inputs[1])?)])
    }

    fn eval(&self, inputs: &Operands<Tensor>, job: &Job) -> Result<Vec<Tensor>> {
        let (a, b) = as_matrices(&inputs[0], &inputs[1])?;
        Ok(vec![stacked_product(job.context.cpu, &a, &b)?.reshape(&job.shape(0)?)?])
    }

    fn multiply_adds(&self, inputs: &Operands<&Fact>, output: &Fact) -> Result<Dim> {
        Ok(Dim::product(output.dims()?.iter().chain(inputs[0].dims()?.last())))
    }
}

/// The operands are two matrices of 8-bit integers and their optional zero points.
#[derive(Clone, Copy, Debug)]
pub struct MatMulInteger;

/// The shape in which a zero point broadcasts to its matrix. A list for the left one is a column.
fn zero_point_shape<T: Clone>(side: usize, shape: &[T], matrix_rank: usize, one: T) -> Vec<T> {
    match shape {
        [rows] if side == 0 && matrix_rank > 1 => vec![rows.clone(), one],
        _ => shape.to_vec(),
    }
}

impl MatMulInteger {
    fn as_wide_product(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let mut centred = |side: usize| {
            let matrix = b.cast(inputs[side], DType::I32)?;
            let Some(zero) = b.cast_like(inputs.get(side + 2), matrix)? else { return Ok(matrix) };
            let rank = b.fact(zero).rank()?;
            let shape = zero_point_shape(side, &vec![1; rank], b.fact(matrix).rank()?, 1);
            let zero = b.append_axes(zero, shape.len() - rank)?;
            b.add(Binary::SUB, [matrix, zero])
        };
        let operands = [centred(0)?, centred(1)?];
        b.add_all(MatMul, operands)
    }
}

impl Operator for MatMulInteger {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[Expansion { name: "a MatMul of 32-bit integers", build: Self::as_wide_product }]
    }

    fn read(_: &mut Reader) -> Result<Self> {
        Ok(MatMulInteger)
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        b.node("MatMulInteger", inputs).finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        for side in 0..2 {
            if let Some(zero_point) = inputs.get(side + 2) {
                let matrix = inputs[side].dims()?;
                check_stretches(
                    side + 2,
                    &zero_point_shape(side, zero_point.dims()?, matrix.len(), Dim::ONE),
                    matrix,
                )?;
            }
        }
        Ok(vec![Fact::new(DType::I32, product_shape(inputs[0], inputs[1])?)])
    }

    fn eval(&self, inputs: &Operands<Tensor>, job: &Job) -> Result<Vec<Tensor>> {
        /// So many products of two 9-bit differences stay below 2^24, where floats are exact.
        const EXACT_DEPTH: usize = 256;
        let centred = |side: usize| -> Result<Tensor> {
            let matrix = inputs[side].cast(DType::F32)?;
            let Some(zero_point) = inputs.get(side + 2) else { return Ok(matrix) };
            let shape = zero_point_shape(side, zero_point.shape(), matrix.rank(), 1);
            Arithmetic::Sub.apply(
                &matrix,
                &zero_point.cast(DType::F32)?.reshape(&shape)?,
                matrix.shape(),
            )
        };
        let (a, b) = as_matrices(&centred(0)?, &centred(1)?)?;
        let (shape, depth) = (job.shape(0)?, a.shape()[a.rank() - 1]);
        let mut sums = vec![0i32; shape.iter().product()];
        for first in (0..depth).step_by(EXACT_DEPTH) {
            let piece = first..depth.min(first + EXACT_DEPTH);
            let (a, b) = (
                Slice::along(&a, a.rank() - 1, piece.clone())?,
                Slice::along(&b, b.rank() - 2, piece)?,
            );
            let partial = stacked_product(job.context.cpu, &a, &b)?;
            sums.iter_mut()
                .zip(partial.as_slice::<f32>()?)
                .for_each(|(sum, &part)| *sum = sum.wrapping_add(part as i32));
        }
        Ok(vec![Tensor::new(&shape, sums)?])
    }

    fn multiply_adds(&self, inputs: &Operands<&Fact>, output: &Fact) -> Result<Dim> {
        MatMul.multiply_adds(inputs, output)
    }
}
