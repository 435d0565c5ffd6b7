//! SplitToSequence and ConcatFromSequence.

use crate::container::MOST_ITEMS;
use crate::operators::prelude::*;
use crate::operators::{Concat, Slice, data};

/// An empty tensor may have an axis of any size, and each part takes some memory.
const MOST_PARTS: usize = 1 << 24;

/// The operands are the data and, optionally, the size of every part or a list of their sizes.
#[derive(Clone, Copy, Debug)]
pub struct SplitToSequence {
    pub axis: i64,
    /// Whether parts of one element keep the axis. With sizes they always do.
    pub keeps_axis: bool,
}

impl SplitToSequence {
    /// The size of each part, if there are known to be at most `most`.
    pub fn sizes(&self, inputs: &Operands<&Fact>, most: usize) -> Result<Option<Vec<Dim>>> {
        let size = &inputs[0].dims()?[inputs[0].axis(self.axis)?];
        let each = match inputs.get(1).map(|split| (split, split.rank())) {
            None => 1,
            Some((split, Ok(0))) => match split.sizes()?[0].number() {
                Some(each @ ..=0) => {
                    return Err(fault!(Operands, "parts cannot have size {each}").at_input(1, ""));
                }
                Some(each) => each as usize,
                None => return Ok(None),
            },
            Some((split, Ok(1))) => {
                let Ok(sizes) = split.sizes() else { return Ok(None) };
                let total = sizes.iter().fold(Dim::ZERO, |total, size| total + size);
                if total.differs(size) || total.number().is_none() && split.tensor().is_some() {
                    let sizes = show_shape(&sizes);
                    return Err(fault!(
                        Operands,
                        "the sizes {sizes} do not split an axis of size {size}"
                    )
                    .at_input(1, ""));
                }
                return Ok(Some(as_shape(sizes, 1)?).filter(|sizes| sizes.len() <= most));
            }
            Some((_, Ok(_))) => {
                return Err(
                    fault!(Operands, "the sizes must be a number or a list").at_input(1, "")
                );
            }
            Some((_, Err(_))) => return Ok(None),
        };
        let parts = |size: usize| {
            (0..size).step_by(each).map(|start| each.min(size - start).into()).collect()
        };
        Ok(size.size().filter(|size| size.div_ceil(each) <= most).map(parts))
    }

    fn part_shape<T: Clone>(&self, whole: &[T], axis: usize, size: T) -> Vec<T> {
        let kept = self.keeps_axis.then_some(size);
        [&whole[..axis], kept.as_slice(), &whole[axis + 1..]].concat()
    }
}

impl Operator for SplitToSequence {
    const ON_DATA: bool = true;

    fn read(node: &mut Reader) -> Result<Self> {
        let keeps_axis = node.flag("keepdims").unwrap_or(true) || node.operands.get(1).is_some();
        Ok(SplitToSequence { axis: node.int("axis").unwrap_or(0), keeps_axis })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        b.node("SplitToSequence", inputs)
            .set("axis", self.axis)
            .set("keepdims", self.keeps_axis)
            .finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let whole = inputs[0];
        let Ok(dims) = whole.dims() else { return Ok(vec![Fact::sequence(whole.alike())]) };
        let axis = whole.axis(self.axis)?;
        let part = |size: Dim| whole.reshaped(self.part_shape(dims, axis, size));
        let any = part(if inputs.get(1).is_some() { Dim::unknown() } else { Dim::ONE });
        Ok(vec![match self.sizes(inputs, MOST_ITEMS)? {
            Some(sizes) => Fact::sequence_of(sizes.into_iter().map(part).collect(), any),
            None => Fact::sequence(any),
        }])
    }

    fn eval_data(&self, inputs: &Operands<Datum>, scope: &mut dyn Scope) -> Result<Vec<Datum>> {
        let (whole, facts) = (data::tensor(&inputs[0])?, inputs.map(Fact::of_datum));
        let sizes = self.sizes(&facts.map(|fact| fact), MOST_PARTS)?;
        let sizes = sizes
            .ok_or_else(|| fault!(Unsupported, "it passes the limit of {MOST_PARTS} parts"))?;
        let (axis, mut end) = (facts[0].axis(self.axis)?, 0);
        let part = |size: &Dim| {
            let (start, size) = (end, size.size().expect("the operands are constant"));
            end += size;
            let bounds = [start, end, axis].map(|bound| Tensor::vector(vec![bound as i64]));
            let part =
                data::apply(Slice, [whole.clone()].into_iter().chain(bounds), &scope.context())?;
            Ok(part.reshape(&self.part_shape(whole.shape(), axis, size))?)
        };
        Ok(vec![sizes.iter().map(part).collect::<Result<Datum>>()?])
    }

    fn dispute(&self, inputs: &Operands<&Fact>) -> Option<&'static str> {
        let is_one = inputs.get(1)?.rank() == Ok(0) && inputs[1].scalar() == Some(1.0);
        (is_one && !self.keeps_axis).then_some("`keepdims = 0` beside a `split` of 1")
    }
}

#[derive(Clone, Copy, Debug)]
pub struct ConcatFromSequence {
    pub axis: i64,
    /// The items are stacked along a new axis.
    pub stacks: bool,
}

impl Operator for ConcatFromSequence {
    const ON_DATA: bool = true;

    fn read(node: &mut Reader) -> Result<Self> {
        let stacks = node.int("new_axis").unwrap_or(0);
        ensure!(matches!(stacks, 0 | 1), Form, "`new_axis` must be 0 or 1");
        Ok(ConcatFromSequence { axis: node.int("axis").unwrap_or(0), stacks: stacks == 1 })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        b.node("ConcatFromSequence", inputs)
            .set("axis", self.axis)
            .set_flag("new_axis", self.stacks)
            .finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let any = inputs[0].item();
        let as_part = |item: &Fact| match self.stacks {
            true => Ok(item.reshaped(data::with_axis(item.dims()?, self.axis, Dim::ONE)?)),
            false => Ok(item.alike()),
        };
        match inputs[0].items() {
            Some([]) => Err(fault!(Operands, "the sequence is empty").at_input(0, "")),
            Some(items) if items.iter().all(|item| item.shape.is_some()) => {
                let parts: Operands<Fact> = items.iter().map(as_part).collect::<Result<_>>()?;
                let joined = Concat { axis: self.axis }.infer(&parts.map(|part| part));
                joined.map_err(crate::Fault::unlabelled)
            }
            _ if any.shape.is_none() => Ok(vec![any]),
            _ => {
                let part = as_part(&any)?;
                let mut shape = part.dims()?.to_vec();
                shape[part.axis(self.axis)?] = Dim::unknown();
                Ok(vec![part.reshaped(shape)])
            }
        }
    }

    fn eval_data(&self, inputs: &Operands<Datum>, scope: &mut dyn Scope) -> Result<Vec<Datum>> {
        let items = data::items(&inputs[0])?.iter().map(|item| data::tensor(item).cloned());
        let items = items.collect::<Result<Vec<_>>>()?;
        ensure!(!items.is_empty(), Operands, "the sequence is empty");
        let joined = match self.stacks {
            true => data::stack(&items, self.axis, &scope.context())?,
            false => data::apply(Concat { axis: self.axis }, items, &scope.context())?,
        };
        Ok(vec![joined.into()])
    }
}
