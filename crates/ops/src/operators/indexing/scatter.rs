//! ScatterND. It can add and multiply from opset 16, take extremes from 18, and average from 29.

use onnxsmith_tensor::{Element, Number};

use crate::operators::GatherND;
use crate::operators::prelude::*;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Update {
    Replace,
    Add,
    Mul,
    Max,
    Min,
    Mean,
}

const UPDATES: &[(&str, Update)] = &[
    ("none", Update::Replace),
    ("add", Update::Add),
    ("mul", Update::Mul),
    ("max", Update::Max),
    ("min", Update::Min),
    ("mean", Update::Mean),
];

/// The operands are the data, the indices and the updates.
#[derive(Clone, Copy, Debug)]
pub struct ScatterND {
    update: Update,
}

/// Applies `combine` to each addressed element of the data and its update, in order.
fn scatter<T: Clone>(
    mut data: Vec<T>,
    updates: &[T],
    (starts, block): &(Vec<usize>, usize),
    combine: impl Fn(&T, &T) -> T,
) -> Vec<T> {
    for (&start, updates) in starts.iter().zip(updates.chunks((*block).max(1))) {
        data[start..].iter_mut().zip(updates).for_each(|(old, new)| *old = combine(old, new));
    }
    data
}

impl ScatterND {
    fn replace<T: Element>(
        data: &Tensor,
        updates: &Tensor,
        blocks: &(Vec<usize>, usize),
    ) -> Result<Tensor> {
        Ok(Tensor::new(
            data.shape(),
            scatter(data.as_slice::<T>()?.to_vec(), updates.as_slice()?, blocks, |_, new| {
                new.clone()
            }),
        )?)
    }

    fn combine<T: Number>(
        &self,
        data: &Tensor,
        updates: &Tensor,
        blocks: &(Vec<usize>, usize),
    ) -> Result<Tensor> {
        let counted = if self.update == Update::Mean { &blocks.0[..] } else { &[] };
        let mut counts = vec![1u32; data.len()];
        counted.iter().for_each(|&start| {
            counts[start..][..blocks.1].iter_mut().for_each(|count| *count += 1)
        });
        let out: Vec<T> = if T::DTYPE.is_float() {
            let combine = |&a: &f64, &b: &f64| match self.update {
                Update::Mul => a * b,
                Update::Max | Update::Min if a.is_nan() || b.is_nan() => f64::NAN,
                Update::Max => a.max(b),
                Update::Min => a.min(b),
                _ => a + b,
            };
            let totals = scatter(data.to_vec()?, &updates.to_vec()?, blocks, combine);
            totals
                .into_iter()
                .zip(counts)
                .map(|(total, count)| T::from_f64(total / f64::from(count)))
                .collect()
        } else {
            let combine = |&a: &i128, &b: &i128| match self.update {
                Update::Mul => a.wrapping_mul(b),
                Update::Max => a.max(b),
                Update::Min => a.min(b),
                _ => a + b,
            };
            let wide = |tensor: &Tensor| {
                tensor
                    .as_slice::<T>()
                    .map(|values| values.iter().map(|x| x.to_i128()).collect::<Vec<_>>())
            };
            let totals = scatter(wide(data)?, &wide(updates)?, blocks, combine);
            totals
                .into_iter()
                .zip(counts)
                .map(|(total, count)| T::from_i128(total.div_euclid(count.into())))
                .collect()
        };
        Ok(Tensor::new(data.shape(), out)?)
    }
}

impl Operator for ScatterND {
    fn read(node: &mut Reader) -> Result<Self> {
        let available = match node.opset {
            ..18 => &UPDATES[..3],
            18..29 => &UPDATES[..5],
            _ => UPDATES,
        };
        Ok(ScatterND { update: node.choice("reduction", available)? })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let indices = b.cast(inputs[1], DType::I64)?;
        let reduction = (self.update != Update::Replace).then(|| word_for(self.update, UPDATES));
        b.node("ScatterND", [inputs[0], indices, inputs[2]])
            .set_some("reduction", reduction)
            .finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        match (GatherND::default().selected_shape(inputs[0], inputs[1]), inputs[2].dims()) {
            (Err(fault), _) if fault.is_invalid() => Err(fault),
            (Ok(expected), Ok(given)) if crate::fact::shapes_differ(&expected, given) => {
                Err(fault!(Operands, "the updates must have the shape {}", show_shape(&expected))
                    .at_input(2, ""))
            }
            _ => Ok(vec![inputs[0].alike()]),
        }
    }

    fn eval(&self, inputs: &Operands<Tensor>, _: &Job) -> Result<Vec<Tensor>> {
        let (data, updates, dtype) = (&inputs[0], &inputs[2], inputs[0].dtype());
        let blocks = GatherND::default().blocks(data.shape(), &inputs[1])?;
        Ok(vec![match self.update {
            Update::Replace => {
                dispatch!(any, dtype, T => Self::replace::<T>(data, updates, &blocks), else Err(walk::unsupported(dtype)))
            }
            _ => {
                dispatch!(numbers, dtype, T => self.combine::<T>(data, updates, &blocks), else Err(walk::unsupported(dtype)))
            }
        }?])
    }
}
