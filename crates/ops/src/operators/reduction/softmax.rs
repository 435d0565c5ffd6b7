//! Softmax.
//!
//! Before opset 13, all axes from `axis` on form one row. From 13, only `axis` does.

use crate::operators::prelude::*;
use crate::operators::{Flatten, Identity, Reshape, Shape, Transpose};

#[derive(Clone, Copy, Debug)]
pub struct Softmax {
    pub axis: i64,
    /// The later axes belong to the row too.
    pub flatten: bool,
}

impl Softmax {
    const LAST_AXIS: Softmax = Softmax { axis: -1, flatten: false };

    /// Whether both meanings agree, since no later axis has more than one element.
    pub fn ends_the_shape(&self, x: &Fact) -> bool {
        let later_axes = x.axis(self.axis).and_then(|axis| Ok(&x.dims()?[axis + 1..]));
        self.axis == -1 || later_axes.is_ok_and(|dims| dims.iter().all(|dim| *dim == Dim::ONE))
    }

    fn over_flattened_rows(
        &self,
        b: &mut Builder,
        inputs: &Operands<ValueId>,
    ) -> Result<Vec<ValueId>> {
        // The Reshape would read a size of 0 as "copy".
        if b.fact(inputs[0]).fixed_len() == Some(0) {
            return b.add_all(Identity, inputs);
        }
        let rows = b.add(Flatten { axis: self.axis }, inputs)?;
        let normalised = b.add(Self::LAST_AXIS, [rows])?;
        let shape = Shape::of(b, inputs[0])?;
        b.add_all(Reshape::default(), [normalised, shape])
    }

    fn over_transposed_axis(
        &self,
        b: &mut Builder,
        inputs: &Operands<ValueId>,
    ) -> Result<Vec<ValueId>> {
        let x = b.fact(inputs[0]);
        let swap = Transpose::swapping(x.rank()?, x.axis(self.axis)?, x.rank()? - 1);
        let moved = b.add(swap.clone(), inputs)?;
        let normalised = b.add(Self::LAST_AXIS, [moved])?;
        b.add_all(swap, [normalised])
    }
}

impl Operator for Softmax {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        if self.flatten {
            &[Expansion { name: "a Softmax of flattened rows", build: Self::over_flattened_rows }]
        } else {
            &[Expansion {
                name: "a Softmax between two transposes",
                build: Self::over_transposed_axis,
            }]
        }
    }

    fn read(node: &mut Reader) -> Result<Self> {
        let flatten = node.opset < 13;
        Ok(Softmax { axis: node.int("axis").unwrap_or(if flatten { 1 } else { -1 }), flatten })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let means_the_same =
            self.flatten == (b.opset() < 13) || self.ends_the_shape(b.fact(inputs[0]));
        ensure!(
            means_the_same,
            Unsupported,
            "Softmax at opset {} normalises over other axes",
            b.opset()
        );
        let axis = b.axis(self.axis, inputs[0])?;
        b.node("Softmax", inputs).set("axis", axis).finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        inputs[0].axis(self.axis)?;
        Ok(vec![inputs[0].alike()])
    }

    fn eval(&self, inputs: &Operands<Tensor>, job: &Job) -> Result<Vec<Tensor>> {
        let x = &inputs[0];
        let (_, len, inner) = walk::around(x.shape(), job.inputs[0].axis(self.axis)?);
        let (len, step) = if self.flatten { (len * inner, 1) } else { (len, inner) };
        let mut values = x.to_vec::<f64>()?;
        for block in values.chunks_exact_mut(len * step) {
            for first in 0..step {
                let row = &mut block[first..];
                let largest = row.iter().step_by(step).copied().fold(f64::NEG_INFINITY, f64::max);
                row.iter_mut().step_by(step).for_each(|x| *x = (*x - largest).exp());
                let sum: f64 = row.iter().step_by(step).sum();
                row.iter_mut().step_by(step).for_each(|x| *x /= sum);
            }
        }
        Ok(vec![walk::narrowed(x.shape(), values, x.dtype())?])
    }
}
