//! LayerNormalization, which exists from opset 17.
//!
//! ONNX Runtime has it before that too, and then lets the result have the type of the scale.

use super::statistics::{Moments, axes_from, row_facts, row_len, standardise};
use crate::formula::{Term, Terms, formula};
use crate::operators::prelude::*;
use crate::operators::{Arithmetic, Unary};

#[derive(Clone, Copy, Debug)]
pub struct LayerNormalization {
    /// The first of the axes that are normalised together.
    pub axis: i64,
    pub epsilon: f32,
    /// The type of the statistics.
    pub stash: DType,
    /// The second and third outputs are the mean and the inverse deviation.
    pub outputs: usize,
}

impl LayerNormalization {
    fn spelled_out<'f>(&self, inputs: &Terms<'f>) -> Result<Vec<Term<'f>>> {
        let moments = Moments::of(inputs[0], &axes_from(self.axis, &inputs[0].fact())?);
        let (scale, deviation) = (inputs[1], moments.deviation(self.epsilon));
        let scaled = (moments.centred / deviation).cast_like(scale) * scale;
        let mut outputs = vec![inputs.get(2).map_or(scaled, |&bias| scaled + bias)];
        outputs.extend((self.outputs > 1).then(|| moments.mean.cast(self.stash)));
        outputs
            .extend((self.outputs > 2).then(|| deviation.map(Unary::Reciprocal).cast(self.stash)));
        Ok(outputs)
    }
}

impl Operator for LayerNormalization {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[formula!("means, differences and a square root", spelled_out)]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        Ok(LayerNormalization {
            axis: node.int("axis").unwrap_or(-1),
            epsilon: node.float("epsilon").unwrap_or(1e-5),
            stash: node.dtype("stash_type")?.unwrap_or(DType::F32),
            outputs: node.output_count().max(1),
        })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let node = b
            .node("LayerNormalization", inputs)
            .set("axis", self.axis)
            .set("epsilon", self.epsilon);
        node.set("stash_type", self.stash).outputs(self.outputs).finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let [y, statistic] = row_facts(self.axis, self.stash, inputs)?;
        Ok([y, statistic.clone(), statistic].into_iter().take(self.outputs).collect())
    }

    fn eval(&self, inputs: &Operands<Tensor>, job: &Job) -> Result<Vec<Tensor>> {
        let x = &inputs[0];
        let len = row_len(self.axis, x)?;
        let (mut values, mut statistics) = (x.to_vec::<f64>()?, [Vec::new(), Vec::new()]);
        for row in values.chunks_exact_mut(len) {
            let (mean, inverse) = standardise(row, self.epsilon);
            statistics[0].push(mean);
            statistics[1].push(inverse);
        }
        let mut y = Arithmetic::Mul.apply(
            &walk::narrowed(x.shape(), values, inputs[1].dtype())?,
            &inputs[1],
            x.shape(),
        )?;
        if let Some(bias) = inputs.get(2) {
            y = Arithmetic::Add.apply(&y, bias, x.shape())?;
        }
        let statistics = statistics
            .into_iter()
            .take(self.outputs - 1)
            .map(|values| walk::narrowed(&job.shape(1)?, values, self.stash));
        std::iter::once(Ok(y)).chain(statistics).collect()
    }
}
