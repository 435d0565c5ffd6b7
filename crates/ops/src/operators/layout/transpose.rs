//! Transpose.

use crate::operators::prelude::*;

#[derive(Clone, Debug)]
pub struct Transpose {
    /// For each axis of the output, the axis of the input. `None` reverses them.
    pub order: Option<Vec<i64>>,
}

impl Transpose {
    pub fn swapping(rank: usize, a: usize, b: usize) -> Transpose {
        let mut order: Vec<i64> = (0..rank as i64).collect();
        order.swap(a, b);
        Transpose { order: Some(order) }
    }

    /// The order for an input of the given rank.
    pub fn order_for(&self, rank: usize) -> Result<Vec<usize>> {
        let Some(order) = &self.order else { return Ok((0..rank).rev().collect()) };
        let mut sorted = order.clone();
        sorted.sort_unstable();
        if !sorted.into_iter().eq(0..rank as i64) {
            return Err(fault!(Operands, "{order:?} is not an order of {rank} axes")
                .at_attribute("perm", "")
                .at_input(0, ""));
        }
        Ok(order.iter().map(|&axis| axis as usize).collect())
    }

    pub fn apply(&self, x: &Tensor) -> Result<Tensor> {
        let strides = walk::strides(x.shape());
        let (shape, strides): (Vec<_>, Vec<_>) = self
            .order_for(x.rank())?
            .into_iter()
            .map(|axis| (x.shape()[axis], strides[axis]))
            .unzip();
        walk::strided_copy(x, &shape, 0, &strides)
    }
}

impl Operator for Transpose {
    fn read(node: &mut Reader) -> Result<Self> {
        Ok(Transpose { order: node.ints("perm") })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        b.node("Transpose", inputs).set_some("perm", self.order.clone()).finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let dims = inputs[0].dims()?;
        Ok(vec![inputs[0].reshaped(
            self.order_for(dims.len())?.into_iter().map(|axis| dims[axis].clone()).collect(),
        )])
    }

    fn eval(&self, inputs: &Operands<Tensor>, job: &Job) -> Result<Vec<Tensor>> {
        let x = &inputs[0];
        let (&[rows, columns], DType::F32, [1, 0]) =
            (x.shape(), x.dtype(), &self.order_for(x.rank())?[..])
        else {
            return Ok(vec![self.apply(x)?]);
        };
        // A language model turns its whole table of words.
        let mut turned = vec![0.0; x.len()];
        onnxsmith_kernels::transpose(job.context.cpu, &x.read_once()?, rows, columns, &mut turned);
        Ok(vec![Tensor::new(&[columns, rows], turned)?])
    }

    fn moved_operands(&self) -> Positions<usize> {
        0..1
    }
}
