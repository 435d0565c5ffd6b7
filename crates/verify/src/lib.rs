//! Shows that a rewritten graph computes what its original does, or finds the patch at fault.
//!
//! Both run in the eager interpreter, which applies no rewrite, so a wrong rule cannot be on both
//! sides. The verdict claims no more than was shown.

mod batch;
mod compare;
mod generate;
mod replay;
mod run;
mod stand_in;
mod survey;
mod trial;

use std::collections::HashSet;

use onnxsmith_graph::{BodyId, Graph, quote_name};
use onnxsmith_kernels::Cpu;
use onnxsmith_ops::interpreter::{Values, describe_node};
use onnxsmith_rewrite::Applied;

pub use batch::batch_interaction;
use generate::FIRST_LONG_TRIAL;
pub use generate::Generator;
use run::{Detours, detours_to};
pub use survey::{Deviation, Survey};
use trial::Trial;

/// Generated inputs are tried until this many sets have run, or two have and the budget is spent.
const MOST_INPUT_SETS: usize = 12;
const TOTAL_OPERATIONS: u64 = 150_000_000_000;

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
    let generator = Generator::new(rewrite.original);
    let input_sets: Box<dyn Iterator<Item = Result<Values, String>>> = match given {
        Some(inputs) => Box::new(std::iter::once(Ok(inputs))),
        None => Box::new(generator.trials()),
    };
    let (mut trials, mut obstacles, mut operations) = (Vec::new(), Vec::new(), 0);
    let mut sample = None;
    for (seed, inputs) in (0..).zip(input_sets) {
        let budget = TOTAL_OPERATIONS * if trials.len() < 2 { 20 } else { 1 };
        let most = if seed < FIRST_LONG_TRIAL as u64 { MOST_INPUT_SETS } else { 1 };
        if trials.len() >= most || operations >= budget {
            break;
        }
        let run = |inputs: Values| {
            let trial = Trial::run(rewrite, &inputs, (cpu, seed), Detours::new(), &mut operations)?;
            sample.get_or_insert(inputs);
            Ok(trial)
        };
        match inputs.map_err(Verdict::NotVerified).and_then(run) {
            Ok(trial) => trials.push(trial),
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
    let shortfall = try_other_branches(rewrite, &trials, &sample, cpu).err();
    shortfall.unwrap_or_else(|| conclude(rewrite.original, &trials, obstacles.len()))
}

/// Leads both sides into each changed subgraph that no input has reached.
fn try_other_branches(
    rewrite: Rewrite,
    trials: &[Trial],
    inputs: &Values,
    cpu: &Cpu,
) -> Result<(), Verdict> {
    let graph = rewrite.original;
    let mut reached: HashSet<BodyId> =
        trials.iter().flat_map(|trial| &trial.reached).copied().collect();
    let mut operations = 0;
    for &body in rewrite.changed_bodies {
        if !reached.contains(&body) && operations < 20 * TOTAL_OPERATIONS {
            match Trial::run(rewrite, inputs, (cpu, 0), detours_to(graph, body), &mut operations) {
                Ok(trial) => reached.extend(trial.reached),
                Err(difference @ Verdict::Differ { .. }) => return Err(difference),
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
