//! RMSNormalization, which exists from opset 23, and SimplifiedLayerNormalization, which is ONNX
//! Runtime's older name for it and has a second output.

use super::statistics::{axes_from, row_facts, row_len};
use crate::formula::{Term, Terms, formula};
use crate::operators::prelude::*;
use crate::operators::{Arithmetic, Reduction};

/// The operands are the data and the scale, whose element type the result has.
#[derive(Clone, Copy, Debug)]
pub struct RmsNormalization {
    /// The first of the axes that are normalised together.
    pub axis: i64,
    pub epsilon: f32,
    /// The type of the statistics. They are never computed in less than single precision.
    pub stash: DType,
    /// The second output is the inverse of the root mean square.
    pub outputs: usize,
}

impl RmsNormalization {
    fn spelled_out<'f>(&self, inputs: &Terms<'f>) -> Result<Vec<Term<'f>>> {
        let (x, scale) = (inputs[0].widened(), inputs[1]);
        let mean_square = (x * x).reduce(Reduction::Mean, &axes_from(self.axis, &x.fact())?);
        let root = (mean_square + f64::from(self.epsilon)).sqrt();
        let inverse = (self.outputs > 1).then(|| (1.0 / root).cast(self.stash));
        Ok(std::iter::once((x / root).cast_like(scale) * scale).chain(inverse).collect())
    }
}

impl Operator for RmsNormalization {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[formula!("a division by the root of the mean square", spelled_out)]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        Ok(RmsNormalization {
            axis: node.int("axis").unwrap_or(-1),
            epsilon: node.float("epsilon").unwrap_or(1e-5),
            stash: node.dtype("stash_type")?.unwrap_or(DType::F32),
            outputs: node.output_count().max(1),
        })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        ensure!(self.outputs == 1, Unsupported, "RMSNormalization does not give its statistics");
        let node = b.node("RMSNormalization", inputs).set("axis", self.axis);
        node.set("epsilon", self.epsilon).set("stash_type", self.stash).finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        Ok(row_facts(self.axis, self.stash, inputs)?.into_iter().take(self.outputs).collect())
    }

    fn eval(&self, inputs: &Operands<Tensor>, job: &Job) -> Result<Vec<Tensor>> {
        let (x, scale) = (&inputs[0], &inputs[1]);
        let len = row_len(self.axis, x)?;
        let (mut values, mut inverses) = (x.to_vec::<f64>()?, Vec::new());
        for row in values.chunks_exact_mut(len) {
            let mean_square = row.iter().map(|x| x * x).sum::<f64>() / len as f64;
            let inverse = (mean_square + f64::from(self.epsilon)).sqrt().recip();
            row.iter_mut().for_each(|x| *x *= inverse);
            inverses.push(inverse);
        }
        let normalised = walk::narrowed(x.shape(), values, scale.dtype())?;
        let mut outputs = vec![Arithmetic::Mul.apply(&normalised, scale, x.shape())?];
        if self.outputs > 1 {
            outputs.push(walk::narrowed(&job.shape(1)?, inverses, self.stash)?);
        }
        Ok(outputs)
    }
}
