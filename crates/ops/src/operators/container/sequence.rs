//! The operators that make a sequence, look into it, or change one item.

use crate::operators::data;
use crate::operators::prelude::*;

/// A position in a sequence of `len` items, where a negative one counts from the end.
fn place(position: i64, len: usize, may_be_end: bool) -> Result<usize> {
    let from_front = if position < 0 { position.saturating_add(len as i64) } else { position };
    let valid = usize::try_from(from_front).ok().filter(|&at| at < len + usize::from(may_be_end));
    valid.ok_or_else(|| {
        fault!(Operands, "the position {position} is out of range for a sequence of {len} items")
    })
}

/// The items of the first operand and a position among them, if both are known.
fn known_place(
    inputs: &Operands<&Fact>,
    operand: usize,
    may_be_end: bool,
) -> Result<Option<(Vec<Fact>, usize)>> {
    check_single(inputs, operand..operand + 1)?;
    let Some(items) = inputs[0].items() else { return Ok(None) };
    let position = match inputs.get(operand) {
        Some(position) => position.ints().ok().and_then(|mut list| list.pop()),
        None => Some(last(items.len(), may_be_end)),
    };
    position
        .map(|position| Ok((items.to_vec(), place(position, items.len(), may_be_end)?)))
        .transpose()
}

/// The position that is meant when none is given.
fn last(len: usize, may_be_end: bool) -> i64 {
    if may_be_end { len as i64 } else { -1 }
}

fn given_place(
    inputs: &Operands<Datum>,
    operand: usize,
    may_be_end: bool,
) -> Result<(&[Datum], usize)> {
    let items = data::items(&inputs[0])?;
    let position = inputs.get(operand).map(|position| data::single(position, "position"));
    let position = position.unwrap_or(Ok(last(items.len(), may_be_end)))?;
    Ok((items, place(position, items.len(), may_be_end)?))
}

#[derive(Clone, Copy, Debug)]
pub struct SequenceEmpty {
    pub dtype: DType,
}

impl Operator for SequenceEmpty {
    const ON_DATA: bool = true;

    fn read(node: &mut Reader) -> Result<Self> {
        Ok(SequenceEmpty { dtype: node.dtype("dtype")?.unwrap_or(DType::F32) })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        b.node("SequenceEmpty", inputs).set("dtype", self.dtype).finish()
    }

    fn infer(&self, _: &Operands<&Fact>) -> Result<Vec<Fact>> {
        Ok(vec![Fact::sequence_of(Vec::new(), Fact::new(self.dtype, None))])
    }

    fn eval_data(&self, _: &Operands<Datum>, _: &mut dyn Scope) -> Result<Vec<Datum>> {
        Ok(vec![Datum::Sequence([].into())])
    }
}

#[derive(Clone, Copy, Debug)]
pub struct SequenceConstruct;

impl Operator for SequenceConstruct {
    const ON_DATA: bool = true;

    fn read(_: &mut Reader) -> Result<Self> {
        Ok(SequenceConstruct)
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        b.node("SequenceConstruct", inputs).finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let items = inputs.iter().map(|&item| item.clone()).collect();
        Ok(vec![Fact::sequence_of(items, Fact::default())])
    }

    fn eval_data(&self, inputs: &Operands<Datum>, _: &mut dyn Scope) -> Result<Vec<Datum>> {
        Ok(vec![inputs.iter().cloned().collect()])
    }
}

#[derive(Clone, Copy, Debug)]
pub struct SequenceLength;

impl Operator for SequenceLength {
    const ON_DATA: bool = true;

    fn read(_: &mut Reader) -> Result<Self> {
        Ok(SequenceLength)
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        b.node("SequenceLength", inputs).finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let len = inputs[0].items().map_or_else(Dim::unknown, |items| items.len().into());
        Ok(vec![Fact::new(DType::I64, Vec::new()).with_sizes(vec![len])])
    }

    fn eval_data(&self, inputs: &Operands<Datum>, _: &mut dyn Scope) -> Result<Vec<Datum>> {
        Ok(vec![Tensor::scalar(data::items(&inputs[0])?.len() as i64).into()])
    }
}

#[derive(Clone, Copy, Debug)]
pub struct SequenceAt;

impl Operator for SequenceAt {
    const ON_DATA: bool = true;

    fn read(_: &mut Reader) -> Result<Self> {
        Ok(SequenceAt)
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        b.node("SequenceAt", inputs).finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let known = known_place(inputs, 1, false)?.map(|(mut items, at)| items.swap_remove(at));
        Ok(vec![known.unwrap_or_else(|| inputs[0].item())])
    }

    fn eval_data(&self, inputs: &Operands<Datum>, _: &mut dyn Scope) -> Result<Vec<Datum>> {
        let (items, at) = given_place(inputs, 1, false)?;
        Ok(vec![items[at].clone()])
    }
}

#[derive(Clone, Copy, Debug)]
pub struct SequenceInsert;

impl Operator for SequenceInsert {
    const ON_DATA: bool = true;

    fn read(_: &mut Reader) -> Result<Self> {
        Ok(SequenceInsert)
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        b.node("SequenceInsert", inputs).finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let (element, new) = (inputs[0].item(), inputs[1]);
        data::check_same_type(&element, new, || "the sequence's items and the new one".into())?;
        Ok(vec![match known_place(inputs, 2, true)? {
            Some((mut items, at)) => {
                items.insert(at, new.clone());
                Fact::sequence_of(items, element)
            }
            None if inputs[0].items().is_some_and(<[_]>::is_empty) => Fact::sequence(new.clone()),
            None => Fact::sequence(element.join(new)),
        }])
    }

    fn eval_data(&self, inputs: &Operands<Datum>, _: &mut dyn Scope) -> Result<Vec<Datum>> {
        let (items, at) = given_place(inputs, 2, true)?;
        Ok(vec![items[..at].iter().chain([&inputs[1]]).chain(&items[at..]).cloned().collect()])
    }
}

#[derive(Clone, Copy, Debug)]
pub struct SequenceErase;

impl Operator for SequenceErase {
    const ON_DATA: bool = true;

    fn read(_: &mut Reader) -> Result<Self> {
        Ok(SequenceErase)
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        b.node("SequenceErase", inputs).finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        Ok(vec![match known_place(inputs, 1, false)? {
            Some((mut items, at)) => {
                items.remove(at);
                Fact::sequence_of(items, inputs[0].item())
            }
            None => Fact::sequence(inputs[0].item()),
        }])
    }

    fn eval_data(&self, inputs: &Operands<Datum>, _: &mut dyn Scope) -> Result<Vec<Datum>> {
        let (items, at) = given_place(inputs, 1, false)?;
        Ok(vec![items[..at].iter().chain(&items[at + 1..]).cloned().collect()])
    }
}
