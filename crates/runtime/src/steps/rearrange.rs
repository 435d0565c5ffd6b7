//! Steps that touch no element, unless a reshape cannot be expressed by strides.

use onnxsmith_ops::operators::{
    Flatten, Identity, Reshape, Shape, Slice, Split, Squeeze, Transpose, Unsqueeze,
};

use onnxsmith_ops::Operands;

use super::prelude::*;

#[derive(Clone)]
pub(crate) struct Rearrange {
    pub(super) input: Operand,
    pub(super) change: Change,
}

#[derive(Clone)]
pub(super) enum Change {
    /// Any operator that keeps the elements in their order.
    Reshape,
    Transpose(Transpose),
    Split {
        axis: i64,
    },
    Slice(Operands<Operand>),
    /// Gives the sizes in place of the elements.
    Shape,
}

impl Rearrange {
    pub(super) fn plan(site: Site) -> Option<Found<Work>> {
        let call = site.call;
        let reshapes = call.get::<Reshape>().is_some()
            || call.get::<Flatten>().is_some()
            || call.get::<Squeeze>().is_some()
            || call.get::<Unsqueeze>().is_some()
            || call.get::<Identity>().is_some();
        let change = (reshapes.then_some(Change::Reshape))
            .or_else(|| call.get().cloned().map(Change::Transpose))
            .or_else(|| call.get().map(|&Split { axis, .. }| Change::Split { axis }))
            .or_else(|| call.get::<Slice>().map(|_| Change::Slice(call.operands.clone())))
            .or_else(|| call.get::<Shape>().map(|_| Change::Shape))?;
        site.alone(Work::Rearrange(Rearrange { input: site.operand(0)?, change }))
    }
}

impl Kernel for Rearrange {
    fn run(&self, job: &Job) -> Option<Vec<View>> {
        let input = job.input(&self.input)?;
        match &self.change {
            Change::Reshape => Some(vec![job.reshape(&input, &job.shape()?)?]),
            Change::Transpose(transpose) => {
                Some(vec![input.permuted(&transpose.order_for(input.rank()).ok()?)])
            }
            Change::Split { axis } => {
                let (axis, mut end) = (input.axis(*axis), 0);
                let parts = job.outputs().iter().map(|part| {
                    let start = end;
                    end += part.fixed_shape()?[axis];
                    Some(input.narrowed(axis, start..end))
                });
                parts.collect()
            }
            Change::Slice(operands) => {
                let parts = Slice::ranges(&job.facts_of(operands)?.map(|fact| fact))?;
                Some(vec![
                    parts
                        .into_iter()
                        .enumerate()
                        .fold(input, |view, (axis, part)| view.narrowed(axis, part)),
                ])
            }
            Change::Shape => Some(vec![job.outputs().first()?.tensor()?.clone().into()]),
        }
    }
}
