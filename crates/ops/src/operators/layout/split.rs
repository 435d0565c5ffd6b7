//! Split.
//!
//! The sizes are an attribute from opset 2 to 12, and an input otherwise. Without sizes the parts
//! must be equal; from 18, `num_outputs` lets the last one be smaller.

use crate::operators::prelude::*;
use crate::operators::{Binary, Slice, compose};

/// The operands are the data and, optionally, the sizes of the parts.
#[derive(Clone, Copy, Debug)]
pub struct Split {
    pub axis: i64,
    pub parts: usize,
    pub last_may_be_smaller: bool,
}

impl Split {
    /// Into equal parts, unless sizes are given.
    pub fn new(axis: i64, parts: usize) -> Split {
        Split { axis, parts, last_may_be_smaller: false }
    }

    fn sizes(&self, inputs: &Operands<&Fact>) -> Result<Vec<Dim>> {
        let (size, parts) = (&inputs[0].dims()?[inputs[0].axis(self.axis)?], self.parts);
        let Some(given) = inputs.get(1) else {
            let each = if self.last_may_be_smaller {
                size.ceil_div(parts as i64)
            } else {
                size.floor_div(&parts.into())
            };
            let last = size - &each * (parts - 1);
            let divides = if self.last_may_be_smaller {
                last.number().is_none_or(|last| last >= 0)
            } else {
                !last.differs(&each)
            };
            ensure!(divides, Operands, "an axis of size {size} does not split into {parts} parts");
            let last = if self.last_may_be_smaller { last } else { each.clone() };
            return Ok(std::iter::repeat_n(each, parts - 1).chain([last]).collect());
        };
        let sizes = match given.tensor() {
            // At opset 1 the sizes have the data's type.
            Some(_) => given.ints()?.into_iter().map(Dim::from).collect(),
            None => given.sizes_or_unknown(parts),
        };
        let total = sizes.iter().fold(Dim::ZERO, |total, size| total + size);
        let overflows = total.number().is_none() && given.tensor().is_some();
        if sizes.len() != parts || total.differs(size) || overflows {
            return Err(fault!(
                Operands,
                "the sizes {} do not split an axis of size {size} into {parts} parts",
                show_shape(&sizes)
            )
            .at_input(1, ""));
        }
        as_shape(sizes, 1)
    }

    fn fixed_sizes(&self, inputs: &Operands<&Fact>) -> Result<Vec<i64>> {
        if let Some(Ok(sizes)) = inputs.get(1).map(|sizes| sizes.ints()) {
            return Ok(sizes);
        }
        self.sizes(inputs)?
            .iter()
            .map(Dim::number)
            .collect::<Option<_>>()
            .ok_or_else(|| fault!(Undecided, "it needs parts of fixed size"))
    }

    /// The size of each part, as a list of one. The last may reach beyond the axis.
    fn lengths(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        if let Ok(sizes) = self.fixed_sizes(&b.facts(inputs)) {
            return Ok(sizes.into_iter().map(|size| b.ints(&[size])).collect());
        }
        if let Some(&sizes) = inputs.get(1) {
            let sizes = b.cast(sizes, DType::I64)?;
            return (0..self.parts as i64)
                .map(|part| compose::slice(b, sizes, 0, part, part + 1))
                .collect();
        }
        let size = compose::size(b, inputs[0], self.axis)?;
        let spare = b.ints(&[self.parts as i64 - 1]);
        let rounded_up = b.add(Binary::ADD, [size, spare])?;
        Ok(vec![b.with_scalar(Binary::DIV, rounded_up, self.parts as f64)?; self.parts])
    }

    fn as_slices(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let (axes, mut start) = (b.ints(&[self.axis]), b.ints(&[0]));
        let mut parts = Vec::new();
        for length in self.lengths(b, inputs)? {
            let end = if parts.is_empty() { length } else { b.add(Binary::ADD, [start, length])? };
            parts.push(b.add(Slice, [inputs[0], start, end, axes])?);
            start = end;
        }
        Ok(parts)
    }
}

impl Operator for Split {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[Expansion { name: "a Slice for each part", build: Self::as_slices }]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        node.set_operand(
            1,
            node.ints("split").filter(|sizes| !sizes.is_empty()).map(Tensor::vector),
        );
        let (parts, count) = (node.node.outputs.len(), node.int("num_outputs"));
        ensure!(
            node.opset < 18 || count.is_some() != node.operands.get(1).is_some(),
            Form,
            "Split needs either sizes or `num_outputs`"
        );
        if count.is_some_and(|count| count != parts as i64) {
            return Err(
                fault!(Form, "this Split has {parts} outputs").at_attribute("num_outputs", "")
            );
        }
        Ok(Split {
            axis: node.int("axis").unwrap_or(0),
            parts,
            last_may_be_smaller: count.is_some(),
        })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let (x, axis) = (inputs[0], b.axis(self.axis, inputs[0])?);
        let fixed = self.fixed_sizes(&b.facts(inputs));
        let node = match inputs.get(1) {
            None if b.opset() >= 18 => b.node("Split", [x]).set("num_outputs", self.parts as i64),
            None if !self.last_may_be_smaller => b.node("Split", [x]),
            _ if b.opset() < 13 => b.node("Split", [x]).set("split", fixed?),
            Some(&sizes) => {
                let sizes = b.cast(sizes, DType::I64)?;
                b.node("Split", [x, sizes])
            }
            None => {
                let sizes = b.ints(&fixed?);
                b.node("Split", [x, sizes])
            }
        };
        node.set("axis", axis).outputs(self.parts).finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let (axis, dims) = (inputs[0].axis(self.axis)?, inputs[0].dims()?);
        Ok(self
            .sizes(inputs)?
            .into_iter()
            .map(|size| inputs[0].reshaped([&dims[..axis], &[size], &dims[axis + 1..]].concat()))
            .collect())
    }

    fn eval(&self, inputs: &Operands<Tensor>, job: &Job) -> Result<Vec<Tensor>> {
        let (axis, mut end) = (job.inputs[0].axis(self.axis)?, 0);
        let part = |index: usize| {
            let start = end;
            end += job.shape(index)?[axis];
            Slice::along(&inputs[0], axis, start..end)
        };
        (0..self.parts).map(part).collect()
    }

    fn moved_operands(&self) -> Positions<usize> {
        0..1
    }
}
