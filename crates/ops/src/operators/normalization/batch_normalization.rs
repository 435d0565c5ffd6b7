//! BatchNormalization, for inference.
//!
//! Before opset 9, `spatial = 0` gives each activation its own statistics. Training is the default
//! before opset 7, is asked for by further outputs until 13, and by `training_mode` from 14.

use crate::fact::shapes_differ;
use crate::operators::prelude::*;
use crate::operators::{Binary, Unary};

#[derive(Clone, Copy, Debug)]
pub struct BatchNormalization {
    pub epsilon: f32,
    /// The parameters have the shape of one sample, and not one element for each channel.
    pub per_activation: bool,
}

impl BatchNormalization {
    fn as_scale_and_shift(
        &self,
        b: &mut Builder,
        inputs: &Operands<ValueId>,
    ) -> Result<Vec<ValueId>> {
        let (dtype, rank) = (b.fact(inputs[0]).known_dtype()?, b.fact(inputs[0]).rank()?);
        // Half precision would overflow in a variance that is stored in single precision.
        let is_mixed = inputs.iter().any(|&value| b.fact(value).dtype != Some(dtype));
        let wide = if is_mixed && dtype != DType::F64 { DType::F32 } else { dtype };
        let widened =
            inputs.iter().map(|&value| b.cast(value, wide)).collect::<Result<Vec<_>>>()?;
        let [x, scale, bias, mean, variance] = std::array::from_fn(|index| widened[index]);
        let padded = b.with_scalar(Binary::ADD, variance, self.epsilon)?;
        let deviation = b.add(Unary::Sqrt, [padded])?;
        let factor = b.add(Binary::DIV, [scale, deviation])?;
        let mut y = x;
        for (operator, parameter) in
            [(Binary::SUB, mean), (Binary::MUL, factor), (Binary::ADD, bias)]
        {
            let aligned = b.append_axes(
                parameter,
                if self.per_activation { 0 } else { rank.saturating_sub(2) },
            )?;
            y = b.add(operator, [y, aligned])?;
        }
        Ok(vec![b.cast(y, dtype)?])
    }
}

impl Operator for BatchNormalization {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[Expansion { name: "(x - mean) * factor + bias", build: Self::as_scale_and_shift }]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        node.ignore("momentum");
        let trains = node.output_count() > 1
            || node.flag("training_mode") == Some(true)
            || node.opset < 7 && node.flag("is_test") != Some(true);
        ensure!(
            !trains,
            Unsupported,
            "onnxsmith does not implement BatchNormalization in training mode"
        );
        Ok(BatchNormalization {
            epsilon: node.float("epsilon").unwrap_or(1e-5),
            per_activation: node.flag("spatial") == Some(false),
        })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        // Opsets 7 and 8 could say `spatial = 0`, but toolchains refuse it or get it wrong.
        let per_channel = !self.per_activation || b.fact(inputs[0]).rank()? <= 2;
        ensure!(
            per_channel,
            Unsupported,
            "BatchNormalization has statistics for each channel only"
        );
        b.node("BatchNormalization", inputs).set("epsilon", self.epsilon).finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let expected = match inputs[0].dims()? {
            [] => {
                return Err(
                    fault!(Operands, "BatchNormalization does not take a scalar").at_input(0, "")
                );
            }
            [_] => vec![Dim::ONE],
            [_, sample @ ..] if self.per_activation => sample.to_vec(),
            [_, channels, ..] => vec![channels.clone()],
        };
        for index in 1..5 {
            if inputs[index].dims().is_ok_and(|dims| shapes_differ(dims, &expected)) {
                let fault = fault!(
                    Operands,
                    "the parameters of this BatchNormalization must have the shape {}",
                    show_shape(&expected)
                );
                return Err(fault.at_input(index, ""));
            }
        }
        Ok(vec![inputs[0].alike()])
    }

    fn eval(&self, inputs: &Operands<Tensor>, _: &Job) -> Result<Vec<Tensor>> {
        let x = &inputs[0];
        let [scale, bias, mean, variance] = [
            inputs[1].to_vec::<f64>()?,
            inputs[2].to_vec()?,
            inputs[3].to_vec()?,
            inputs[4].to_vec()?,
        ];
        let mut values = x.to_vec::<f64>()?;
        for (run, i) in values
            .chunks_exact_mut(x.len() / x.shape()[0] / scale.len())
            .zip((0..scale.len()).cycle())
        {
            let factor = scale[i] / (variance[i] + f64::from(self.epsilon)).sqrt();
            run.iter_mut().for_each(|x| *x = (*x - mean[i]) * factor + bias[i]);
        }
        Ok(vec![walk::narrowed(x.shape(), values, x.dtype())?])
    }
}
