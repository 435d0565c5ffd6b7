//! InstanceNormalization.

use super::statistics::{Moments, channels, check_parameters, standardise};
use crate::formula::{Term, Terms, formula};
use crate::operators::prelude::*;

/// The operands are the data, and a scale and a bias for each channel.
#[derive(Clone, Copy, Debug)]
pub struct InstanceNormalization {
    pub epsilon: f32,
}

impl InstanceNormalization {
    fn spelled_out<'f>(&self, inputs: &Terms<'f>) -> Result<Vec<Term<'f>>> {
        let (x, rank) = (inputs[0], inputs[0].rank()?);
        ensure!(rank > 2, Operands, "there is no axis to normalise over");
        let moments = Moments::of(x, &(2..rank as i64).collect::<Vec<_>>());
        let [scale, bias] = [1, 2].map(|index| inputs[index].append_axes(rank - 2));
        let normalised = (moments.centred / moments.deviation(self.epsilon)).cast_like(x);
        Ok(vec![normalised * scale + bias])
    }
}

impl Operator for InstanceNormalization {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[formula!("the means and deviations of each channel", spelled_out)]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        Ok(InstanceNormalization { epsilon: node.float("epsilon").unwrap_or(1e-5) })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        b.node("InstanceNormalization", inputs).set("epsilon", self.epsilon).finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        check_parameters("InstanceNormalization", inputs, &[channels(inputs[0])?])?;
        Ok(vec![inputs[0].alike()])
    }

    fn eval(&self, inputs: &Operands<Tensor>, job: &Job) -> Result<Vec<Tensor>> {
        let (x, scale, bias) = (&inputs[0], inputs[1].to_vec::<f64>()?, inputs[2].to_vec::<f64>()?);
        let (mut values, plane) = (x.to_vec::<f64>()?, walk::around(x.shape(), 1).2);
        job.context.cpu.for_each_chunk(&mut values, plane, |index, row| {
            standardise(row, self.epsilon);
            let (scale, bias) = (scale[index % scale.len()], bias[index % bias.len()]);
            row.iter_mut().for_each(|x| *x = *x * scale + bias);
        });
        Ok(vec![walk::narrowed(x.shape(), values, x.dtype())?])
    }
}
