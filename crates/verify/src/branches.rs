//! Leads both sides into the changed subgraphs that no input has reached.

use std::collections::HashSet;

use onnxsmith_graph::{BodyId, Graph};
use onnxsmith_kernels::Cpu;
use onnxsmith_ops::interpreter::{Values, describe_node};

use crate::compare::{compare, has_a_number};
use crate::run::{Run, detours_to};
use crate::trial::{Budget, Trial};
use crate::{Rewrite, TOTAL_OPERATIONS, Verdict};

/// Fails unless each changed subgraph is among those that were `reached`, or agrees on the inputs.
pub(crate) fn try_other_branches(
    rewrite: Rewrite,
    mut reached: HashSet<BodyId>,
    inputs: &Values,
    cpu: &Cpu,
) -> Result<(), Verdict> {
    let (graph, mut budget) = (rewrite.original, Budget::default());
    for &body in rewrite.changed_bodies {
        if !reached.contains(&body) && budget.spent < 20 * TOTAL_OPERATIONS {
            match Trial::run(rewrite, inputs, (cpu, 0), detours_to(graph, body), &mut budget) {
                Ok(trial) => reached.extend(trial.reached),
                Err(difference @ Verdict::Differ { .. }) => return Err(difference),
                Err(Verdict::OriginalFails(_))
                    if agrees_where_it_ends(rewrite, body, inputs, cpu, &mut budget) =>
                {
                    reached.insert(body);
                }
                Err(_) => {}
            }
        }
        if let Some(owner) = graph[body].owner.filter(|_| !reached.contains(&body)) {
            let owner = describe_node(graph, &graph[owner]);
            return Err(Verdict::NotVerified(format!(
                "the outputs agree, but a changed subgraph of {owner} ran on no input"
            )));
        }
    }
    Ok(())
}

/// Compares what a branch gives. The nodes after it need not take that, since its condition was
/// overruled.
fn agrees_where_it_ends(
    rewrite: Rewrite,
    branch: BodyId,
    inputs: &Values,
    cpu: &Cpu,
    budget: &mut Budget,
) -> bool {
    let owner_in = |graph: &Graph| graph[branch].owner.filter(|&owner| graph[owner].is("If"));
    let mut original = Run::new(rewrite.original, inputs, cpu, 0);
    original.detours = detours_to(rewrite.original, branch);
    original.witness = owner_in(rewrite.original);
    // Either run may fail once it is past the branch.
    _ = budget.pay_for(&mut original, inputs);
    let mut result = original.mirror(rewrite.result);
    result.witness = owner_in(rewrite.result);
    _ = result.outputs(inputs.clone());
    let (Some(expected), Some(actual)) = (original.witnessed, result.witnessed) else {
        return false;
    };
    expected.len() == actual.len()
        && expected.iter().any(has_a_number)
        && expected.iter().zip(&actual).all(|(a, b)| compare(a, b, 0.0).is_within_tolerance())
        && result.stand_ins.mismatch.is_none()
}
