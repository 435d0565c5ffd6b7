//! MeanVarianceNormalization.
//!
//! Before opset 9 it is experimental, has flags in the place of `axes`, and adds nothing to the
//! deviation. What is added later is fixed until opset 29.

use super::statistics::Moments;
use crate::formula::{Term, Terms, formula};
use crate::operators::Reduction;
use crate::operators::prelude::*;

const USUAL_EPSILON: f32 = 1e-9;

#[derive(Clone, Debug)]
pub struct MeanVarianceNormalization {
    /// An empty list stands for all axes.
    pub axes: Vec<i64>,
    /// What is added to the deviation. Without it, only the mean is taken away.
    pub epsilon: Option<f32>,
    /// It is of opset 29. Before that, ONNX Runtime adds nothing, and makes NaN of constant data.
    pub relies_on_epsilon: bool,
}

impl MeanVarianceNormalization {
    fn spelled_out<'f>(&self, inputs: &Terms<'f>) -> Result<Vec<Term<'f>>> {
        let x = inputs[0].widened();
        let y = match self.epsilon {
            Some(epsilon) => {
                let moments = Moments::of(x, &self.axes);
                moments.centred / (moments.variance.sqrt() + f64::from(epsilon))
            }
            None => x - x.reduce(Reduction::Mean, &self.axes),
        };
        Ok(vec![y.cast_like(inputs[0])])
    }
}

impl Operator for MeanVarianceNormalization {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[formula!("(x - mean) / deviation", spelled_out)]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        let axes = match node.flag("across_channels") {
            Some(true) => Vec::new(),
            _ => node.ints("axes").unwrap_or(vec![0, 2, 3]),
        };
        let usual = if node.opset < 9 { 0.0 } else { USUAL_EPSILON };
        let divides = node.flag("normalize_variance").unwrap_or(true);
        let epsilon = divides.then_some(node.float("epsilon").unwrap_or(usual));
        Ok(MeanVarianceNormalization { axes, epsilon, relies_on_epsilon: node.opset >= 29 })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        if self.relies_on_epsilon {
            b.require_opset(29, "an `epsilon` that runtimes heed")?;
        }
        b.require_opset(9, "the standard's MeanVarianceNormalization")?;
        ensure!(self.epsilon.is_some(), Unsupported, "it always divides by the deviation");
        if b.fact(inputs[0]).dtype != Some(DType::F32) {
            // ONNX's own definition has float constants, so its checker takes no other type.
            b.require_opset(29, "a MeanVarianceNormalization of another type than float")?;
        }
        let axes = match self.axes.as_slice() {
            [] => (0..b.fact(inputs[0]).rank()? as i64).collect(),
            axes => axes.iter().map(|&axis| b.axis(axis, inputs[0])).collect::<Result<Vec<_>>>()?,
        };
        b.node("MeanVarianceNormalization", inputs)
            .set("axes", axes)
            .set_some("epsilon", self.epsilon.filter(|&epsilon| epsilon != USUAL_EPSILON))
            .finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        if let Ok(rank) = inputs[0].rank() {
            chosen_axes(&self.axes, rank)?;
        }
        Ok(vec![inputs[0].alike()])
    }
}
