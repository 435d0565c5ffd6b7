use onnxsmith_graph::Origin;
use onnxsmith_ops::operators::{Constant, If};

use crate::simplify::rules::prelude::*;

pub(super) static RULE: Simplification = Simplification {
    name: "constant-result",
    manual: "\
A node whose result does not depend on the inputs' values becomes a weight, and an If with a constant
condition becomes its branch. The weights may grow by 16 KiB and 0.5% in all, and by 64 bytes for each
node that goes, so a large ConstantOfShape, the Cast of narrow weights and the Transpose of shared ones
stay. So do DequantizeLinear, random operators, loops, and products of over 2^30 multiply-adds.",
    fuses: false,
    find,
};

const MOST_MULTIPLY_ADDS: usize = 1 << 30;
/// About what a node takes in the file.
const NODE_BYTES: i64 = 64;

fn find(spot: &Spot) -> Option<Step> {
    if let Some(branches) = spot.call.get::<If>() {
        return branches.decided(spot.input(0)?).map(|(taken, _)| Step::Hoist(taken));
    }
    let inferred = spot.constant_outputs();
    let operand = |value: ValueId| match spot.graph.sole_consumer(value) {
        Some(_) => spot.facts[value].tensor().map(Tensor::for_one_use),
        None => spot.facts[value].tensor().cloned(),
    };
    let inputs = spot.call.tensors(operand).ok();
    if inferred.is_none() && (inputs.is_none() || !spot.call.operator.may_fold()) {
        return None;
    }
    // An Identity's weight is there already, and a Constant's only moves.
    if spot.node.is("Identity") {
        return None;
    }
    let allowance = match spot.call.get::<Constant>() {
        Some(constant) => byte_len(&constant.value),
        None => NODE_BYTES + own_weights(spot).map(byte_len).sum::<i64>(),
    };
    let spare = spot.spare_bytes.get() + allowance;
    let tensors = inferred.or_else(|| compute(spot, &inputs?, spare))?;
    let spare =
        Some(spare - tensors.iter().map(byte_len).sum::<i64>()).filter(|&spare| spare >= 0)?;
    let step = spot.rewrite(Gain::NoLoss, |b| {
        Ok(tensors.into_iter().map(|tensor| b.constant(tensor)).collect())
    })?;
    spot.spare_bytes.set(spare);
    Some(step)
}

/// The weights that nothing else reads.
fn own_weights<'a>(spot: &'a Spot) -> impl Iterator<Item = &'a Tensor> {
    let is_own = |&&value: &&ValueId| {
        spot.graph[value].origin == Origin::Initializer && spot.graph.sole_consumer(value).is_some()
    };
    spot.node.inputs.iter().flatten().filter(is_own).filter_map(|&value| spot.facts[value].tensor())
}

/// The results that were too large for inference to compute.
fn compute(spot: &Spot, inputs: &Operands<Tensor>, most_bytes: i64) -> Option<Vec<Tensor>> {
    let bytes = |fact: &Fact| fact.dtype?.byte_len(fact.fixed_len()?);
    let planned =
        spot.reading.outputs.iter().try_fold(0usize, |sum, fact| sum.checked_add(bytes(fact)?))?;
    let operator = &spot.call.operator;
    let work = spot.call.with_facts(
        |value| &spot.facts[value],
        |facts| operator.count_multiply_adds(facts, spot.result()),
    );
    let is_affordable =
        planned <= usize::try_from(most_bytes).ok()? && work.ok()?.size()? <= MOST_MULTIPLY_ADDS;
    is_affordable.then(|| operator.fold(inputs).ok())?
}
