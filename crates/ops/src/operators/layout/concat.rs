//! Concat. Before opset 4, `axis` may be left out and is then 1.

use onnxsmith_tensor::Element;

use crate::operators::prelude::*;
use crate::operators::ranks::on_one_row;

#[derive(Clone, Copy, Debug)]
pub struct Concat {
    pub axis: i64,
}

impl Operator for Concat {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[Expansion {
            name: "a Concat of rows",
            build: |it, b, inputs| {
                on_one_row(b, it, inputs, |b, rows| b.add(Concat { axis: 1 }, rows))
            },
        }]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        Ok(Concat { axis: node.int("axis").unwrap_or(1) })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let axis = b.axis(self.axis, inputs[0])?;
        b.node("Concat", inputs).set("axis", axis).finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let (axis, mut shape) = (inputs[0].axis(self.axis)?, inputs[0].dims()?.to_vec());
        for (index, part) in inputs.iter().enumerate().skip(1) {
            let dims = part.dims()?;
            let clashes = |i: usize| i != axis && dims[i].differs(&shape[i]);
            if dims.len() != shape.len() || (0..dims.len()).any(clashes) {
                let fault =
                    fault!(Operands, "{} and {part} may differ only on axis {axis}", inputs[0]);
                return Err(fault.at_input(index, "").at_input(0, ""));
            }
            for (i, (total, dim)) in shape.iter_mut().zip(dims).enumerate() {
                if i == axis {
                    *total = &*total + dim;
                } else if dim.number().is_some() {
                    *total = dim.clone();
                }
            }
        }
        Ok(vec![inputs[0].reshaped(shape)])
    }

    fn eval(&self, inputs: &Operands<Tensor>, job: &Job) -> Result<Vec<Tensor>> {
        fn join<T: Element>(
            inputs: &Operands<Tensor>,
            shape: &[usize],
            outer: usize,
        ) -> Result<Tensor> {
            let parts = inputs.iter().map(Tensor::as_slice::<T>).collect::<Result<Vec<_>, _>>()?;
            let mut out = Vec::with_capacity(shape.iter().product());
            for index in 0..outer {
                for part in &parts {
                    let block = part.len() / outer;
                    out.extend_from_slice(&part[index * block..][..block]);
                }
            }
            Ok(Tensor::new(shape, out)?)
        }
        let (shape, dtype) = (job.shape(0)?, inputs[0].dtype());
        let (outer, ..) = walk::around(&shape, job.inputs[0].axis(self.axis)?);
        Ok(vec![
            dispatch!(any, dtype, T => join::<T>(inputs, &shape, outer), else Err(walk::unsupported(dtype)))?,
        ])
    }

    fn moved_operands(&self) -> Positions<usize> {
        0..usize::MAX
    }
}
