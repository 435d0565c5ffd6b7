//! `diff`: what sets two models apart, and whether they compute the same.

mod attributes;
mod classes;
mod dump;
mod dump_layout;
mod dump_names;
mod interface;
mod pairing;
mod side;
mod weights;

use std::collections::{BTreeMap, BTreeSet};

use onnxsmith_graph::{Graph, ValueId, quote_node};
use onnxsmith_verify::{Contrast, Finding, Verdict};
use serde::Serialize;

pub use attributes::AttributeChange;
pub use dump::{DumpDiff, Layer, diff_dump};
pub use interface::PortChange;
pub use weights::WeightChange;

use crate::input_shapes::apply_shapes;
use crate::inspect::{count_operators, opsets};
use crate::{Datum, Error, InputShape, Model, inputs, session};
use classes::Classes;
use interface::Interface;
use side::Side;

/// How [`diff`] and [`diff_dump`] compare. Start from the default.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct DiffOptions {
    /// Real data, by the names of the first model's inputs. Without any, [`diff`] generates them,
    /// and [`diff_dump`] takes them from the dump.
    pub inputs: Vec<(String, Datum)>,
    /// The shapes of generated inputs, by the first model's names.
    pub input_shapes: Vec<InputShape>,
    /// How far floats may be off, as a share of their tensor's largest magnitude. The default is
    /// that of verification: 2e-4, and more for half precision.
    pub tolerance: Option<f64>,
    /// For [`diff_dump`]: the dump holds tensors of rank 4 as NHWC.
    pub channels_last: bool,
}

impl DiffOptions {
    fn validate(&self) -> Result<(), Error> {
        match self.tolerance.filter(|it| !it.is_finite() || *it < 0.0) {
            Some(wrong) => {
                Err(Error::usage(format!("the tolerance {wrong} is no share of 0 or more")))
            }
            None => Ok(()),
        }
    }
}

/// What a comparison has shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Sameness {
    /// The same operators on the same weights give the outputs, so nothing had to run.
    Identical,
    /// The results agree within the tolerance on every input that was tried.
    Same,
    /// They do not, or the interfaces do not fit each other.
    Differs,
    /// Neither could be shown.
    NotCompared,
}

impl Sameness {
    /// Whether the two were shown to compute the same.
    pub fn is_same(self) -> bool {
        matches!(self, Sameness::Identical | Sameness::Same)
    }
}

/// What [`diff`] found. A is the first model, and B the second.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Diff {
    /// Whether they compute the same.
    pub verdict: Sameness,
    /// Why they differ, or why they were not compared.
    pub reason: Option<String>,
    /// The inputs that changed.
    pub inputs: Vec<PortChange>,
    /// The outputs that changed.
    pub outputs: Vec<PortChange>,
    /// The domains whose version changed. 0 stands for one that is not imported.
    pub opsets: Vec<CountChange>,
    /// The operators whose number of nodes changed.
    pub operators: Vec<CountChange>,
    /// The nodes that both have, with other attributes.
    pub attributes: Vec<AttributeChange>,
    /// The weights that changed, came or went. One that only has a new name is not listed.
    pub weights: Vec<WeightChange>,
    /// The sets of inputs on which both ran.
    pub input_sets: usize,
    /// Those on which A failed, or gave no number.
    pub skipped_input_sets: usize,
    /// The nodes that could not be run, and were given the same made-up outputs on both sides.
    pub nodes_not_run: usize,
    /// Of any output, as a share of its largest magnitude. `None` if it is not a matter of degree.
    pub largest_difference: Option<f64>,
    /// Where they part. If only weights changed, it is given even though the outputs agree.
    pub first_difference: Option<Parting>,
}

/// A number that is another in B than in A.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct CountChange {
    /// An operator or a domain.
    pub name: String,
    /// The number in A.
    pub a: i64,
    /// The number in B.
    pub b: i64,
}

/// The first tensor at which two models part.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Parting {
    /// Its name in A.
    pub a: String,
    /// Its name in B. If that is another, the two were matched by structure.
    pub b: String,
    /// The node that gives it in A, as text.
    pub a_node: Option<String>,
    /// The node that gives it in B, as text.
    pub b_node: Option<String>,
    /// As a share of its largest magnitude in A, with the same tensors going into both sides.
    /// `None` if it is not a matter of degree.
    pub difference: Option<f64>,
    /// The cosine similarity.
    pub cosine: Option<f64>,
    /// Whether the difference here is within the tolerance. If the outputs differ all the same,
    /// small differences add up or are amplified, and this is the first of the largest.
    pub within_tolerance: bool,
    /// The difference in words.
    pub description: String,
}

/// Says what changed from model `a` to model `b`, and whether they compute the same.
///
/// It takes any two models. If one cannot be run, the verdict is [`Sameness::NotCompared`]. An error
/// means that the options do not fit.
pub fn diff(a: &Model, b: &Model, options: &DiffOptions) -> Result<Diff, Error> {
    options.validate()?;
    let (mut first, mut second) = (Side::new(a, "A"), Side::new(b, "B"));
    let interface = Interface::between(&first.graph, &second.graph);
    let classes = Classes::of([&first.graph, &second.graph], &interface.input_values());
    let (attributes, mut probes) = attributes::compare([&first.graph, &second.graph], &classes);
    let (weights, of_weights) =
        weights::compare(&first.graph, &second.graph, &classes, options.tolerance);
    probes.extend(of_weights);
    let counts = |model: &Model| {
        count_operators(&model.0.graph).into_iter().map(|(name, it)| (name, it as i64)).collect()
    };
    let mut diff = Diff {
        verdict: Sameness::NotCompared,
        reason: None,
        inputs: interface.inputs.changes(),
        outputs: interface.outputs.changes(),
        opsets: count_changes(opsets(&a.0), opsets(&b.0)),
        operators: count_changes(counts(a), counts(b)),
        attributes,
        weights,
        input_sets: 0,
        skipped_input_sets: 0,
        nodes_not_run: 0,
        largest_difference: None,
        first_difference: None,
    };
    apply_shapes(&mut first.graph, &options.input_shapes)?;
    let given = inputs::bind_if_given(&first.graph, &options.inputs)?;

    let aligned = interface.align(&mut first.graph, &mut second.graph, given.as_ref());
    let mut outputs = first.graph.main().outputs.iter().zip(&second.graph.main().outputs);
    let is_sound = first.flaw.is_none() && second.flaw.is_none() && outputs.len() > 0;
    if is_sound && outputs.all(|(a, b)| classes.are_equal(a.value, b.value)) {
        diff.verdict = Sameness::Identical;
    } else {
        let paired = aligned.and_then(|()| pairing::pair(&mut first, &mut second, &classes));
        match paired {
            Err(reason) => diff.reason = Some(reason),
            Ok(pairing) => {
                let (a, b) = (&first.graph, &second.graph);
                let is_live = |(x, y)| !a.is_removed(x) && !b.is_removed(y);
                let contrast = Contrast {
                    a,
                    b,
                    inputs: interface.input_values(),
                    stand_ins: pairing.stand_ins,
                    doubtful_bodies: pairing.doubtful_bodies,
                    probes: probes.into_iter().filter(|probe| is_live(probe.readers)).collect(),
                    traces_small_changes: diff.operators.is_empty() && !diff.weights.is_empty(),
                    tolerance: options.tolerance,
                };
                diff.nodes_not_run = contrast.stand_ins.len();
                diff.record(contrast.examine(given, &session::cpu(0)?), a, b);
                if let (Sameness::Differs, Some(doubt)) = (diff.verdict, pairing.unequal_draws) {
                    (diff.verdict, diff.reason) = (Sameness::NotCompared, Some(doubt));
                    (diff.largest_difference, diff.first_difference) = (None, None);
                }
            }
        }
    }
    if let Some(misfit) = interface.misfit().filter(|_| diff.verdict != Sameness::Differs) {
        (diff.verdict, diff.reason) = (Sameness::Differs, Some(misfit));
    }
    Ok(diff)
}

impl Diff {
    fn record(&mut self, finding: Finding, a: &Graph, b: &Graph) {
        (self.verdict, self.reason) = match finding.verdict {
            Verdict::Agree(_) => (Sameness::Same, None),
            Verdict::Differ { detail, .. } => (Sameness::Differs, Some(detail)),
            Verdict::NotVerified(reason) | Verdict::OriginalFails(reason) => {
                (Sameness::NotCompared, Some(reason))
            }
        };
        (self.input_sets, self.skipped_input_sets) = (finding.input_sets, finding.skipped_sets);
        self.largest_difference = finding.largest_difference;
        let node = |graph: &Graph, value: ValueId| {
            Some(quote_node(graph, &graph[graph.producer(value)?], &|_| None).text)
        };
        self.first_difference = finding.parting.map(|parting| Parting {
            a: a[parting.a].name.clone(),
            b: b[parting.b].name.clone(),
            a_node: node(a, parting.a),
            b_node: node(b, parting.b),
            difference: parting.gap.share(),
            cosine: parting.cosine,
            within_tolerance: parting.gap.is_within_tolerance(),
            description: parting.gap.to_string(),
        });
    }
}

fn count_changes(a: BTreeMap<String, i64>, b: BTreeMap<String, i64>) -> Vec<CountChange> {
    let names: BTreeSet<_> = a.keys().chain(b.keys()).collect();
    let change = |name: &String| {
        let [a, b] = [&a, &b].map(|counts| counts.get(name).copied().unwrap_or(0));
        (a != b).then(|| CountChange { name: name.clone(), a, b })
    };
    names.into_iter().filter_map(change).collect()
}
