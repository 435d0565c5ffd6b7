//! Shows that a rewritten graph computes what its original does, or finds the patch at fault.
//!
//! Both run in the eager interpreter, which applies no rewrite, so a wrong rule cannot be on both
//! sides. The verdict claims no more than was shown.

mod batch;
mod bounds;
mod branches;
mod chain;
mod compare;
mod contrast;
mod draws;
mod gap;
mod generate;
mod parting;
mod program;
mod replay;
mod run;
mod sets;
mod stand_in;
mod steps;
mod survey;
mod trial;
mod twins;

use std::collections::HashSet;

use onnxsmith_graph::{BodyId, Graph, quote_name};
use onnxsmith_kernels::Cpu;
use onnxsmith_ops::interpreter::Values;
use onnxsmith_rewrite::Applied;

pub use batch::batch_interaction;
use bounds::{Bounds, Cuts, has_elements, slices_from_data};
use branches::try_other_branches;
pub use chain::{Chain, verify_chain};
pub use compare::{agreement, relative_error};
pub use contrast::{Contrast, Finding, Probe};
pub use gap::{Gap, cosine};
use generate::FIRST_LONG_TRIAL;
pub use generate::Generator;
pub use parting::Parting;
pub use program::{Failure, Feed, Program, verify_program};
use run::Detours;
pub use run::run_once;
use sets::{MOST_INPUT_SETS, TOTAL_OPERATIONS, input_sets, is_enough, show_progress};
pub use survey::{Deviation, Survey};
use trial::{Budget, Trial};

/// Sets of so many elements are tried however small a typical one is.
const ALWAYS_GENERATED: usize = 1 << 14;

/// An original graph, and the clone of it that the patches have edited.
#[derive(Clone, Copy)]
pub struct Rewrite<'a> {
    pub original: &'a Graph,
    pub result: &'a Graph,
    pub patches: &'a [Applied],
    /// The subgraphs that were changed. Nothing is shown of one that no input reaches.
    pub changed_bodies: &'a [BodyId],
}

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Agree(Agreement),
    /// Nothing was shown, for this reason.
    NotVerified(String),
    /// A node of the original refused its operands on every set of inputs, first like this.
    OriginalFails(String),
    /// `rule` is that of the first patch that is wrong, if one is.
    Differ {
        rule: Option<&'static str>,
        detail: String,
    },
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Agreement {
    pub input_sets: usize,
    /// The sets on which the original failed, or gave no number.
    pub skipped_sets: usize,
    /// As a share of the output's largest magnitude.
    pub largest_difference: f64,
    /// How the outputs were further apart than the tolerance, although every patch agreed.
    pub amplified: Option<String>,
    /// The nodes that could not be run, and were given the same made-up outputs on both sides.
    pub stand_ins: usize,
}

/// Compares the two graphs on the given inputs, or else on generated ones.
pub fn verify(rewrite: Rewrite, given: Option<Values>, cpu: &Cpu) -> Verdict {
    compare_until(rewrite, (given, None), cpu, |_| false)
}

/// Like [`verify`], on a set that the model is known to take, and generated ones not much larger.
pub fn verify_near(rewrite: Rewrite, typical: Values, cpu: &Cpu) -> Verdict {
    compare_until(rewrite, (None, Some(typical)), cpu, |_| false)
}

/// Like [`verify`] where no node has changed, so that one set with numbers in every output will do.
pub fn try_out(rewrite: Rewrite, given: Option<Values>, cpu: &Cpu) -> Verdict {
    compare_until(rewrite, (given, None), cpu, |trial| !trial.lacks_numbers.contains(&true))
}

fn compare_until(
    rewrite: Rewrite,
    (given, typical): (Option<Values>, Option<Values>),
    cpu: &Cpu,
    is_last: fn(&Trial) -> bool,
) -> Verdict {
    let generator = Generator::new(rewrite.original);
    let bounds = Bounds::of(rewrite.original, cpu).filter(|_| given.is_none());
    let mut cuts = HashSet::new();
    let (mut trials, mut obstacles, mut budget) = (Vec::new(), Vec::new(), Budget::default());
    let (mut sample, programs) = (None, Default::default());
    let most = typical.as_ref().map_or(usize::MAX, |it| (4 * elements(it)).max(ALWAYS_GENERATED));
    let sets = input_sets(given, &generator, bounds.as_ref());
    let sets = sets.filter(|set| set.as_ref().map_or(true, |set| elements(set) <= most));
    for (seed, inputs) in (0..).zip(typical.map(Ok).into_iter().chain(sets)) {
        if is_enough((trials.len(), MOST_INPUT_SETS), seed, budget.spent, bounds.is_some())
            || trials.last().is_some_and(is_last)
        {
            break;
        }
        show_progress("verifying", trials.len(), budget.spent);
        let abandoned = budget.abandoned;
        let run = |inputs: Values| {
            let trial =
                Trial::run(rewrite, &inputs, (cpu, seed), Detours::new(), &programs, &mut budget)?;
            cuts.extend(bounds.as_ref().and_then(|bounds| bounds.cuts(&inputs, &mut 0)));
            sample.get_or_insert(inputs);
            Ok(trial)
        };
        match inputs.map_err(Verdict::NotVerified).and_then(run) {
            Ok(trial) => {
                budget.limit_later_runs();
                trials.push(trial)
            }
            Err(_) if budget.abandoned > abandoned => {}
            Err(difference @ Verdict::Differ { .. }) => return difference,
            Err(obstacle) => obstacles.push(obstacle),
        }
    }
    let Some(sample) = sample else {
        let is_proof = |obstacle: &Verdict| matches!(obstacle, Verdict::OriginalFails(_));
        obstacles.truncate(FIRST_LONG_TRIAL);
        return obstacles
            .swap_remove(obstacles.iter().position(|obstacle| !is_proof(obstacle)).unwrap_or(0));
    };
    let reached = trials.iter().flat_map(|trial| &trial.reached).copied().collect();
    let shortfall = try_other_branches(rewrite, reached, &sample, cpu).err();
    let shortfall = shortfall.or_else(|| bounds.and_then(|_| unexercised_masks(rewrite, &cuts)));
    shortfall.unwrap_or_else(|| conclude(rewrite.original, &trials, obstacles.len()))
}

fn elements(inputs: &Values) -> usize {
    inputs.values().flat_map(|datum| datum.tensors()).map(|tensor| tensor.len()).sum()
}

/// Slices that the result no longer has must have been seen at more than one place.
fn unexercised_masks(rewrite: Rewrite, cuts: &HashSet<Cuts>) -> Option<Verdict> {
    let is_exercised = cuts.len() > 1 && cuts.iter().flatten().any(has_elements);
    let count = |graph| slices_from_data(graph).len();
    (!is_exercised && count(rewrite.result) < count(rewrite.original)).then(|| {
        let cause = "the outputs agree, but no generated input moved the bounds of the slices";
        Verdict::NotVerified(format!("{cause}; give real ones with --inputs"))
    })
}

fn conclude(graph: &Graph, trials: &[Trial], skipped_sets: usize) -> Verdict {
    let stand_ins = trials[0].stand_ins;
    if stand_ins > 0 && stand_ins == graph.nodes(BodyId::MAIN).count() {
        return Verdict::NotVerified("onnxsmith can run none of the nodes".to_owned());
    }
    for (index, port) in graph.main().outputs.iter().enumerate() {
        if trials.iter().all(|trial| trial.lacks_numbers[index]) {
            let name = quote_name(&graph[port.value].name);
            return Verdict::NotVerified(format!(
                "the output {name} of the original is always NaN or infinite"
            ));
        }
    }
    Verdict::Agree(Agreement {
        input_sets: trials.len(),
        skipped_sets,
        largest_difference: trials.iter().map(|trial| trial.largest_difference).fold(0.0, f64::max),
        amplified: trials.iter().find_map(|trial| trial.amplified.clone()),
        stand_ins,
    })
}
