//! LayerNormalization, which exists from opset 17.

use crate::fact::MOST_AXES;
use crate::operators::elementwise::broadcast::check_stretches;
use crate::operators::prelude::*;
use crate::operators::{Arithmetic, Binary, Reduce, Reduction, Unary};

#[derive(Clone, Copy, Debug)]
pub struct LayerNormalization {
    /// The first of the axes that are normalised together.
    pub axis: i64,
    pub epsilon: f32,
    /// The type of the statistics.
    stash: DType,
    /// The second and third outputs are the mean and the inverse deviation.
    pub outputs: usize,
}

impl LayerNormalization {
    fn spelled_out(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let fact = b.fact(inputs[0]);
        let dtype = fact.known_dtype()?;
        let from_end = if self.axis < 0 { self.axis } else { self.axis - fact.rank()? as i64 };
        ensure!(from_end >= -(MOST_AXES as i64), Operands, "axis {} does not exist", self.axis);
        let axes = b.ints(&(from_end..0).collect::<Vec<_>>());
        let average = Reduce::new(Reduction::Mean);

        // Half precision would overflow in the squares.
        let x = b.cast(inputs[0], if dtype == DType::F64 { dtype } else { DType::F32 })?;
        let mean = b.add(average, [x, axes])?;
        let centred = b.add(Binary::SUB, [x, mean])?;
        let squares = b.add(Binary::MUL, [centred, centred])?;
        let variance = b.add(average, [squares, axes])?;
        let padded = b.with_scalar(Binary::ADD, variance, self.epsilon)?;
        let deviation = b.add(Unary::Sqrt, [padded])?;
        let normalised = b.add(Binary::DIV, [centred, deviation])?;
        let normalised = b.cast(normalised, dtype)?;
        let mut y = b.add(Binary::MUL, [normalised, inputs[1]])?;
        if let Some(&bias) = inputs.get(2) {
            y = b.add(Binary::ADD, [y, bias])?;
        }
        let mut outputs = vec![y];
        if self.outputs > 1 {
            let inverse = b.add(Unary::Reciprocal, [deviation])?;
            outputs.extend([b.cast(mean, self.stash)?, b.cast(inverse, self.stash)?]);
        }
        Ok(outputs)
    }
}

impl Operator for LayerNormalization {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[Expansion { name: "means, differences and a square root", build: Self::spelled_out }]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        Ok(LayerNormalization {
            axis: node.int("axis").unwrap_or(-1),
            epsilon: node.float("epsilon").unwrap_or(1e-5),
            stash: node.dtype("stash_type")?.unwrap_or(DType::F32),
            outputs: node.output_count(),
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
        let x = inputs[0];
        let mut statistics = Fact::new(self.stash, x.shape.clone());
        if let Some(shape) = &mut statistics.shape {
            for (index, parameter) in inputs.iter().enumerate().skip(1) {
                check_stretches(index, parameter.dims().unwrap_or_default(), shape)?;
            }
            shape[x.axis(self.axis)?..].fill(Dim::ONE);
        }
        Ok([x.alike(), statistics.clone(), statistics].into_iter().take(self.outputs).collect())
    }

    fn eval(&self, inputs: &Operands<Tensor>, job: &Job) -> Result<Vec<Tensor>> {
        let x = &inputs[0];
        let len: usize = x.shape()[job.inputs[0].axis(self.axis)?..].iter().product();
        ensure!(len > 0, Operands, "there is nothing to normalise over");
        let (mut values, mut statistics) = (x.to_vec::<f64>()?, [Vec::new(), Vec::new()]);
        for row in values.chunks_exact_mut(len) {
            let mean = row.iter().sum::<f64>() / len as f64;
            let variance = row.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / len as f64;
            let inverse = (variance + f64::from(self.epsilon)).sqrt().recip();
            row.iter_mut().for_each(|x| *x = (*x - mean) * inverse);
            statistics[0].push(mean);
            statistics[1].push(inverse);
        }
        let mut y = Arithmetic::Mul.apply(
            &walk::narrowed(x.shape(), values, x.dtype())?,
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
