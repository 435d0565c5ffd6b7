//! Scan at opset 8: one scan for each item of a batch, padded with zeros to the longest.

use super::{Scan, state};
use crate::operators::prelude::*;
use crate::operators::{Concat, Expand, Slice, Squeeze, Unsqueeze, data};
use crate::{BodyFacts, Context};

/// The size of the batch, and the Facts of one item of each operand.
fn items(inputs: &Operands<&Fact>) -> Result<(Dim, Vec<Fact>)> {
    let (mut batch, mut items) = (None::<Dim>, Vec::new());
    for fact in inputs.0.iter().skip(1).flatten() {
        let mut item = fact.alike();
        if let Some(shape) = &mut item.shape {
            let size = shape.remove(fact.axis(0)?);
            let known = batch.get_or_insert(size.clone());
            ensure!(!known.differs(&size), Operands, "it has batches of {known} and of {size}");
        }
        items.push(item);
    }
    Ok((batch.unwrap_or_else(Dim::unknown), items))
}

/// A tensor whose first axis is filled up with zeros.
fn padded(part: &Tensor, length: usize, context: &Context) -> Result<Tensor> {
    let mut shape: Vec<i64> = part.shape().iter().map(|&size| size as i64).collect();
    shape[0] = length as i64 - shape[0];
    if shape[0] == 0 {
        return Ok(part.clone());
    }
    let zero = Tensor::scalar(0i64).cast(part.dtype())?;
    let zeros = data::apply(Expand, [zero, Tensor::vector(shape)], context)?;
    data::apply(Concat { axis: 0 }, [part.clone(), zeros], context)
}

impl Scan {
    pub(super) fn infer_batch(
        &self,
        inputs: &Operands<&Fact>,
        bodies: &mut dyn BodyFacts,
    ) -> Result<Vec<Fact>> {
        let (batch, items) = items(inputs)?;
        let outputs = self.infer_one(&items.iter().collect::<Vec<_>>(), bodies)?;
        outputs.iter().map(|output| state::stacked_fact(output, 0, &batch)).collect()
    }

    pub(super) fn eval_batch(
        &self,
        inputs: &Operands<Datum>,
        scope: &mut dyn Scope,
    ) -> Result<Vec<Datum>> {
        let (batch, items) = items(&inputs.map(Fact::of_datum).map(|fact| fact))?;
        let batch = batch.size().filter(|&size| size > 0);
        let batch = batch.ok_or_else(|| fault!(Unsupported, "its batch is empty"))?;
        let scanned = items[self.states].fixed_shape().and_then(|shape| shape.first().copied());
        let longest = scanned.ok_or_else(|| fault!(Operands, "it has no axis to scan"))?;
        let lengths = inputs
            .get(0)
            .map(|lengths| Ok::<_, crate::Fault>(data::tensor(lengths)?.to_vec::<i64>()?));
        let lengths = lengths.transpose()?;
        let fit = |lengths: &Vec<i64>| {
            lengths.len() == batch
                && lengths.iter().all(|length| (0..=longest as i64).contains(length))
        };
        ensure!(
            lengths.as_ref().is_none_or(fit),
            Operands,
            "it needs {batch} lengths from 0 to {longest}"
        );

        let mut results = vec![Vec::new(); self.states + self.gathered.len()];
        for index in 0..batch {
            let mut operands = Vec::new();
            for (position, whole) in inputs.0.iter().skip(1).flatten().enumerate() {
                let mut item = data::part(data::tensor(whole)?, 0, index, &scope.context())?;
                if let Some(lengths) = lengths.as_ref().filter(|_| position >= self.states) {
                    let bounds = [0, lengths[index]].map(|bound| Tensor::vector(vec![bound]));
                    item = data::apply(Slice, [item].into_iter().chain(bounds), &scope.context())?;
                }
                operands.push(item.into());
            }
            let outputs = self.eval_one(&operands, scope)?;
            for (position, (parts, output)) in results.iter_mut().zip(&outputs).enumerate() {
                let output = data::tensor(output)?;
                parts.push(match position < self.states {
                    true => output.clone(),
                    false => padded(output, longest, &scope.context())?,
                });
            }
        }
        results.iter().map(|parts| Ok(data::stack(parts, 0, &scope.context())?.into())).collect()
    }

    pub(super) fn of_one_item(
        &self,
        b: &mut Builder,
        inputs: &Operands<ValueId>,
    ) -> Result<Vec<ValueId>> {
        ensure!(
            self.has_batches && inputs.get(0).is_none(),
            Unsupported,
            "it needs a batch without lengths"
        );
        let (batch, _) = items(&b.facts(inputs))?;
        ensure!(batch == Dim::ONE, Unsupported, "the batch has {batch} items");
        let axes = b.ints(&[0]);
        let items = inputs.iter().map(|&whole| b.add(Squeeze, [whole, axes]));
        let items: Operands<ValueId> = items.collect::<Result<_>>()?;
        let outputs = b.add_all(Scan { has_batches: false, ..self.clone() }, items)?;
        outputs.into_iter().map(|output| b.add(Unsqueeze, [output, axes])).collect()
    }
}
