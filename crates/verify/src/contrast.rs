//! Compares two graphs of which neither is known to come from the other.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hasher};

use onnxsmith_graph::{BodyId, Graph, NodeId, ValueId, quote_name};
use onnxsmith_kernels::Cpu;
use onnxsmith_ops::interpreter::{Values, describe_node};

use crate::compare::{has_a_number, lacks_numbers};
use crate::gap::Gap;
use crate::parting::{Parting, first_parting};
use crate::run::{Detours, Run, Stop, detours_to};
use crate::survey::in_type;
use crate::trial::{Budget, Trial};
use crate::{
    Bounds, Generator, MOST_INPUT_SETS, Rewrite, TOTAL_OPERATIONS, Verdict, conclude, input_sets,
    is_enough, show_progress, unexercised_masks,
};

/// Two sorted graphs, whose outputs correspond in order. Each pair has A's part first.
pub struct Contrast<'a> {
    pub a: &'a Graph,
    pub b: &'a Graph,
    pub inputs: Vec<(ValueId, ValueId)>,
    /// Nodes that cannot be run, and are the same on both sides.
    pub stand_ins: Vec<(NodeId, NodeId)>,
    /// The subgraphs of A and of B that must run for the two to be called the same.
    pub doubtful_bodies: [Vec<BodyId>; 2],
    pub probes: Vec<Probe>,
    /// Whether to look for the first tensor that differs although the outputs agree.
    pub traces_small_changes: bool,
    pub tolerance: Option<f64>,
}

/// A changed weight or attribute. If its readers always give the same bits, no input has met the change.
pub struct Probe {
    /// As in "the weight w".
    pub what: String,
    pub readers: (NodeId, NodeId),
}

pub struct Finding {
    /// Its `Differ` names no rule.
    pub verdict: Verdict,
    pub input_sets: usize,
    pub skipped_sets: usize,
    pub largest_difference: Option<f64>,
    pub parting: Option<Parting>,
}

/// Why a set of inputs gave no [`Trial`].
enum Halt {
    /// A cannot be run on it.
    Skip(String),
    /// Nothing can be shown, whatever the other sets give.
    Doubt(String),
    Differ(String, Option<f64>),
}

/// What the sets so far have met.
#[derive(Default)]
struct Coverage {
    bodies: [HashSet<BodyId>; 2],
    probes: HashSet<usize>,
    budget: Budget,
}

impl<'a> Contrast<'a> {
    /// Compares the two on the given inputs of A, or else on generated ones.
    pub fn examine(&self, given: Option<Values>, cpu: &'a Cpu) -> Finding {
        let generator = Generator::new(self.a);
        let bounds = Bounds::of(self.a, cpu).filter(|_| given.is_none());
        let (mut trials, mut obstacles, mut coverage) =
            (Vec::new(), Vec::new(), Coverage::default());
        let (mut cuts, mut doubt) = (HashSet::new(), None);
        let mut furthest: Option<(f64, Run, Values)> = None;
        for (seed, inputs) in (0..).zip(input_sets(given, &generator, bounds.as_ref())) {
            let spent = coverage.budget.spent;
            if is_enough((trials.len(), MOST_INPUT_SETS), seed, spent, bounds.is_some()) {
                break;
            }
            show_progress("comparing", trials.len(), spent);
            let Ok(inputs) = inputs.map_err(|reason| obstacles.push(reason)) else { continue };
            let mut run = Run::new(self.a, &inputs, cpu, seed);
            match self.trial(&mut run, &inputs, Detours::new(), &mut coverage) {
                Ok(trial) => {
                    coverage.budget.limit_later_runs();
                    cuts.extend(bounds.as_ref().and_then(|bounds| bounds.cuts(&inputs, &mut 0)));
                    if furthest.as_ref().is_none_or(|it| it.0 < trial.largest_difference) {
                        furthest = Some((trial.largest_difference, run, inputs));
                    }
                    trials.push(trial);
                }
                Err(Halt::Skip(reason)) => obstacles.push(reason),
                Err(Halt::Doubt(reason)) => {
                    doubt = Some(reason);
                    break;
                }
                Err(Halt::Differ(detail, largest_difference)) => {
                    return Finding {
                        verdict: Verdict::Differ { rule: None, detail },
                        input_sets: trials.len() + 1,
                        skipped_sets: obstacles.len(),
                        largest_difference,
                        parting: first_parting(self, &run, &inputs),
                    };
                }
            }
        }
        let (input_sets, skipped_sets) = (trials.len(), obstacles.len());
        let (Some((largest, run, inputs)), None) = (furthest, &doubt) else {
            let reason = doubt.or(obstacles.into_iter().next()).unwrap_or_default();
            let verdict = Verdict::NotVerified(reason);
            return Finding {
                verdict,
                input_sets,
                skipped_sets,
                largest_difference: None,
                parting: None,
            };
        };
        let whole = Rewrite { original: self.a, result: self.b, patches: &[], changed_bodies: &[] };
        let verdict = (self.unreached_body(&inputs, cpu, &mut coverage))
            .or_else(|| self.unmet_change(&coverage))
            .map(|reason| Verdict::NotVerified(format!("the outputs agree, but {reason}")))
            .or_else(|| bounds.and_then(|_| unexercised_masks(whole, &cuts)))
            .unwrap_or_else(|| conclude(self.a, &trials, skipped_sets));
        let parting =
            self.traces_small_changes.then(|| first_parting(self, &run, &inputs)).flatten();
        Finding { verdict, input_sets, skipped_sets, largest_difference: Some(largest), parting }
    }

    pub(crate) fn inputs_of_b(&self, inputs: &Values) -> Values {
        let dtypes: std::collections::HashMap<_, _> = (self.b.main().inputs.iter())
            .filter_map(|port| Some((port.value, port.annotation.tensor_type()?.dtype()?)))
            .collect();
        let given = |(a, b): &(_, _)| Some((*b, in_type(inputs.get(a)?, dtypes.get(b).copied())));
        self.inputs.iter().filter_map(given).collect()
    }

    /// A run with the random streams and the stand-ins of A's.
    pub(crate) fn run_of_b<'r>(&'r self, original: &Run<'r>) -> Run<'r> {
        let mut run = original.mirror(self.b);
        run.stand_ins = original.stand_ins.for_counterparts(&self.stand_ins);
        run.detours.clear();
        run
    }

    fn trial(
        &self,
        original: &mut Run,
        inputs: &Values,
        detours_in_b: Detours,
        coverage: &mut Coverage,
    ) -> Result<Trial, Halt> {
        let open: Vec<_> =
            (0..self.probes.len()).filter(|it| !coverage.probes.contains(it)).collect();
        let readers = || open.iter().map(|&index| self.probes[index].readers);
        original.digests = readers().map(|(a, _)| (a, DefaultHasher::new())).collect();
        let expected = (coverage.budget.pay_for(original, inputs))
            .map_err(|stop| Halt::Skip(format!("A could not be run: {}", stop.cause())))?;
        let mut other = self.run_of_b(original);
        other.detours = detours_in_b;
        other.digests = readers().map(|(_, b)| (b, DefaultHasher::new())).collect();
        let actual = other.outputs(self.inputs_of_b(inputs)).map_err(|stop| match stop {
            Stop::Refused(cause) => Halt::Differ(format!("A runs, and B fails at {cause}"), None),
            stop => Halt::Doubt(format!("B could not be run: {}", stop.cause())),
        })?;
        let gaps = expected.iter().zip(&actual).map(|(a, b)| Gap::between(a, b, self.tolerance));
        let gaps: Vec<_> = gaps.collect();
        let largest = gaps.iter().try_fold(0f64, |largest, gap| Some(largest.max(gap.share()?)));
        if let Some(index) = gaps.iter().position(|gap| !gap.is_within_tolerance()) {
            let name = quote_name(&self.b[self.b.main().outputs[index].value].name);
            return Err(Halt::Differ(format!("B's output {name} {}", gaps[index]), largest));
        }
        if let Some(mismatch) = other.stand_ins.mismatch {
            return Err(Halt::Doubt(format!("{mismatch}, and onnxsmith cannot run that node")));
        }
        if !expected.iter().any(has_a_number) {
            return Err(Halt::Skip("every output is NaN, infinite or empty".to_owned()));
        }
        let is_met = |&index: &usize| {
            let (a, b) = self.probes[index].readers;
            original.digests[&a].finish() != other.digests[&b].finish()
        };
        coverage.probes.extend(open.iter().copied().filter(is_met));
        coverage.bodies[0].extend(&original.reached);
        coverage.bodies[1].extend(&other.reached);
        Ok(Trial {
            largest_difference: largest.unwrap_or_default(),
            amplified: None,
            stand_ins: original.stand_ins.count(),
            reached: HashSet::new(),
            lacks_numbers: expected.iter().map(lacks_numbers).collect(),
        })
    }

    /// Leads both sides into the branches that no input took, if their subgraphs correspond. What
    /// differs there is no proof, since perhaps nothing can take them.
    fn unreached_body(
        &self,
        inputs: &Values,
        cpu: &Cpu,
        coverage: &mut Coverage,
    ) -> Option<String> {
        let (graphs, bodies) = ([self.a, self.b], [self.a.all_bodies(), self.b.all_bodies()]);
        for side in 0..2 {
            for &body in &self.doubtful_bodies[side] {
                let mut outcome = String::new();
                if !coverage.bodies[side].contains(&body)
                    && bodies[0].len() == bodies[1].len()
                    && coverage.budget.spent < 20 * TOTAL_OPERATIONS
                {
                    let index = bodies[side].iter().position(|&it| it == body)?;
                    let mut run = Run::new(self.a, inputs, cpu, 0);
                    run.detours = detours_to(self.a, bodies[0][index]);
                    let detours = detours_to(self.b, bodies[1][index]);
                    if let Err(Halt::Differ(detail, _)) =
                        self.trial(&mut run, inputs, detours, coverage)
                    {
                        outcome = format!("; when both are led into it, {detail}");
                    }
                }
                let graph = graphs[side];
                if let Some(owner) =
                    graph[body].owner.filter(|_| !coverage.bodies[side].contains(&body))
                {
                    let (owner, model) = (describe_node(graph, &graph[owner]), ["A", "B"][side]);
                    return Some(format!(
                        "a subgraph of {owner} in {model} ran on no input{outcome}"
                    ));
                }
            }
        }
        None
    }

    fn unmet_change(&self, coverage: &Coverage) -> Option<String> {
        let unmet = (0..self.probes.len()).find(|index| !coverage.probes.contains(index))?;
        let what = &self.probes[unmet].what;
        Some(format!("no input met what changed in {what}; give one with --inputs"))
    }
}
