//! DequantizeLinear. It has an output type of its own from opset 23.

use super::Granularity;
use crate::operators::Binary;
use crate::operators::prelude::*;

/// The operands are the quantised numbers, the scale and, optionally, the zero point.
#[derive(Clone, Copy, Debug, Default)]
pub struct DequantizeLinear {
    pub granularity: Granularity,
    /// By default the scale's type.
    pub output: Option<DType>,
}

/// Quantised numbers as floats. Weights stay quantised in the file wherever the opset allows it.
pub(crate) fn as_floats(b: &mut Builder, x: ValueId) -> Result<ValueId> {
    let fact = b.fact(x);
    let is_weight = fact.tensor().is_some_and(|x| x.len() > crate::fact::MOST_READ);
    if !is_weight || fact.dtype.is_none_or(|dtype| dtype.bits() > Some(8)) {
        return b.cast(x, DType::F32);
    }
    let one = b.constant(Tensor::scalar(1f32));
    b.add(DequantizeLinear::default(), [x, one]).or_else(|_| b.cast(x, DType::F32))
}

impl DequantizeLinear {
    fn output_type(&self, b: &Builder, inputs: &Operands<ValueId>) -> Result<DType> {
        self.output.map_or_else(|| b.fact(inputs[1]).known_dtype(), Ok)
    }

    fn through_floats(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let (output, scale) = (self.output_type(b, inputs)?, b.cast(inputs[1], DType::F32)?);
        let plain = DequantizeLinear { output: None, ..*self };
        let y = plain.write(b, &inputs.clone().with(1, Some(scale)))?[0];
        Ok(vec![b.cast(y, output)?])
    }

    fn as_arithmetic(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let (x, output) = (inputs[0], self.output_type(b, inputs)?);
        let mut y = as_floats(b, x)?;
        let zero = inputs.get(2).filter(|&&zero| !super::is_all_zero(b.fact(zero)));
        for (operator, parameter) in [(Binary::SUB, zero), (Binary::MUL, inputs.get(1))] {
            if let Some(&parameter) = parameter {
                let parameter = b.cast(parameter, DType::F32)?;
                let parameter = self.granularity.spread(b, parameter, x)?;
                y = b.add(operator, [y, parameter])?;
            }
        }
        Ok(vec![b.cast(y, output)?])
    }
}

impl Operator for DequantizeLinear {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[
            Expansion { name: "a DequantizeLinear to floats", build: Self::through_floats },
            Expansion { name: "(x - zero point) * scale", build: Self::as_arithmetic },
        ]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        let (granularity, output) = (Granularity::read(node)?, node.dtype("output_dtype")?);
        Ok(DequantizeLinear { granularity, output })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let mut operands = inputs.clone();
        let byte = match (b.fact(inputs[0]).dtype, b.opset()) {
            (Some(DType::I4), ..21) | (Some(DType::I2), ..25) => Some(DType::I8),
            (Some(DType::U4), ..21) | (Some(DType::U2), ..25) => Some(DType::U8),
            _ => None,
        };
        // Such an opset cannot cast these types either, so this serves only weights.
        if let Some(byte) = byte {
            let x = b.cast(inputs[0], byte)?;
            operands = operands.with(0, Some(x)).with(2, b.cast_like(inputs.get(2), x)?);
        }
        let scale = b.fact(inputs[1]);
        let granularity = self.granularity.with_scale(scale);
        let output = self.output.filter(|&output| Some(output) != scale.dtype);
        let node = granularity.write(b.node("DequantizeLinear", operands));
        node.set_some("output_dtype", output).finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        self.granularity.check(inputs)?;
        Ok(vec![Fact::new(self.output.or(inputs[1].dtype), inputs[0].shape.clone())])
    }

    fn eval(&self, inputs: &Operands<Tensor>, job: &Job) -> Result<Vec<Tensor>> {
        let (shape, mut values) = (inputs[0].shape(), inputs[0].to_vec::<f32>()?);
        if let Some(zero) = inputs.get(2) {
            self.granularity.update(&mut values, shape, &zero.to_vec()?, |x, zero| x - zero)?;
        }
        self.granularity.update(&mut values, shape, &inputs[1].to_vec()?, |x, scale| x * scale)?;
        Ok(vec![Tensor::new(shape, values)?.cast(job.outputs[0].known_dtype()?)?])
    }

    /// Folding would undo the quantisation of the weights.
    fn folds(&self) -> bool {
        false
    }
}
