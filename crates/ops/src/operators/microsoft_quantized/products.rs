//! Matrix products of integers.

use crate::operators::compose::single;
use crate::operators::conversion::{check_per_line, per_column, requantize};
use crate::operators::elementwise::broadcast::check_stretches;
use crate::operators::prelude::*;
use crate::operators::{Binary, DynamicQuantizeLinear, MatMul, MatMulInteger, Transpose};

/// `sums * (left * right)`, in single precision.
fn scaled(b: &mut Builder, sums: ValueId, scales: [ValueId; 2]) -> Result<ValueId> {
    let scales = [b.cast(scales[0], DType::F32)?, b.cast(scales[1], DType::F32)?];
    let operands = [b.cast(sums, DType::F32)?, b.add(Binary::MUL, scales)?];
    b.add(Binary::MUL, operands)
}

/// The operands are two matrices, their scales, their optional zero points, and an optional bias.
///
/// Both scales broadcast to the product, since the fusion that writes this node may swap them.
#[derive(Clone, Copy, Debug)]
pub struct MatMulIntegerToFloat;

impl MatMulIntegerToFloat {
    fn as_standard(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let to = b.fact(inputs[2]).known_dtype()?;
        let zeros = [4, 5].map(|index| inputs.get(index).copied());
        let sums = b.add(
            MatMulInteger,
            Operands(vec![Some(inputs[0]), Some(inputs[1]), zeros[0], zeros[1]]),
        )?;
        let scales = [per_column(b, inputs[2])?, per_column(b, inputs[3])?];
        let mut y = scaled(b, sums, scales)?;
        if let Some(bias) = b.cast_like(inputs.get(6), y)? {
            y = b.add(Binary::ADD, [y, bias])?;
        }
        Ok(vec![b.cast(y, to)?])
    }
}

/// The Fact of a product, once the operands at these positions are known to stretch to it.
fn checked_product(inputs: &Operands<&Fact>, stretched: &[usize]) -> Result<Vec<Fact>> {
    let y = MatMul.infer(&[inputs[0], inputs[1]].into())?.remove(0);
    for &index in stretched {
        let operand = inputs.get(index).filter(|fact| fact.fixed_len() != Some(1));
        if let (Some(Ok(own)), Ok(full)) = (operand.map(|fact| fact.dims()), y.dims()) {
            check_stretches(index, own, full)?;
        }
    }
    Ok(vec![Fact::new(inputs[2].dtype, y.shape)])
}

impl Operator for MatMulIntegerToFloat {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[Expansion { name: "a scaled MatMulInteger", build: Self::as_standard }]
    }

    fn read(_: &mut Reader) -> Result<Self> {
        Ok(MatMulIntegerToFloat)
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        check_single(inputs, 4..5)?;
        check_per_line(inputs, 5, inputs[1], false)?;
        checked_product(inputs, &[2, 3, 6])
    }

    fn multiply_adds(&self, inputs: &Operands<&Fact>, output: &Fact) -> Result<Dim> {
        MatMul.multiply_adds(inputs, output)
    }
}

/// The operands are floats, a quantised matrix, its scale and optional zero point, and an optional
/// bias.
#[derive(Clone, Copy, Debug)]
pub struct DynamicQuantizeMatMul;

impl DynamicQuantizeMatMul {
    fn as_standard(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let a = b.add_all(DynamicQuantizeLinear, [inputs[0]])?;
        let operands = Operands::from([a[0], inputs[1], a[1], inputs[2], a[2]]);
        let operands = operands.with(5, inputs.get(3).copied()).with(6, inputs.get(4).copied());
        b.add_all(MatMulIntegerToFloat, operands)
    }
}

impl Operator for DynamicQuantizeMatMul {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[Expansion {
            name: "a DynamicQuantizeLinear and a scaled MatMulInteger",
            build: Self::as_standard,
        }]
    }

    fn read(_: &mut Reader) -> Result<Self> {
        Ok(DynamicQuantizeMatMul)
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        check_per_line(inputs, 3, inputs[1], false)?;
        checked_product(inputs, &[2, 4])
    }

    fn multiply_adds(&self, inputs: &Operands<&Fact>, output: &Fact) -> Result<Dim> {
        MatMul.multiply_adds(inputs, output)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct MatMulInteger16;

impl MatMulInteger16 {
    fn as_standard(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let types = [b.fact(inputs[0]).known_dtype()?, b.fact(inputs[1]).known_dtype()?];
        let wide = if types == [DType::U16; 2] { DType::U32 } else { DType::I32 };
        let operands = [b.cast(inputs[0], wide)?, b.cast(inputs[1], wide)?];
        b.add_all(MatMul, operands)
    }
}

impl Operator for MatMulInteger16 {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[Expansion { name: "a MatMul of widened integers", build: Self::as_standard }]
    }

    fn read(_: &mut Reader) -> Result<Self> {
        Ok(MatMulInteger16)
    }

    fn multiply_adds(&self, inputs: &Operands<&Fact>, output: &Fact) -> Result<Dim> {
        MatMul.multiply_adds(inputs, output)
    }
}

/// The operands are two matrices, each followed by its scale and zero point, an optional bias in
/// the unit of the sums, and the scale and zero point of the output if that is quantised.
#[derive(Clone, Copy, Debug)]
pub struct QGemm {
    alpha: f32,
    transposed: [bool; 2],
}

impl QGemm {
    fn as_standard(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let mut matrix = |side: usize| match self.transposed[side] {
            true => b.add(Transpose::swapping(2, 0, 1), [inputs[3 * side]]),
            false => Ok(inputs[3 * side]),
        };
        let operands = [matrix(0)?, matrix(1)?, single(b, inputs[2])?, inputs[5]];
        let mut sums = b.add(MatMulInteger, operands)?;
        if let Some(&bias) = inputs.get(6) {
            sums = b.add(Binary::ADD, [sums, bias])?;
        }
        let mut scales = [single(b, inputs[1])?, per_column(b, inputs[4])?];
        if self.alpha != 1.0 {
            scales[0] = b.with_scalar(Binary::MUL, scales[0], self.alpha)?;
        }
        Ok(vec![match (inputs.get(7), inputs.get(8)) {
            (Some(&scale), Some(&zero)) => {
                let output = [single(b, scale)?, single(b, zero)?];
                requantize(b, sums, scales, output)?
            }
            _ => scaled(b, sums, scales)?,
        }])
    }

    /// A matrix as it enters the product.
    fn factor(&self, inputs: &Operands<&Fact>, side: usize) -> Result<Fact> {
        let mut dims = inputs[3 * side].shape.clone().unwrap_or_else(|| unknown_shape(2));
        if dims.len() != 2 {
            return Err(fault!(Operands, "this operand must be a matrix").at_input(3 * side, ""));
        }
        if self.transposed[side] {
            dims.reverse();
        }
        Ok(inputs[3 * side].reshaped(dims))
    }
}

impl Operator for QGemm {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[Expansion { name: "a MatMulInteger with a bias, scaled", build: Self::as_standard }]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        ensure!(
            node.operands.get(7).is_some() == node.operands.get(8).is_some(),
            Unsupported,
            "onnxsmith implements QGemm with both the output's scale and zero point, or neither"
        );
        let transposed = ["transA", "transB"].map(|name| node.flag(name).unwrap_or(false));
        Ok(QGemm { alpha: node.float("alpha").unwrap_or(1.0), transposed })
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let (a, b) = (self.factor(inputs, 0)?, self.factor(inputs, 1)?);
        let y =
            MatMul.infer(&[&a, &b].into()).map_err(|fault| fault.relabelled(&[0, 3]))?.remove(0);
        check_single(inputs, 1..3)?;
        (4..6).try_for_each(|index| check_per_line(inputs, index, &b, false))?;
        if let Some(Ok(bias)) = inputs.get(6).map(|bias| bias.dims()) {
            check_stretches(6, bias, y.dims()?)?;
        }
        check_single(inputs, 7..9)?;
        Ok(vec![Fact::new(inputs.get(8).map_or(Some(DType::F32), |zero| zero.dtype), y.shape)])
    }

    fn multiply_adds(&self, inputs: &Operands<&Fact>, output: &Fact) -> Result<Dim> {
        MatMul.multiply_adds(&[&self.factor(inputs, 0)?].into(), output)
    }
}
