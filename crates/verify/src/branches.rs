//! Leads both sides into the changed subgraphs that no input has reached.

use std::collections::{BTreeSet, HashSet};

use onnxsmith_graph::{BodyId, Graph};
use onnxsmith_kernels::Cpu;
use onnxsmith_ops::interpreter::{Values, describe_node};

use crate::compare::{compare, has_a_number};
use crate::run::{Detours, Run, detours_to};
use crate::trial::{Budget, Trial};
use crate::{Rewrite, TOTAL_OPERATIONS, Verdict};

const MOST_TRIED_ALONE: usize = 16;

/// Fails unless each changed subgraph is among those that were `reached`, or agrees on the inputs.
pub(crate) fn try_other_branches(
    rewrite: Rewrite,
    mut reached: HashSet<BodyId>,
    inputs: &Values,
    cpu: &Cpu,
) -> Result<(), Verdict> {
    let (graph, mut budget) = (rewrite.original, Budget::default());
    let programs = Default::default();
    try_many_at_once(rewrite, &mut reached, |detours| {
        Trial::run(rewrite, inputs, (cpu, 0), detours, &programs, &mut budget)
    });
    for &body in rewrite.changed_bodies {
        if !reached.contains(&body) && budget.spent < 20 * TOTAL_OPERATIONS {
            let detours = detours_to(graph, body);
            match Trial::run(rewrite, inputs, (cpu, 0), detours, &programs, &mut budget) {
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

/// With a run for each branch, the time would be quadratic. So where there are many, each run takes
/// all that do not exclude each other. What fails so is left to be tried alone.
fn try_many_at_once(
    rewrite: Rewrite,
    reached: &mut HashSet<BodyId>,
    mut run: impl FnMut(Detours) -> Result<Trial, Verdict>,
) {
    let mut open = BTreeSet::from_iter(rewrite.changed_bodies.iter().copied());
    open.retain(|body| !reached.contains(body));
    while open.len() > MOST_TRIED_ALONE {
        let (mut detours, before) = (Detours::new(), open.len());
        for &body in &open {
            let own = detours_to(rewrite.original, body);
            if own.iter().all(|(from, to)| detours.get(from).is_none_or(|other| other == to)) {
                detours.extend(own);
            }
        }
        reached.extend(run(detours).map(|trial| trial.reached).unwrap_or_default());
        open.retain(|body| !reached.contains(body));
        if open.len() == before {
            return;
        }
    }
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
