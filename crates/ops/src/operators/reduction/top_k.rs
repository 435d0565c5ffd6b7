//! TopK. The count is an attribute before opset 10, and the smallest can be had from 11.

use crate::operators::Unary;
use crate::operators::prelude::*;

/// The operands are the data and the count; the outputs are the values and their indices.
/// NaN counts as larger than every number, and of equal elements the earlier comes first.
#[derive(Clone, Copy, Debug)]
pub struct TopK {
    pub axis: i64,
    pub largest: bool,
    /// The order of the results matters. They are given in order either way.
    pub sorted: bool,
}

impl TopK {
    fn as_largest_of_negated(
        &self,
        b: &mut Builder,
        inputs: &Operands<ValueId>,
    ) -> Result<Vec<ValueId>> {
        ensure!(
            b.fact(inputs[0]).known_dtype()?.is_float(),
            Unsupported,
            "the lowest integer has no negative"
        );
        let negated = b.add(Unary::Neg, [inputs[0]])?;
        let found = b.add_all(TopK { largest: true, ..*self }, [negated, inputs[1]])?;
        Ok(vec![b.add(Unary::Neg, [found[0]])?, found[1]])
    }
}

impl Operator for TopK {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        match self.largest {
            true => &[],
            false => &[Expansion {
                name: "a TopK of the negated data",
                build: Self::as_largest_of_negated,
            }],
        }
    }

    fn read(node: &mut Reader) -> Result<Self> {
        node.set_operand(1, node.int("k").map(|count| Tensor::vector(vec![count])));
        Ok(TopK {
            axis: node.int("axis").unwrap_or(-1),
            largest: node.flag("largest").unwrap_or(true),
            sorted: node.flag("sorted").unwrap_or(true),
        })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        // Runtimes take a computed count of 0, but ONNX's checker refuses a constant one.
        ensure!(
            b.fact(inputs[1]).scalar() != Some(0.0),
            Unsupported,
            "the count of a TopK must be positive"
        );
        let axis = (self.axis != -1).then(|| b.axis(self.axis, inputs[0])).transpose()?;
        let may_be_unsorted = !self.sorted && b.opset() >= 11;
        let node = if b.opset() < 10 {
            let count = b.fact(inputs[1]).ints()?.first().copied();
            b.node("TopK", [inputs[0]]).set_some("k", count)
        } else {
            b.node("TopK", inputs)
        };
        node.set_some("axis", axis)
            .set_some("largest", (!self.largest).then_some(false))
            .set_some("sorted", may_be_unsorted.then_some(false))
            .outputs(2)
            .finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        check_single(inputs, 1..2)?;
        let (axis, mut shape) = (inputs[0].axis(self.axis)?, inputs[0].dims()?.to_vec());
        let count = inputs[1].sizes_or_unknown(1).remove(0);
        if count.number().is_some_and(|count| count < 0) || count.exceeds(&shape[axis]) {
            let fault = fault!(
                Operands,
                "{count} elements cannot be taken from an axis of size {}",
                shape[axis]
            );
            return Err(fault.at_input(1, "").at_input(0, ""));
        }
        shape[axis] = count.into_size();
        Ok(vec![inputs[0].reshaped(shape.clone()), Fact::new(DType::I64, shape)])
    }

    fn eval(&self, inputs: &Operands<Tensor>, job: &Job) -> Result<Vec<Tensor>> {
        let (x, shape, axis) = (&inputs[0], job.shape(0)?, job.inputs[0].axis(self.axis)?);
        let ((outer, len, inner), count) = (walk::around(x.shape(), axis), shape[axis]);
        let (keys, sign) = (walk::sort_keys(x)?, if self.largest { -1 } else { 1 });
        let mut sources = vec![0; outer * count * inner];
        for (block, first) in
            (0..outer).flat_map(|block| (0..inner).map(move |first| (block, first)))
        {
            let offsets = (0..len).map(|at| (block * len + at) * inner + first);
            let mut row: Vec<_> = offsets.map(|offset| (sign * keys[offset], offset)).collect();
            row.select_nth_unstable(count - 1);
            row[..count].sort_unstable();
            for (place, &(_, offset)) in row[..count].iter().enumerate() {
                sources[(block * count + place) * inner + first] = offset;
            }
        }
        let indices = sources.iter().map(|offset| (offset / inner % len) as i64).collect();
        Ok(vec![walk::take_blocks(x, &shape, &sources, 1)?, Tensor::new(&shape, indices)?])
    }
}
