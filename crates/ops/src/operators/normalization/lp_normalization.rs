//! LpNormalization. A row of zeros stays as it is.

use crate::formula::{Term, Terms, formula};
use crate::operators::Reduction;
use crate::operators::prelude::*;

#[derive(Clone, Copy, Debug)]
pub struct LpNormalization {
    pub axis: i64,
    /// 1 or 2.
    pub p: i64,
}

impl LpNormalization {
    fn spelled_out<'f>(&self, inputs: &Terms<'f>) -> Result<Vec<Term<'f>>> {
        let x = inputs[0].widened();
        let norm = match self.p {
            1 => x.abs().reduce(Reduction::Sum, &[self.axis]),
            _ => (x * x).reduce(Reduction::Sum, &[self.axis]).sqrt(),
        };
        let one_for_zero = (!norm.greater(0.0)).cast_like(x);
        Ok(vec![(x / (norm + one_for_zero)).cast_like(inputs[0])])
    }
}

impl Operator for LpNormalization {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[formula!("a division by the norm", spelled_out)]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        match node.int("p").unwrap_or(2) {
            p @ (1 | 2) => Ok(LpNormalization { axis: node.int("axis").unwrap_or(-1), p }),
            _ => Err(fault!(Form, "`p` must be 1 or 2").at_attribute("p", "")),
        }
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        b.node("LpNormalization", inputs).set("axis", self.axis).set("p", self.p).finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        if inputs[0].shape.is_some() {
            inputs[0].axis(self.axis)?;
        }
        Ok(vec![inputs[0].alike()])
    }

    fn eval(&self, inputs: &Operands<Tensor>, job: &Job) -> Result<Vec<Tensor>> {
        let x = &inputs[0];
        let (_, len, step) = walk::around(x.shape(), job.inputs[0].axis(self.axis)?);
        let combine =
            |norm: f64, x: &f64| if self.p == 1 { norm + x.abs() } else { norm.hypot(*x) };
        let mut values = x.to_vec::<f64>()?;
        for block in values.chunks_exact_mut(len * step) {
            for first in 0..step {
                let norm = block[first..].iter().step_by(step).fold(0.0, combine);
                if norm != 0.0 {
                    block[first..].iter_mut().step_by(step).for_each(|x| *x /= norm);
                }
            }
        }
        Ok(vec![walk::narrowed(x.shape(), values, x.dtype())?])
    }
}
