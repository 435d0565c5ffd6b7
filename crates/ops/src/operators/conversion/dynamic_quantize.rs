//! DynamicQuantizeLinear.

use super::quantize::round_small;
use super::{DequantizeLinear, QuantizeLinear};
use crate::operators::compose::single;
use crate::operators::prelude::*;
use crate::operators::{Binary, Concat, Reduce, Reduction, Reshape, Unary};

/// The outputs are the integers, their scale and their zero point.
#[derive(Clone, Copy, Debug)]
pub struct DynamicQuantizeLinear;

impl DynamicQuantizeLinear {
    fn over_the_range(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let (list, zero) = (b.ints(&[-1]), b.constant(Tensor::vector(vec![0f32])));
        let elements = b.add(Reshape::default(), [inputs[0], list])?;
        let with_zero = b.add(Concat { axis: 0 }, [elements, zero])?;
        let mut extreme = |reduction| {
            let extreme = b.add(Reduce::new(reduction), [with_zero])?;
            single(b, extreme)
        };
        let (min, max) = (extreme(Reduction::Min)?, extreme(Reduction::Max)?);
        let range = b.add(Binary::SUB, [max, min])?;
        let step = b.with_scalar(Binary::DIV, range, 255)?;
        let has_range = b.cast(range, DType::Bool)?;
        let lacks_range = b.add(Unary::Not, [has_range])?;
        let one_if_none = b.cast(lacks_range, DType::F32)?;
        let scale = b.add(Binary::ADD, [step, one_if_none])?;
        let depth = b.add(Unary::Neg, [min])?;
        let zero_point = b.add(QuantizeLinear::default(), [depth, scale])?;
        let y = b.add(QuantizeLinear::default(), [inputs[0], scale, zero_point])?;
        Ok(vec![y, scale, zero_point])
    }
}

impl Operator for DynamicQuantizeLinear {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[Expansion {
            name: "a QuantizeLinear over the input's range",
            build: Self::over_the_range,
        }]
    }

    fn read(_: &mut Reader) -> Result<Self> {
        Ok(DynamicQuantizeLinear)
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        b.node("DynamicQuantizeLinear", inputs).outputs(3).finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        Ok(vec![
            Fact::new(DType::U8, inputs[0].shape.clone()),
            Fact::new(DType::F32, vec![]),
            Fact::new(DType::U8, vec![]),
        ])
    }

    fn eval(&self, inputs: &Operands<Tensor>, _: &Job) -> Result<Vec<Tensor>> {
        let x = inputs[0].as_slice::<f32>()?;
        let (scale, zero_point) = parameters(x);
        let y = x.iter().map(|&x| quantize(x, scale, zero_point)).collect();
        Ok(vec![
            Tensor::new(inputs[0].shape(), y)?,
            Tensor::scalar(scale),
            Tensor::scalar(zero_point),
        ])
    }
}

/// The scale and the zero point with which bytes cover the numbers, and 0.
fn parameters(x: &[f32]) -> (f32, u8) {
    let (min, max) = x.iter().fold((0f32, 0f32), |(min, max), &x| (min.min(x), max.max(x)));
    let scale = if min == max { 1.0 } else { (max - min) / 255.0 };
    (scale, quantize(-min, scale, 0))
}

#[inline]
fn quantize(x: f32, scale: f32, zero_point: u8) -> u8 {
    (round_small((x / scale).into()) + f64::from(zero_point)) as u8
}

/// The numbers that are left after a dynamic quantisation and its inverse.
pub(crate) fn round_to_bytes(x: &[f64]) -> Vec<f64> {
    let x: Vec<f32> = x.iter().map(|&x| x as f32).collect();
    let (scale, zero) = parameters(&x);
    let round = |x| (f32::from(quantize(x, scale, zero)) - f32::from(zero)) * scale;
    x.into_iter().map(|x| round(x).into()).collect()
}

/// [`round_to_bytes`] as nodes.
pub(crate) fn rounded_to_bytes(b: &mut Builder, x: ValueId) -> Result<ValueId> {
    let quantized = b.add_all(DynamicQuantizeLinear, [x])?;
    b.add(DequantizeLinear::default(), quantized.into_iter().collect::<Operands<_>>())
}
