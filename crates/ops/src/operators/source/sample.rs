//! Bernoulli and Multinomial, which draw by the probabilities in their operand.

use super::stream::Stream;
use crate::operators::prelude::*;
use crate::operators::{Binary, Random};

#[derive(Clone, Copy, Debug)]
pub struct Bernoulli {
    /// By default, that of the operand.
    pub dtype: Option<DType>,
    pub seed: Option<f32>,
}

impl Bernoulli {
    fn as_comparison(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let dtype = self.dtype.map_or_else(|| b.fact(inputs[0]).known_dtype(), Ok)?;
        let probabilities = b.cast(inputs[0], DType::F64)?;
        let chances = b.add(Random::chances(self.seed), [probabilities])?;
        let is_drawn = b.add(Binary::LESS, [chances, probabilities])?;
        Ok(vec![b.cast(is_drawn, dtype)?])
    }
}

impl Operator for Bernoulli {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[Expansion { name: "RandomUniformLike(p) < p", build: Self::as_comparison }]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        Ok(Bernoulli { dtype: node.dtype("dtype")?, seed: node.float("seed") })
    }

    fn write(&self, _: &mut Builder, _: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        Err(fault!(Unsupported, "ONNX Runtime gives 1 with the probability 1 - p"))
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        Ok(vec![Fact::new(self.dtype.or(inputs[0].dtype), inputs[0].shape.clone())])
    }

    fn folds(&self) -> bool {
        false
    }
}

/// The operand has a row for each sample, of logarithms of probabilities that need not add up to 1.
#[derive(Clone, Copy, Debug)]
pub struct Multinomial {
    pub draws: i64,
    pub dtype: DType,
    pub seed: Option<f32>,
}

impl Operator for Multinomial {
    fn read(node: &mut Reader) -> Result<Self> {
        let draws = node.int("sample_size").unwrap_or(1);
        if draws < 0 {
            return Err(fault!(Operands, "`sample_size` cannot be negative")
                .at_attribute("sample_size", ""));
        }
        Ok(Multinomial {
            draws,
            dtype: node.dtype("dtype")?.unwrap_or(DType::I32),
            seed: node.float("seed"),
        })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        b.node("Multinomial", inputs)
            .set("dtype", self.dtype)
            .set("sample_size", self.draws)
            .set_some("seed", self.seed)
            .finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let batch = match inputs[0].shape.as_deref() {
            None => Dim::unknown(),
            Some([batch, classes]) if *classes != Dim::ZERO => batch.clone(),
            _ => {
                return Err(fault!(
                    Operands,
                    "{} is no matrix with a column for each class",
                    inputs[0]
                )
                .at_input(0, ""));
            }
        };
        Ok(vec![Fact::new(self.dtype, vec![batch, self.draws.into()])])
    }

    fn eval(&self, inputs: &Operands<Tensor>, job: &Job) -> Result<Vec<Tensor>> {
        let (mut stream, mut drawn) = (Stream::new(self.seed, job), Vec::new());
        for row in inputs[0].to_vec::<f64>()?.chunks_exact_mut(inputs[0].shape()[1]) {
            let (largest, mut total) = (row.iter().copied().fold(f64::NEG_INFINITY, f64::max), 0.0);
            for logit in row.iter_mut() {
                total += (*logit - largest).exp();
                *logit = total;
            }
            if total.is_nan() {
                return Err(fault!(
                    Operands,
                    "a row holds NaN, or its largest number is not finite"
                )
                .at_input(0, ""));
            }
            drawn.extend((0..self.draws).map(|_| {
                let chance = stream.uniform() * total;
                row.partition_point(|&so_far| so_far <= chance) as i64
            }));
        }
        Ok(vec![Tensor::new(&job.shape(0)?, drawn)?.cast(self.dtype)?])
    }

    fn folds(&self) -> bool {
        false
    }
}
