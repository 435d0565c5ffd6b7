use onnxsmith_ops::operators::{Constant, Identity};
use onnxsmith_ops::{Call, Fact};
use onnxsmith_tensor::Tensor;

use crate::{Finding, Rule, Scope, Site};

pub(super) static RULE: Rule = Rule {
    name: "fold-constants",
    scope: Scope::FixedShapes,
    manual: "\
Replaces a node by its result when that does not depend on the inputs' values, which removes the
arithmetic on fixed shapes. A node stays if its result has over 2^20 elements more than the weights
that only it reads. DequantizeLinear and random operators always stay.

The change is exact, and is not reported.",
    elsewhere: &[],
    find,
};

const MOST_GROWTH: usize = 1 << 20;

fn find(site: &Site) -> Option<Finding> {
    let call = site.valid_call()?;
    let gives_a_name = site.node.output(0).is_some_and(|output| site.is_known_by_name(output));
    if gives_a_name && (call.get::<Identity>().is_some() || call.get::<Constant>().is_some()) {
        return None;
    }
    let tensors = match (site.constant_outputs(), call.get::<Identity>()) {
        (Some(_), Some(_)) => {
            return site
                .replace(|_| Ok(call.value(0).into_iter().collect()))
                .ok()
                .map(Finding::tidy);
        }
        (Some(tensors), None) => tensors,
        (None, _) => compute(site, call)?,
    };
    as_weights(site, tensors)
}

/// Puts weights in the place of the node's outputs.
pub(super) fn as_weights(site: &Site, tensors: Vec<Tensor>) -> Option<Finding> {
    let edit = site.replace(|b| Ok(tensors.into_iter().map(|it| b.constant(it)).collect()));
    edit.ok().map(Finding::tidy)
}

/// The results that were too large for inference to compute.
fn compute(site: &Site, call: &Call) -> Option<Vec<Tensor>> {
    let inputs = call
        .tensors(|value| site.facts[value].tensor().map(Tensor::for_one_use))
        .ok()
        .filter(|_| call.operator.may_fold())?;
    let exclusive = site
        .node
        .inputs
        .iter()
        .flatten()
        .filter(|&&value| site.graph.sole_consumer(value).is_some());
    let allowance =
        MOST_GROWTH + exclusive.filter_map(|&value| site.facts[value].fixed_len()).sum::<usize>();
    let planned =
        site.reading.outputs.iter().filter_map(Fact::fixed_len).fold(0, usize::saturating_add);
    (planned <= allowance).then(|| call.operator.fold(&inputs).ok())?
}
