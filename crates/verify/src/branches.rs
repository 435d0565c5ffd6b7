//! Leads both sides into the changed subgraphs that no input has reached.

use std::cell::LazyCell;
use std::collections::HashSet;

use onnxsmith_graph::{BodyId, Graph, StoredTensor, ValueId};
use onnxsmith_kernels::Cpu;
use onnxsmith_ops::Facts;
use onnxsmith_ops::interpreter::{Values, describe_node};
use onnxsmith_tensor::{Datum, Tensor};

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
    let programs = Default::default();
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
    try_dissolved_branches(rewrite, &reached, inputs, cpu, &mut budget)
}

/// Where an If has become a choice between two results, no detour leads to the one that was never
/// chosen. So the condition is overruled on both sides, if the result still has it.
fn try_dissolved_branches(
    rewrite: Rewrite,
    reached: &HashSet<BodyId>,
    inputs: &Values,
    cpu: &Cpu,
    budget: &mut Budget,
) -> Result<(), Verdict> {
    let Rewrite { original, result, patches, .. } = rewrite;
    let replaced = patches.iter().flat_map(|patch| result[patch.replaced].bodies());
    let dissolved: HashSet<_> = replaced.filter(|&body| result[body].owner.is_none()).collect();
    let facts = LazyCell::new(|| Facts::of(original));
    for node in original.nodes(BodyId::MAIN).map(|id| &original[id]).filter(|it| it.is("If")) {
        let Some(condition) = node.input(0) else { continue };
        for (name, holds) in [("then_branch", true), ("else_branch", false)] {
            let Some(&[branch]) = node.attribute(name).map(|it| it.bodies()) else { continue };
            let is_open = dissolved.contains(&branch) && !reached.contains(&branch);
            let is_decided = || facts[condition].scalar().is_some();
            if !is_open || is_decided() || budget.spent >= 20 * TOTAL_OPERATIONS {
                continue;
            }
            let replacements = patches.iter().flat_map(|patch| &patch.outputs);
            let heir =
                replacements.fold(condition, |it, &(old, new)| if it == old { new } else { it });
            let answer =
                facts[condition].fixed_shape().and_then(|it| Tensor::new(&it, vec![holds]).ok());
            let Some(answer) = answer.filter(|_| !result[heir].uses.is_empty()) else { continue };
            let sides = [(original, condition), (result, heir)].map(|it| overruled(it, &answer));
            let mut run = Run::new(&sides[0], inputs, cpu, 0);
            let Ok(expected) = budget.pay_for(&mut run, inputs) else { continue };
            let actual = run.mirror(&sides[1]).outputs(inputs.clone());
            if !actual.is_ok_and(|actual| are_alike(&expected, &actual)) {
                // That is no proof, since perhaps nothing can take the branch.
                let owner = describe_node(original, node);
                return Err(Verdict::NotVerified(format!(
                    "the outputs agree, but not when both sides are led into the {name} of {owner}"
                )));
            }
        }
    }
    Ok(())
}

fn overruled((graph, condition): (&Graph, ValueId), answer: &Tensor) -> Graph {
    let mut graph = graph.clone();
    let constant = graph.add_value(BodyId::MAIN, String::new());
    graph.set_initializer(constant, StoredTensor::new(answer.clone()));
    graph.replace_uses(condition, constant);
    graph
}

fn are_alike(expected: &[Datum], actual: &[Datum]) -> bool {
    expected.len() == actual.len()
        && expected.iter().zip(actual).all(|(a, b)| compare(a, b, 0.0).is_within_tolerance())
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
    expected.iter().any(has_a_number)
        && are_alike(&expected, &actual)
        && result.stand_ins.mismatch.is_none()
}
