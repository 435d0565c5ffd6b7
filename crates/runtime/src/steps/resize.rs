//! Resize in the layout of its input, which the interpreter would lose.

use onnxsmith_ops::Operands;
use onnxsmith_ops::operators::Coordinates;

use super::prelude::*;

#[derive(Clone)]
pub(crate) struct Resize {
    operator: operators::Resize,
    operands: Operands<Operand>,
    /// A result of the graph must be row-major, and the input is usually the smaller to rearrange.
    is_returned: bool,
}

impl Resize {
    pub(super) fn plan(site: Site) -> Option<Found<Work>> {
        let operator = site.call.get::<operators::Resize>()?;
        site.alone(Work::Resize(Resize {
            operator: Some(operator).filter(|it| it.coordinates != Coordinates::Crop)?.clone(),
            operands: site.call.operands.clone(),
            is_returned: site.graph.is_output(site.graph[site.node].output(0)?),
        }))
    }
}

impl Kernel for Resize {
    fn run(&self, job: &Job) -> Option<Outputs> {
        let (input, facts) = (job.input(self.operands.get(0)?)?, job.facts_of(&self.operands)?);
        let order = if self.is_returned { (0..input.rank()).collect() } else { input.order() };
        let stored = job.copy(&input.permuted(&order)).as_tensor()?;
        let output =
            self.operator.resample_permuted(&stored, &order, &facts.map(|fact| fact), job.cpu);
        Some(smallvec![View::from(output.ok()?).unpermuted(&order)])
    }
}
