//! RandomNormal and RandomUniform, in a given shape or in that of an operand.

use super::stream::Stream;
use crate::operators::prelude::*;

#[derive(Clone, Copy, Debug)]
pub enum Distribution {
    Normal { mean: f32, scale: f32 },
    Uniform { low: f32, high: f32 },
}

#[derive(Clone, Debug)]
pub struct Random {
    pub distribution: Distribution,
    /// By default, that of the operand.
    pub shape: Option<Vec<i64>>,
    /// By default, that of the operand, or else float.
    pub dtype: Option<DType>,
    pub seed: Option<f32>,
}

impl Random {
    /// Doubles from 0 to 1 in the shape of the operand, to compare probabilities with.
    pub(super) fn chances(seed: Option<f32>) -> Random {
        let distribution = Distribution::Uniform { low: 0.0, high: 1.0 };
        Random { distribution, shape: None, dtype: Some(DType::F64), seed }
    }
}

impl Operator for Random {
    fn read(node: &mut Reader) -> Result<Self> {
        let number = |name, default| node.float(name).unwrap_or(default);
        let distribution = if node.op_type().starts_with("RandomNormal") {
            Distribution::Normal { mean: number("mean", 0.0), scale: number("scale", 1.0) }
        } else {
            Distribution::Uniform { low: number("low", 0.0), high: number("high", 1.0) }
        };
        Ok(Random {
            distribution,
            shape: node.ints("shape"),
            dtype: node.dtype("dtype")?,
            seed: node.float("seed"),
        })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let like = if self.shape.is_none() { "Like" } else { "" };
        let node = match self.distribution {
            Distribution::Normal { mean, scale } => {
                b.node(&format!("RandomNormal{like}"), inputs).set("mean", mean).set("scale", scale)
            }
            Distribution::Uniform { low, high } => {
                b.node(&format!("RandomUniform{like}"), inputs).set("low", low).set("high", high)
            }
        };
        node.set_some("dtype", self.dtype)
            .set_some("seed", self.seed)
            .set_some("shape", self.shape.clone())
            .finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let Some(shape) = &self.shape else {
            return Ok(vec![Fact::new(self.dtype.or(inputs[0].dtype), inputs[0].shape.clone())]);
        };
        if shape.iter().any(|&size| size < 0) {
            return Err(fault!(Operands, "the shape {} has a negative size", show_shape(shape))
                .at_attribute("shape", ""));
        }
        let shape: Vec<Dim> = shape.iter().map(|&size| size.into()).collect();
        Ok(vec![Fact::new(self.dtype.unwrap_or(DType::F32), shape)])
    }

    fn eval(&self, _: &Operands<Tensor>, job: &Job) -> Result<Vec<Tensor>> {
        let (shape, mut stream) = (job.shape(0)?, Stream::new(self.seed, job));
        let values = (0..shape.iter().product::<usize>()).map(|_| match self.distribution {
            Distribution::Normal { mean, scale } => {
                stream.normal() * f64::from(scale) + f64::from(mean)
            }
            Distribution::Uniform { low, high } => {
                stream.uniform() * (f64::from(high) - f64::from(low)) + f64::from(low)
            }
        });
        Ok(vec![walk::narrowed(&shape, values.collect(), job.outputs[0].known_dtype()?)?])
    }

    fn folds(&self) -> bool {
        false
    }
}
