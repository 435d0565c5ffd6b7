//! CumSum, which exists from opset 11.

use crate::operators::linear::product::{Accumulator, accumulating};
use crate::operators::prelude::*;

/// The operands are the data and the axis.
#[derive(Clone, Copy, Debug)]
pub struct CumSum {
    exclusive: bool,
    reverse: bool,
}

impl CumSum {
    fn with_narrow_axis(
        &self,
        b: &mut Builder,
        inputs: &Operands<ValueId>,
    ) -> Result<Vec<ValueId>> {
        ensure!(
            b.fact(inputs[1]).range().is_some_and(|range| range.fits(DType::I32)),
            Undecided,
            "it needs a constant axis"
        );
        let axis = b.cast(inputs[1], DType::I32)?;
        b.add_all(*self, [inputs[0], axis])
    }

    fn accumulate<T: Accumulator>(&self, x: &Tensor, axis: usize) -> Result<Tensor> {
        let (_, len, inner) = walk::around(x.shape(), axis);
        let mut values = x.to_vec::<T>()?;
        for block in values.chunks_exact_mut(len * inner) {
            let mut sums = vec![T::default(); inner];
            for step in 0..len {
                let row = if self.reverse { len - 1 - step } else { step };
                for (value, sum) in block[row * inner..].iter_mut().zip(&mut sums) {
                    let before = std::mem::replace(sum, sum.plus(*value));
                    *value = if self.exclusive { before } else { *sum };
                }
            }
        }
        Ok(Tensor::new(x.shape(), values)?)
    }
}

impl Operator for CumSum {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[Expansion { name: "a CumSum with an int32 axis", build: Self::with_narrow_axis }]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        Ok(CumSum {
            exclusive: node.flag("exclusive").unwrap_or(false),
            reverse: node.flag("reverse").unwrap_or(false),
        })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        b.node("CumSum", inputs)
            .set("exclusive", self.exclusive)
            .set("reverse", self.reverse)
            .finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        check_single(inputs, 1..2)?;
        if let Ok(axis) = inputs[1].ints() {
            inputs[0].axis(axis[0])?;
        }
        Ok(vec![inputs[0].alike()])
    }

    fn eval(&self, inputs: &Operands<Tensor>, job: &Job) -> Result<Vec<Tensor>> {
        let axis = job.inputs[0].axis(job.inputs[1].ints()?[0])?;
        Ok(vec![accumulating!(inputs[0].dtype(), T => self.accumulate::<T>(&inputs[0], axis))?])
    }
}
