//! RandomNormalLike. The standard fixes the distribution, but not the stream.

use std::f64::consts::TAU;

use crate::operators::prelude::*;

#[derive(Clone, Copy, Debug)]
pub struct RandomNormalLike {
    dtype: Option<DType>,
    mean: f32,
    scale: f32,
    seed: Option<f32>,
}

impl Operator for RandomNormalLike {
    fn read(node: &mut Reader) -> Result<Self> {
        let (mean, scale) = (node.float("mean").unwrap_or(0.0), node.float("scale").unwrap_or(1.0));
        Ok(RandomNormalLike { dtype: node.dtype("dtype")?, mean, scale, seed: node.float("seed") })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let node =
            b.node("RandomNormalLike", inputs).set_some("dtype", self.dtype).set("mean", self.mean);
        node.set("scale", self.scale).set_some("seed", self.seed).finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        Ok(vec![Fact::new(self.dtype.or(inputs[0].dtype), inputs[0].shape.clone())])
    }

    fn eval(&self, inputs: &Operands<Tensor>, job: &Job) -> Result<Vec<Tensor>> {
        let mut random = fastrand::Rng::with_seed(
            self.seed.map_or(job.context.seed, |seed| seed.to_bits().into()),
        );
        let values = (0..inputs[0].len()).map(|_| {
            // The Box-Muller transform.
            let normal = (-2.0 * (1.0 - random.f64()).ln()).sqrt() * (TAU * random.f64()).cos();
            normal * f64::from(self.scale) + f64::from(self.mean)
        });
        Ok(vec![walk::narrowed(
            inputs[0].shape(),
            values.collect(),
            job.outputs[0].known_dtype()?,
        )?])
    }

    fn folds(&self) -> bool {
        false
    }
}
