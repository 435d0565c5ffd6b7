//! Steps that touch no element, unless a reshape cannot be expressed by strides.

use onnxsmith_ops::Operands;
use onnxsmith_ops::operators::{
    Flatten, Identity, Reshape, Shape, Slice, Split, Squeeze, Transpose, Unsqueeze,
};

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
    fn run(&self, job: &Job) -> Option<Outputs> {
        let input = job.input(&self.input)?;
        match &self.change {
            Change::Reshape => Some(smallvec![job.reshape(&input, job.shape()?)?]),
            Change::Transpose(transpose) => {
                let order = job.derived(|| transpose.order_for(input.rank()).ok())?;
                Some(smallvec![input.permuted(order)])
            }
            Change::Split { axis } => {
                let (axis, mut end) = (input.axis(*axis), 0);
                let parts = job.outputs().iter().map(|part| {
                    let start = end;
                    end += part.shape[axis];
                    input.narrowed(axis, start..end)
                });
                Some(parts.collect())
            }
            Change::Slice(operands) => {
                let parts =
                    job.derived(|| Slice::ranges(&job.facts_of(operands)?.map(|fact| fact)))?;
                Some(smallvec![
                    parts
                        .iter()
                        .cloned()
                        .enumerate()
                        .fold(input, |view, (axis, part)| view.narrowed(axis, part)),
                ])
            }
            Change::Shape => {
                let sizes = || Some(View::from(job.outputs().first()?.fact.tensor()?.clone()));
                Some(smallvec![job.derived(sizes)?.clone()])
            }
        }
    }
}
