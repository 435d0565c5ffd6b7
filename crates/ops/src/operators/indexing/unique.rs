//! Unique, of elements or of the slices along an axis.

use std::collections::BTreeMap;

use onnxsmith_tensor::Text;

use super::entries::{axis_or_flat, take_along, tensor_or_flat};
use crate::operators::prelude::*;

/// The outputs are the distinct entries, where each first occurs, which of them each entry is, and
/// how often each occurs. All NaNs are one entry, which sorts last.
#[derive(Clone, Copy, Debug)]
pub struct Unique {
    pub axis: Option<i64>,
    /// The entries ascend, and do not keep the order in which they occur.
    pub sorted: bool,
    pub output_count: usize,
}

impl Default for Unique {
    fn default() -> Unique {
        Unique { axis: None, sorted: true, output_count: 4 }
    }
}

/// For each entry, which of the distinct ones it is; and for each of those, where it first occurs.
fn classify<K: Ord>(entries: impl Iterator<Item = K>, sorted: bool) -> (Vec<usize>, Vec<usize>) {
    let mut first_places = BTreeMap::new();
    let earliest: Vec<usize> =
        entries.enumerate().map(|(at, entry)| *first_places.entry(entry).or_insert(at)).collect();
    let mut firsts: Vec<usize> = first_places.into_values().collect();
    if !sorted {
        firsts.sort_unstable();
    }
    let mut class_at = vec![0; earliest.len()];
    firsts.iter().enumerate().for_each(|(class, &first)| class_at[first] = class);
    (earliest.into_iter().map(|first| class_at[first]).collect(), firsts)
}

fn sort_keys(x: &Tensor) -> Result<Vec<i128>> {
    if x.dtype() != DType::String {
        return walk::sort_keys(x);
    }
    Ok(classify(x.as_slice::<Text>()?.iter(), true)
        .0
        .into_iter()
        .map(|class| class as i128)
        .collect())
}

impl Operator for Unique {
    fn read(node: &mut Reader) -> Result<Self> {
        Ok(Unique {
            axis: node.int("axis"),
            sorted: node.flag("sorted").unwrap_or(true),
            output_count: node.output_count(),
        })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        b.node("Unique", inputs)
            .set_some("axis", self.axis)
            .set("sorted", self.sorted)
            .outputs(self.output_count)
            .finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let (mut shape, axis) = axis_or_flat(inputs[0], self.axis)?;
        let distinct = if shape[axis] == Dim::ZERO { Dim::ZERO } else { Dim::unknown() };
        let all = std::mem::replace(&mut shape[axis], distinct.clone());
        let lists =
            [&distinct, &all, &distinct].map(|len| Fact::new(DType::I64, vec![len.clone()]));
        Ok(std::iter::once(inputs[0].reshaped(shape)).chain(lists).collect())
    }

    fn eval(&self, inputs: &Operands<Tensor>, job: &Job) -> Result<Vec<Tensor>> {
        let (x, axis) = tensor_or_flat(&inputs[0], job.inputs[0], self.axis)?;
        let (outer, len, inner) = walk::around(x.shape(), axis);
        // The other axes of an empty tensor may be huge.
        let (keys, outer) = (sort_keys(&x)?, if x.is_empty() { 0 } else { outer });
        let entry = |at: usize| -> Vec<i128> {
            (0..outer)
                .flat_map(|block| &keys[(block * len + at) * inner..][..inner])
                .copied()
                .collect()
        };
        let (classes, firsts) = classify((0..len).map(entry), self.sorted);
        let mut counts = vec![0; firsts.len()];
        classes.iter().for_each(|&class| counts[class] += 1);
        let entries = take_along(&x, axis, &firsts)?;
        let lists = [firsts, classes, counts]
            .map(|list| Tensor::vector(list.into_iter().map(|at| at as i64).collect()));
        Ok(std::iter::once(entries).chain(lists).collect())
    }
}
