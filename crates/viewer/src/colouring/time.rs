//! Colours by the time that `bench` measured.

use std::collections::HashSet;
use std::path::Path;

use onnxsmith::{Error, ErrorKind};
use onnxsmith_graph::{NodeId, load_file};
use onnxsmith_tensor::files::describe_io;
use serde::Deserialize;

use super::{Colouring, Paint, Tone};
use crate::subject::Subject;
use crate::text::{number, shown};
use crate::tree::{Role, Tree};

/// Each tone, and the least percentage of the time that has it.
const HEAT: [(Tone, f64); 4] =
    [("heat-4", 20.0), ("heat-3", 5.0), ("heat-2", 1.0), ("heat-1", 0.0)];
/// How many nodes are searched for the one that a step starts with.
const MOST_FUSED: usize = 64;

/// The steps of a run.
pub struct Timings(Vec<StepTime>);

#[derive(Deserialize)]
struct StepTime {
    operators: String,
    output: String,
    ms: f64,
}

#[derive(Deserialize)]
struct File {
    #[serde(default)]
    steps: Vec<StepTime>,
    #[serde(default, rename = "traceEvents")]
    events: Vec<Event>,
}

#[derive(Deserialize)]
struct Event {
    args: StepTime,
}

impl Timings {
    /// Reads the JSON of `bench --profile`, or a trace that `bench` wrote.
    pub fn read(path: &Path) -> Result<Timings, Error> {
        let failure = |cause: &str| {
            Error::new(ErrorKind::File, format!("cannot read {}: {cause}", path.display()))
        };
        let bytes = load_file(path).map_err(|error| failure(&describe_io(error)))?;
        let steps = serde_json::from_slice(&bytes).map_or(Vec::new(), |File { steps, events }| {
            steps.into_iter().chain(events.into_iter().map(|event| event.args)).collect()
        });
        if steps.is_empty() || steps.iter().any(|step: &StepTime| step.ms < 0.0) {
            return Err(failure(
                "it is no profile; `bench --profile --format json` and `bench --trace` give one",
            ));
        }
        Ok(Timings(steps))
    }
}

pub(crate) fn by_time(
    subject: &Subject,
    tree: &Tree,
    timings: &Timings,
) -> Result<Colouring, Error> {
    let last_of = |step: &StepTime| subject.origin(&step.output);
    let steps: Vec<_> = timings.0.iter().filter_map(|it| Some((it, last_of(it)?))).collect();
    if 2 * steps.len() < timings.0.len() {
        let message = format!(
            "the profile is of another model: only {} of its {} steps give a tensor of this one",
            steps.len(),
            timings.0.len()
        );
        return Err(Error::new(ErrorKind::Usage, message));
    }
    let lasts = steps.iter().map(|&(_, last)| last).collect();
    let (mut own, mut fused) = (vec![0.0; tree.items.len()], vec![None; tree.items.len()]);
    for (step, last) in steps {
        let Some(cell) = tree.cell(Role::Node(first_of(subject, step, last, &lasts))) else {
            continue;
        };
        own[cell] += step.ms;
        fused[cell] = Some(&step.operators).filter(|operators| operators.contains('+'));
    }
    let (totals, all) = (tree.totals(own), timings.0.iter().map(|step| step.ms).sum::<f64>());
    let paint = |(&ms, fused): (&f64, Option<&String>)| {
        let share = 100.0 * ms / all;
        let &(tone, _) = HEAT.iter().find(|heat| ms > 0.0 && share >= heat.1)?;
        let percent = format!("{share:.*}%", usize::from(share < 10.0));
        let step = fused.map(|it| format!(", for the step {}", shown(it))).unwrap_or_default();
        let note = Some(format!("{} ms, {percent} of the run{step}", number(ms)));
        Some(Paint { tone: Some(tone), badges: vec![(tone, percent)], note })
    };
    let word = |least: f64| if least > 0.0 { format!("from {least}%") } else { "less".to_owned() };
    let mut legend = Vec::from(HEAT.map(|(tone, least)| (tone, word(least))));
    let unplaced = 100.0 * (1.0 - totals[tree.root()] / all);
    legend.extend((unplaced >= 0.1).then(|| ("grey", format!("{unplaced:.1}% at no node"))));
    let paints = totals.iter().zip(fused).map(|it| paint(it).unwrap_or_default()).collect();
    Ok(Colouring { name: format!("Time: {} ms", number(all)), legend, paints })
}

/// A step is known by its last node, but its work is that of the first: the Conv, not the Relu.
fn first_of(subject: &Subject, step: &StepTime, last: NodeId, lasts: &HashSet<NodeId>) -> NodeId {
    let (graph, first) = (subject.graph(), step.operators.split('+').next().unwrap_or_default());
    let mut members = vec![last];
    for next in 0..MOST_FUSED {
        let Some(&node) = members.get(next) else { break };
        if graph[node].op_type == first {
            return node;
        }
        let sources = graph[node].inputs.iter().flatten().filter_map(|&it| graph.producer(it));
        members.extend(sources.filter(|source| !lasts.contains(source)).take(MOST_FUSED));
    }
    last
}
