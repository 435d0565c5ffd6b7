//! Shape. It can give a part of the shape from opset 15.

use crate::operators::prelude::*;
use crate::operators::{Reduce, Reduction, Slice};

#[derive(Clone, Copy, Debug, Default)]
pub struct Shape {
    pub start: i64,
    pub end: Option<i64>,
}

impl Shape {
    /// The shape of a value: a constant if it is fixed.
    pub fn of(b: &mut Builder, value: ValueId) -> Result<ValueId> {
        match b.fact(value).fixed_shape() {
            Some(shape) => {
                Ok(b.constant(Tensor::vector(shape.into_iter().map(|size| size as i64).collect())))
            }
            None => b.add(Shape::default(), [value]),
        }
    }

    fn as_slice_of_the_whole(
        &self,
        b: &mut Builder,
        inputs: &Operands<ValueId>,
    ) -> Result<Vec<ValueId>> {
        let whole = b.add(Shape::default(), inputs)?;
        let (start, end) = (b.ints(&[self.start]), b.ints(&[self.end.unwrap_or(i64::MAX)]));
        b.add_all(Slice, [whole, start, end])
    }
}

impl Operator for Shape {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        match (self.start, self.end) {
            (0, None) => &[],
            _ => &[Expansion {
                name: "a Slice of the whole shape",
                build: Self::as_slice_of_the_whole,
            }],
        }
    }

    fn read(node: &mut Reader) -> Result<Self> {
        Ok(Shape { start: node.int("start").unwrap_or(0), end: node.int("end") })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        b.node("Shape", inputs)
            .set_some("start", (self.start != 0).then_some(self.start))
            .set_some("end", self.end)
            .finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let Ok(dims) = inputs[0].dims() else {
            return Ok(vec![Fact::new(DType::I64, unknown_shape(1))]);
        };
        let rank = dims.len() as i64;
        let clamped =
            |axis: i64| (if axis < 0 { axis + rank } else { axis }).clamp(0, rank) as usize;
        let sizes =
            dims.get(clamped(self.start)..clamped(self.end.unwrap_or(rank))).unwrap_or_default();
        Ok(vec![Fact::new(DType::I64, vec![sizes.len().into()]).with_sizes(sizes.to_vec())])
    }

    fn eval(&self, _: &Operands<Tensor>, job: &Job) -> Result<Vec<Tensor>> {
        Ok(vec![Tensor::vector(job.outputs[0].ints()?)])
    }
}

/// The number of elements.
#[derive(Clone, Copy, Debug)]
pub struct Size;

impl Size {
    fn as_product(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let shape = Shape::of(b, inputs[0])?;
        b.add_all(Reduce::dropping(Reduction::Prod), [shape])
    }
}

impl Operator for Size {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[Expansion { name: "the product of the shape", build: Self::as_product }]
    }

    fn read(_: &mut Reader) -> Result<Self> {
        Ok(Size)
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        b.node("Size", inputs).finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let count = inputs[0].dims().map_or_else(|_| Dim::unknown(), Dim::product);
        Ok(vec![Fact::new(DType::I64, Vec::new()).with_sizes(vec![count])])
    }

    fn eval(&self, inputs: &Operands<Tensor>, _: &Job) -> Result<Vec<Tensor>> {
        Ok(vec![Tensor::scalar(inputs[0].len() as i64)])
    }
}
