//! BatchNormalization.
//!
//! Before opset 9, `spatial = 0` gives each activation its own statistics. Training is the default
//! before opset 7, is asked for by further outputs until 13, and by `training_mode` from 14.

use super::statistics::{Moments, check_parameters};
use crate::derive;
use crate::formula::{Term, Terms, formula};
use crate::operators::prelude::*;
use crate::operators::{Binary, Unary};

#[derive(Clone, Copy, Debug)]
pub struct BatchNormalization {
    pub epsilon: f32,
    /// The parameters have the shape of one sample, and not one element for each channel.
    pub per_activation: bool,
    pub training: Option<Training>,
}

/// The statistics are those of the batch.
#[derive(Clone, Copy, Debug)]
pub struct Training {
    pub momentum: f32,
    /// After the result come the running mean and variance and, before opset 14, the batch's mean and
    /// its inverse deviation, which the standard calls the saved variance.
    pub outputs: usize,
}

impl BatchNormalization {
    fn with_statistics_of_the_batch<'f>(&self, inputs: &Terms<'f>) -> Result<Vec<Term<'f>>> {
        let Training { momentum, outputs } = self.training.expect("it is listed only for training");
        let (x, rank) = (inputs[0], inputs[0].rank()?);
        let later = if self.per_activation { 0 } else { rank.saturating_sub(2) };
        let axes: Vec<i64> = std::iter::once(0).chain(2..2 + later as i64).collect();
        let moments = Moments::of(x, &axes);
        let deviation = moments.deviation(self.epsilon);
        let [scale, bias] =
            [1, 2].map(|index| inputs[index].cast_like(deviation).append_axes(later));
        let y = (moments.centred / deviation * scale + bias).cast_like(x);
        let running = |old: Term<'f>, new: Term<'f>| {
            let new = new.reshape(&[old.shape()]) * (1.0 - f64::from(momentum));
            (old.cast_like(new) * f64::from(momentum) + new).cast_like(old)
        };
        let saved = |statistic: Term<'f>| statistic.reshape(&[inputs[3].shape()]).cast_like(x);
        let output = |index| match index {
            0 => y,
            1 => running(inputs[3], moments.mean),
            2 => running(inputs[4], moments.variance),
            3 => saved(moments.mean),
            _ => saved(1.0 / deviation),
        };
        Ok((0..outputs).map(output).collect())
    }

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
        match self.training {
            Some(_) => {
                &[formula!("the means and deviations of the batch", with_statistics_of_the_batch)]
            }
            None => {
                &[Expansion { name: "(x - mean) * factor + bias", build: Self::as_scale_and_shift }]
            }
        }
    }

    fn read(node: &mut Reader) -> Result<Self> {
        let (outputs, momentum) =
            (node.output_count().max(1), node.float("momentum").unwrap_or(0.9));
        let trains = match node.opset {
            ..7 => node.flag("is_test") != Some(true),
            7..14 => outputs > 1,
            _ => node.flag("training_mode") == Some(true),
        };
        if node.opset < 7 {
            // The standard tells the modes apart by both, and runtimes go by either.
            ensure!(
                trains == (outputs > 1),
                Unsupported,
                "`is_test` and the number of outputs disagree on whether it is in training mode"
            );
        } else if node.opset >= 14
            && node.node.outputs.len() != if trains { 3 } else { 1 }
            && (trains || outputs > 1)
        {
            return Err(fault!(
                Form,
                "BatchNormalization has three outputs in training mode, and else one"
            )
            .at_attribute("training_mode", ""));
        }
        Ok(BatchNormalization {
            epsilon: node.float("epsilon").unwrap_or(1e-5),
            per_activation: node.flag("spatial") == Some(false),
            training: trains.then_some(Training { momentum, outputs }),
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
        let Some(Training { momentum, outputs }) = self.training else {
            return b.node("BatchNormalization", inputs).set("epsilon", self.epsilon).finish();
        };
        b.require_opset(14, "`training_mode`")?;
        ensure!(outputs <= 3, Unsupported, "the saved statistics went with opset 14");
        let node = b.node("BatchNormalization", inputs).set("epsilon", self.epsilon);
        node.set("momentum", momentum).set("training_mode", true).outputs(3).finish()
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
        check_parameters("BatchNormalization", inputs, &expected)?;
        let statistic = |index: usize| inputs[index].reshaped(expected.clone());
        let outputs = [inputs[0].alike(), statistic(3), statistic(4), statistic(0), statistic(0)];
        Ok(outputs.into_iter().take(self.training.map_or(1, |training| training.outputs)).collect())
    }

    fn eval(&self, inputs: &Operands<Tensor>, job: &Job) -> Result<Vec<Tensor>> {
        if self.training.is_some() {
            return derive::eval(self, job.inputs, job.context);
        }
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
