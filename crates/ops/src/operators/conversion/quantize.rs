//! DequantizeLinear and DynamicQuantizeLinear.
//!
//! DequantizeLinear has a scale for each slice of an axis from opset 13, for each block from 21,
//! and an output type of its own from 23.

use crate::fact::shapes_differ;
use crate::operators::prelude::*;

/// The operands are the integers, the scale and, optionally, the zero point.
#[derive(Clone, Copy, Debug)]
pub struct DequantizeLinear {
    /// `None` at an opset that has only one scale for the whole tensor.
    axis: Option<i64>,
    block: Option<usize>,
    output: Option<DType>,
}

impl Operator for DequantizeLinear {
    fn read(node: &mut Reader) -> Result<Self> {
        let block = usize::try_from(node.int("block_size").unwrap_or(0));
        let block = block.map_err(|_| {
            fault!(Operands, "`block_size` cannot be negative").at_attribute("block_size", "")
        })?;
        let axis = (node.opset >= 13).then(|| node.int("axis").unwrap_or(1));
        Ok(DequantizeLinear {
            axis,
            block: (block > 0).then_some(block),
            output: node.dtype("output_dtype")?,
        })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let scale = b.fact(inputs[1]);
        let axis = self.axis.filter(|_| self.block.is_some() || scale.fixed_len() != Some(1));
        let output = self.output.filter(|&output| Some(output) != scale.dtype);
        let node = b
            .node("DequantizeLinear", inputs)
            .set_some("axis", axis)
            .set_some("output_dtype", output);
        node.set_some("block_size", self.block.map(|block| block as i64)).finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let (x, scale) = (inputs[0], inputs[1]);
        let y = Fact::new(self.output.or(scale.dtype), x.shape.clone());
        let (Ok(dims), Some(scales)) = (x.dims(), scale.fixed_len()) else { return Ok(vec![y]) };
        let Some(axis) = self.axis.filter(|_| scales != 1 || self.block.is_some()) else {
            return check_single(inputs, 1..3).map(|()| vec![y]);
        };
        let axis = x.axis(axis)?;
        let expected = match self.block {
            Some(block) => {
                [&dims[..axis], &[dims[axis].ceil_div(block as i64)], &dims[axis + 1..]].concat()
            }
            None => vec![dims[axis].clone()],
        };
        match (1..3).find(|&index| {
            inputs
                .get(index)
                .is_some_and(|fact| fact.dims().is_ok_and(|dims| shapes_differ(dims, &expected)))
        }) {
            Some(index) => Err(fault!(
                Operands,
                "the scale and the zero point must have the shape {}",
                show_shape(&expected)
            )
            .at_input(index, "")),
            None => Ok(vec![y]),
        }
    }

    fn eval(&self, inputs: &Operands<Tensor>, job: &Job) -> Result<Vec<Tensor>> {
        let (x, scales) = (&inputs[0], inputs[1].to_vec::<f64>()?);
        let zero_points =
            inputs.get(2).map_or(Ok(vec![0.0; scales.len()]), Tensor::to_vec::<f64>)?;
        let (size, inner) = match self.axis {
            Some(axis) if scales.len() > 1 => {
                let (_, size, inner) = walk::around(x.shape(), job.inputs[0].axis(axis)?);
                (size, inner)
            }
            _ => (1, x.len()),
        };
        let mut values = x.to_vec::<f64>()?;
        for (run, values) in values.chunks_exact_mut(inner).enumerate() {
            let (first, step) = match self.block {
                Some(block) if scales.len() > 1 => {
                    ((run / size * size.div_ceil(block) + run % size / block) * inner, 1)
                }
                _ => (run % size, 0),
            };
            for (i, value) in values.iter_mut().enumerate() {
                *value = (*value - zero_points[first + i * step]) * scales[first + i * step];
            }
        }
        Ok(vec![walk::narrowed(x.shape(), values, job.outputs[0].known_dtype()?)?])
    }

    /// Folding would undo the quantisation of the weights.
    fn folds(&self) -> bool {
        false
    }
}

/// The outputs are the integers, their scale and their zero point.
#[derive(Clone, Copy, Debug)]
pub struct DynamicQuantizeLinear;

impl Operator for DynamicQuantizeLinear {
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
        let (min, max) = x.iter().fold((0f32, 0f32), |(min, max), &x| (min.min(x), max.max(x)));
        let scale = if min == max { 1.0 } else { (max - min) / 255.0 };
        let zero_point = (-min / scale).round_ties_even().clamp(0.0, 255.0);
        let y = x.iter().map(|x| ((x / scale).round_ties_even() + zero_point) as u8).collect();
        Ok(vec![
            Tensor::new(inputs[0].shape(), y)?,
            Tensor::scalar(scale),
            Tensor::scalar(zero_point as u8),
        ])
    }
}
