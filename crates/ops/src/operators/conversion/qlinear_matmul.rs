//! QLinearMatMul. From opset 21 it takes 8-bit floats, and scales of 16 bits.

use super::{QuantizeLinear, as_floats, is_all_zero, round_into};
use crate::operators::compose::single;
use crate::operators::elementwise::broadcast::check_stretches;
use crate::operators::prelude::*;
use crate::operators::{Binary, Cast, MatMul, MatMulInteger};

/// The operands are two matrices, each followed by its scale and zero point, and then the output's
/// scale and zero point.
#[derive(Clone, Copy, Debug)]
pub struct QLinearMatMul;

/// Quantises sums of products, given the scales of the two factors and the output's scale and zero
/// point, which all broadcast to the sums.
pub(crate) fn requantize(
    b: &mut Builder,
    sums: ValueId,
    [left, right]: [ValueId; 2],
    [scale, zero]: [ValueId; 2],
) -> Result<ValueId> {
    let factors = [b.cast(left, DType::F32)?, b.cast(right, DType::F32)?];
    let (unit, scale) = (b.add(Binary::MUL, factors)?, b.cast(scale, DType::F32)?);
    let operands = [b.cast(sums, DType::F32)?, b.add(Binary::DIV, [unit, scale])?];
    let scaled = b.add(Binary::MUL, operands)?;
    let to = b.fact(zero).known_dtype()?;
    if to.is_float() || b.fact(zero).fixed_len() != Some(1) {
        return round_into(b, scaled, Some(zero), Cast::to(to));
    }
    let one = b.scalar(1, scaled)?;
    b.add(QuantizeLinear::default(), [scaled, one, zero])
}

/// A scale or zero point of the left matrix or of the output, in a shape that broadcasts to it.
pub(crate) fn per_row(b: &mut Builder, parameter: ValueId) -> Result<ValueId> {
    match b.fact(parameter) {
        fact if fact.fixed_len() == Some(1) => single(b, parameter),
        fact if fact.rank()? == 1 => b.append_axes(parameter, 1),
        _ => Ok(parameter),
    }
}

pub(crate) fn per_column(b: &mut Builder, parameter: ValueId) -> Result<ValueId> {
    if b.fact(parameter).fixed_len() == Some(1) { single(b, parameter) } else { Ok(parameter) }
}

/// Checks a scale or zero point that has one element, or one for each row or column of a matrix.
pub(crate) fn check_per_line(
    inputs: &Operands<&Fact>,
    index: usize,
    matrix: &Fact,
    for_rows: bool,
) -> Result<()> {
    let parameter = inputs.get(index).filter(|fact| fact.fixed_len() != Some(1));
    let (Some(Ok(own)), Ok(matrix)) = (parameter.map(|fact| fact.dims()), matrix.dims()) else {
        return Ok(());
    };
    let mut lines = matrix.to_vec();
    let summed = if for_rows { lines.len().checked_sub(1) } else { lines.len().checked_sub(2) };
    let Some(summed) = summed.filter(|_| lines.len() > 1) else {
        return check_single(inputs, index..index + 1);
    };
    lines[summed] = Dim::ONE;
    match own {
        [rows] if for_rows => check_stretches(index, &[rows.clone(), Dim::ONE], &lines),
        _ => check_stretches(index, own, &lines),
    }
}

impl QLinearMatMul {
    fn sums(b: &mut Builder, inputs: &Operands<ValueId>) -> Result<ValueId> {
        let zeros = [per_row(b, inputs[2])?, per_column(b, inputs[5])?];
        let matrices = [inputs[0], inputs[3]];
        if !b.fact(matrices[0]).known_dtype()?.is_float()
            && !b.fact(matrices[1]).known_dtype()?.is_float()
        {
            return b.add(MatMulInteger, [matrices[0], matrices[1], zeros[0], zeros[1]]);
        }
        let mut centred = |side: usize| {
            let matrix = as_floats(b, matrices[side])?;
            if is_all_zero(b.fact(zeros[side])) {
                return Ok(matrix);
            }
            let zero = b.cast(zeros[side], DType::F32)?;
            b.add(Binary::SUB, [matrix, zero])
        };
        let operands = [centred(0)?, centred(1)?];
        b.add(MatMul, operands)
    }

    fn as_plain_product(
        &self,
        b: &mut Builder,
        inputs: &Operands<ValueId>,
    ) -> Result<Vec<ValueId>> {
        // A product with a vector lacks the axis by which the other side's scales would broadcast.
        for (vector, scale) in [(0, 4), (3, 1)] {
            let scale = b.fact(inputs[scale]);
            let is_simple = scale.fixed_len() == Some(1) || vector == 0 && scale.rank()? == 1;
            ensure!(
                is_simple || b.fact(inputs[vector]).rank()? > 1,
                Unsupported,
                "onnxsmith does not implement these scales in a product with a vector"
            );
        }
        let sums = Self::sums(b, inputs)?;
        let scales = [per_row(b, inputs[1])?, per_column(b, inputs[4])?];
        let output = [per_row(b, inputs[6])?, per_row(b, inputs[7])?];
        Ok(vec![requantize(b, sums, scales, output)?])
    }
}

impl Operator for QLinearMatMul {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[Expansion { name: "a product, scaled and rounded", build: Self::as_plain_product }]
    }

    fn read(_: &mut Reader) -> Result<Self> {
        Ok(QLinearMatMul)
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let mut operands = inputs.clone();
        if b.opset() < 21 {
            for scale in [1, 4, 6] {
                operands = operands.with(scale, Some(b.cast(inputs[scale], DType::F32)?));
            }
        }
        b.node("QLinearMatMul", operands).finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let product = MatMul.infer(&[inputs[0], inputs[3]].into());
        let y = product.map_err(|fault| fault.relabelled(&[0, 3]))?.remove(0);
        for (first, matrix, for_rows) in
            [(1, inputs[0], true), (4, inputs[3], false), (6, &y, true)]
        {
            (first..first + 2)
                .try_for_each(|index| check_per_line(inputs, index, matrix, for_rows))?;
        }
        Ok(vec![Fact::new(inputs[7].dtype, y.shape)])
    }

    fn multiply_adds(&self, inputs: &Operands<&Fact>, output: &Fact) -> Result<Dim> {
        MatMul.multiply_adds(inputs, output)
    }
}
