//! ConstantFill and GivenTensorFill, Caffe2's ways to make a tensor.

use crate::formula::Term;
use crate::operators::prelude::*;

/// The shape is that of the operand, if there is one, followed by `sizes`.
#[derive(Clone, Debug)]
pub struct Fill {
    /// One element for all, at rank 0, or else a list of them all.
    pub values: Tensor,
    pub sizes: Vec<i64>,
    /// The operand's elements are the shape.
    pub operand_is_shape: bool,
}

impl Fill {
    fn spelled_out(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let values = b.constant(self.values.clone());
        b.formula(&inputs.clone().with(1, Some(values)), |terms| {
            let (operand, values) = (terms.get(0).copied(), terms[1]);
            let leading =
                operand.map(|x| if self.operand_is_shape { x.cast(DType::I64) } else { x.shape() });
            let own =
                (leading.is_none() || !self.sizes.is_empty()).then(|| values.ints(&self.sizes));
            let shape = Term::concat(0, &leading.into_iter().chain(own).collect::<Vec<_>>());
            Ok(vec![match (self.values.rank(), operand) {
                (0, _) => values.expand(shape),
                (_, Some(x)) => values.cast_like(x).reshape(&[shape]),
                (_, None) => values.reshape(&[shape]),
            }])
        })
    }
}

impl Operator for Fill {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[Expansion { name: "a constant in the wanted shape", build: Self::spelled_out }]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        let values = match node.op_type() {
            "GivenTensorFill" => Tensor::vector(node.floats("values").unwrap_or_default()),
            _ => Tensor::scalar(node.float("value").unwrap_or(0.0))
                .cast(node.dtype("dtype")?.unwrap_or(DType::F32))?,
        };
        let [used, unused] = if node.operands.get(0).is_some() {
            ["extra_shape", "shape"]
        } else {
            ["shape", "extra_shape"]
        };
        if node.ints(unused).is_some_and(|sizes| !sizes.is_empty()) {
            return Err(fault!(Form, "`shape` goes without an input, and `extra_shape` with one")
                .at_attribute(unused, ""));
        }
        let sizes = node.ints(used).unwrap_or_default();
        ensure!(sizes.iter().all(|&size| size >= 0), Operands, "`{used}` has a negative size");
        Ok(Fill { values, sizes, operand_is_shape: node.flag("input_as_shape").unwrap_or(false) })
    }
}
