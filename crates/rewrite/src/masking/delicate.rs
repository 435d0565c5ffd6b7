//! Finds the nodes that compute with coordinates, in which 8 bits give another mask and not noise.

use std::collections::HashSet;

use onnxsmith_graph::{BodyId, Graph, NodeId, ValueId};
use onnxsmith_ops::operators::{Binary, Cast, Reduce};
use onnxsmith_ops::{Call, Facts};
use onnxsmith_tensor::DType;

use super::regions::keeps_places;

/// Larger tensors are taken for features, and smaller ones for lists of boxes.
const MOST_COORDINATES: usize = 256;

/// The nodes of the main body that lead to a decision on a coordinate, or count its outcome.
pub fn coordinate_nodes(graph: &Graph, facts: &Facts) -> Vec<NodeId> {
    let calls = graph.nodes(BodyId::MAIN).filter_map(|id| Some((id, Call::read(&graph[id]).ok()?)));
    let calls: Vec<_> = calls.collect();
    let computed = |id: NodeId| -> Vec<ValueId> {
        let inputs = graph[id].inputs.iter().flatten().copied();
        inputs.filter(|&input| facts[input].tensor().is_none()).collect()
    };
    let is_small = |&it: &ValueId| facts[it].fixed_len().is_some_and(|len| len <= MOST_COORDINATES);
    let is_plain = |call: &Call| keeps_places(call) || !call.operator.moves().is_empty();
    let compares =
        |id: NodeId| graph[id].is_any(&["Less", "Greater", "LessOrEqual", "GreaterOrEqual"]);
    // A cast of floats to integers, or a comparison of one float with a table.
    let decides = |id: NodeId, call: &Call| {
        let floats =
            computed(id).into_iter().filter(|&it| facts[it].dtype.is_some_and(DType::is_float));
        let lens: Vec<_> = floats.filter(is_small).map(|it| facts[it].fixed_len()).collect();
        let is_table = |output| facts[output].fixed_len() > Some(1);
        match call.get::<Cast>() {
            Some(cast) => cast.to.is_integer() && !lens.is_empty(),
            None => {
                compares(id)
                    && lens == [Some(1)]
                    && computed(id).len() == 1
                    && graph[id].output(0).is_some_and(is_table)
            }
        }
    };

    let (mut found, mut needed) = (HashSet::new(), HashSet::new());
    let mut outcomes = HashSet::<ValueId>::new();
    for (id, call) in calls.iter().rev() {
        let is_needed = graph[*id].outputs.iter().flatten().any(|it| needed.contains(it));
        if decides(*id, call) || is_needed && is_plain(call) && computed(*id).iter().all(is_small) {
            found.insert(*id);
            needed.extend(computed(*id));
        }
    }
    for (id, call) in &calls {
        let (operands, is_outcome) = (computed(*id), |value: &ValueId| outcomes.contains(value));
        let follows = !operands.is_empty() && operands.iter().all(is_outcome);
        // A mean over a mask divides by a count, whose reciprocal has no 8-bit form.
        if call.get() == Some(&Binary::DIV) && call.value(1).as_ref().is_some_and(is_outcome) {
            found.insert(*id);
        }
        let is_decision =
            decides(*id, call) || compares(*id) && operands.iter().all(|it| needed.contains(it));
        if is_decision || follows && (is_plain(call) || call.get::<Reduce>().is_some()) {
            found.insert(*id);
            outcomes.extend(graph[*id].outputs.iter().flatten());
        }
    }
    calls.into_iter().map(|(id, _)| id).filter(|id| found.contains(id)).collect()
}
