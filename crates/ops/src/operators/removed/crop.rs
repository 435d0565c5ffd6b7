//! Crop and DynamicSlice, which are both a Slice.

use crate::operators::Slice;
use crate::operators::prelude::*;

#[derive(Clone, Copy, Debug)]
pub struct Crop {
    /// What is cut off at the top and at the left.
    pub before: [i64; 2],
    /// What is cut off at the bottom and at the right, unless `size` is given.
    pub after: [i64; 2],
    pub size: Option<[i64; 2]>,
}

impl Crop {
    fn as_slice(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let ends = [0, 1].map(|axis| match (self.size, self.after[axis]) {
            (Some(size), _) => self.before[axis] + size[axis],
            (None, 0) => i64::MAX,
            (None, after) => -after,
        });
        let bounds = [self.before, ends, [2, 3]].map(|list| b.ints(&list));
        b.add_all(Slice, [inputs[0], bounds[0], bounds[1], bounds[2]])
    }
}

impl Operator for Crop {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[Expansion { name: "a Slice of the image", build: Self::as_slice }]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        let misfit =
            |name, count| fault!(Operands, "`{name}` must be {count} sizes").at_attribute(name, "");
        let list = |name| {
            let list = node.ints(name).unwrap_or_default();
            list.iter().all(|size| (0..1 << 32).contains(size)).then_some(list)
        };
        let Some(&[left, top, right, bottom]) = list("border").as_deref() else {
            return Err(misfit("border", 4));
        };
        let size = match list("scale").as_deref() {
            Some(&[]) => None,
            Some(&[height, width]) => Some([height, width]),
            _ => return Err(misfit("scale", 2)),
        };
        Ok(Crop { before: [top, left], after: [bottom, right], size })
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let mut shape = dims_of_rank(inputs, 0, 4)?;
        for (axis, size) in shape[2..].iter_mut().enumerate() {
            let left_over = &*size - self.before[axis] - self.size.unwrap_or(self.after)[axis];
            if left_over.number().is_some_and(|left_over| left_over < 0) {
                return Err(fault!(Operands, "the crop reaches beyond the image").at_input(0, ""));
            }
            *size = self.size.map_or(left_over, |size| size[axis].into());
        }
        Ok(vec![inputs[0].reshaped(shape)])
    }
}

/// The operands are those of Slice, without the steps.
#[derive(Clone, Copy, Debug)]
pub struct DynamicSlice;

impl Operator for DynamicSlice {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[Expansion {
            name: "the standard's Slice",
            build: |_, b, inputs| b.add_all(Slice, inputs),
        }]
    }

    fn read(_: &mut Reader) -> Result<Self> {
        Ok(DynamicSlice)
    }
}
