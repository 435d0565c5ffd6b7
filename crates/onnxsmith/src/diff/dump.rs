//! Compares a model with the tensors that a device computed.

use std::collections::{HashMap, HashSet};

use onnxsmith_graph::{BodyId, Graph, ValueId, quote_name};
use onnxsmith_ops::interpreter::Values;
use onnxsmith_ops::{Call, Fact};
use onnxsmith_rewrite::prune;
use onnxsmith_verify::{Gap, cosine, run_once};
use serde::Serialize;

use super::dump_layout::{channels_first, fit};
use super::side::{Side, is_random};
use super::{DiffOptions, Sameness, dump_names};
use crate::{Datum, Error, Model, Tensor, inputs, session};

/// Toolchains merge these into the node before them, and may keep that node's name.
const FUSED_OPERATORS: &[&str] =
    &["BatchNormalization", "Clip", "HardSwish", "LeakyRelu", "PRelu", "Relu"];

/// What [`diff_dump`] found.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct DumpDiff {
    /// Whether the dump's tensors are those that the model computes.
    pub verdict: Sameness,
    /// Why they differ, or why they were not compared.
    pub reason: Option<String>,
    /// The name of the first layer that does not agree.
    pub first_difference: Option<String>,
    /// The tensors that were compared, in the model's order.
    pub layers: Vec<Layer>,
    /// The arrays for which the model has no tensor, or several.
    pub unmatched: Vec<String>,
    /// The tensors in the dump that depend on a random node, or on one that onnxsmith cannot run.
    pub skipped: Vec<String>,
    /// The model's outputs that the dump lacks.
    pub missing_outputs: Vec<String>,
}

/// One tensor of a dump.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Layer {
    /// The model's name for it.
    pub name: String,
    /// The dump's name for it.
    pub dump_name: String,
    /// The operator that gives it. `None` for an input or a weight.
    pub op_type: Option<String>,
    /// Whether it is within the tolerance.
    pub agrees: bool,
    /// The cosine similarity, if the shapes fit and neither side is all zeros.
    pub cosine: Option<f64>,
    /// The largest error as a share of the model's largest magnitude, if it is a matter of degree.
    pub difference: Option<f64>,
    /// How it was read, or what is wrong with it beyond its numbers.
    pub note: Option<String>,
}

/// Runs the model on the dump's inputs, and compares each tensor that the dump has.
///
/// The inputs are those of the options, and else the dump's own.
pub fn diff_dump(
    model: &Model,
    dump: &[(String, Tensor)],
    options: &DiffOptions,
) -> Result<DumpDiff, Error> {
    options.validate()?;
    let side = Side::new(model, "the model");
    let graph = &side.graph;
    let names: Vec<_> = dump.iter().map(|(name, _)| &**name).collect();
    let (mut arrays, mut unmatched): (HashMap<_, Vec<_>>, _) = Default::default();
    for (value, entry) in dump_names::resolve(graph, &names).into_iter().zip(dump) {
        match value {
            Some(value) => arrays.entry(value).or_default().push(entry),
            None => Vec::push(&mut unmatched, entry.0.clone()),
        }
    }
    let inputs = take_inputs(graph, &mut arrays, options)?;
    let name = |value: ValueId| graph[value].name.clone();
    let outputs = || graph.main().outputs.iter().map(|port| port.value);
    let missing = outputs().filter(|it| !arrays.contains_key(it) && !inputs.contains_key(it));
    let missing_outputs = missing.map(name).collect();

    let unknowable = unknowable(graph);
    let given =
        graph.main().inputs.iter().map(|port| port.value).chain(graph.initializers(BodyId::MAIN));
    let computed =
        graph.nodes(BodyId::MAIN).flat_map(|id| graph[id].outputs.iter().flatten().copied());
    let (skipped, compared): (Vec<_>, Vec<_>) = given
        .chain(computed)
        .filter(|it| arrays.contains_key(it))
        .partition(|it| unknowable.contains(it));
    let mut diff = DumpDiff {
        verdict: Sameness::NotCompared,
        reason: None,
        first_difference: None,
        layers: Vec::new(),
        unmatched,
        skipped: skipped.into_iter().map(name).collect(),
        missing_outputs,
    };
    let wanted = compared.iter().flat_map(|&value| with_fused(graph, value));
    let wanted: HashSet<_> = wanted.filter(|it| !unknowable.contains(it)).collect();
    let cpu = session::cpu(0)?;
    let tensors = side.facts().and_then(|_| {
        let mut part = graph.clone();
        part.take_outputs();
        wanted.iter().for_each(|&value| part.add_output(value));
        prune(&mut part);
        run_once(&part, inputs, &cpu)
            .map_err(|cause| format!("the model could not be run: {cause}"))
    });
    match tensors {
        Err(reason) => diff.reason = Some(reason),
        Ok(tensors) => {
            let tensors: Values = wanted.iter().copied().zip(tensors).collect();
            for value in compared {
                let layers =
                    arrays[&value].iter().map(|it| layer(graph, &tensors, value, it, options));
                diff.layers.extend(layers);
            }
            diff.conclude(
                outputs().find(|it| unknowable.contains(it) && arrays.contains_key(it)).map(name),
            );
        }
    }
    Ok(diff)
}

impl DumpDiff {
    fn conclude(&mut self, skipped_output: Option<String>) {
        if let Some(first) = self.layers.iter().find(|layer| !layer.agrees) {
            let count = self.layers.iter().filter(|layer| !layer.agrees).count();
            self.verdict = Sameness::Differs;
            self.reason =
                Some(format!("the dump is off in {count} of {} tensors", self.layers.len()));
            self.first_difference = Some(first.name.clone());
            return;
        }
        self.reason = if let Some(output) = skipped_output {
            Some(format!(
                "the output {} depends on a random node, or on one that onnxsmith cannot run",
                quote_name(&output)
            ))
        } else if self.layers.iter().all(|layer| layer.op_type.is_none()) {
            Some("the dump has no tensor that onnxsmith can compute from the model".to_owned())
        } else {
            self.missing_outputs.first().zip(self.unmatched.first()).map(|(output, array)| {
                let (output, array) = (quote_name(output), quote_name(array));
                format!("the dump lacks the output {output}, which may be an array such as {array} that matches no name")
            })
        };
        if self.reason.is_none() {
            self.verdict = Sameness::Same;
        }
    }
}

type Arrays<'a> = HashMap<ValueId, Vec<&'a (String, Tensor)>>;

/// An input that the options give stays among the arrays, to be compared like any other.
fn take_inputs(graph: &Graph, arrays: &mut Arrays, options: &DiffOptions) -> Result<Values, Error> {
    let mut given = options.inputs.clone();
    for port in graph.required_inputs() {
        let name = &graph[port.value].name;
        if options.inputs.iter().any(|(other, _)| other == name) {
            continue;
        }
        let Some(array) = arrays.remove(&port.value).map(|found| &found[0].1) else {
            let name = quote_name(name);
            return Err(Error::usage(format!(
                "the dump lacks the input {name}; give it with --inputs"
            )));
        };
        let declared = port.annotation.tensor_type().map(Fact::declared).unwrap_or_default();
        let shaped = match declared.fixed_shape() {
            Some(shape) => fit(array, &shape, options.channels_last).map(|fitted| fitted.0),
            None => options.channels_last.then(|| channels_first(array)).flatten(),
        };
        let array = shaped.unwrap_or_else(|| array.clone());
        // Integers for a float input are quantised, by a scale that the dump does not say.
        let dtype = declared.dtype.filter(|dtype| dtype.is_float() == array.dtype().is_float());
        given
            .push((name.clone(), dtype.and_then(|it| array.cast(it).ok()).unwrap_or(array).into()));
    }
    inputs::bind(graph, &given)
}

/// The values that depend on a random node, or on one that cannot be run.
fn unknowable(graph: &Graph) -> HashSet<ValueId> {
    let mut values = HashSet::new();
    for id in graph.nodes(BodyId::MAIN) {
        let mut nodes = graph[id].bodies().flat_map(|body| graph.nodes_within(body)).chain([id]);
        if nodes.any(|node| is_random(graph, &graph[node]) || Call::read(&graph[node]).is_err())
            || graph.reads(id).iter().any(|value| values.contains(value))
        {
            values.extend(graph[id].outputs.iter().flatten());
        }
    }
    values
}

/// A value, and those after it that a device may give under its name.
fn with_fused(graph: &Graph, value: ValueId) -> impl Iterator<Item = ValueId> {
    const MOST_FUSED: usize = 2;
    let next = |&value: &ValueId| {
        let node = &graph[graph.producer(value).and(graph.sole_consumer(value))?];
        let is_fused = node.is_any(FUSED_OPERATORS) && node.input(0) == Some(value);
        node.output(0).filter(|&output| is_fused && graph[output].body == BodyId::MAIN)
    };
    std::iter::successors(Some(value), next).take(1 + MOST_FUSED)
}

fn layer(
    graph: &Graph,
    tensors: &Values,
    value: ValueId,
    (dump_name, array): &(String, Tensor),
    options: &DiffOptions,
) -> Layer {
    let own = &tensors[&value];
    let read = |channels_last| {
        let fitted = own.as_tensor().and_then(|own| fit(array, own.shape(), channels_last));
        let (tensor, reading) = fitted.unwrap_or((array.clone(), None));
        (Datum::from(tensor), reading)
    };
    let agrees = |own: &Datum, dumped: &Datum| {
        Gap::between(own, dumped, options.tolerance).is_within_tolerance()
    };
    let (dumped, reading) = read(options.channels_last);
    let mut notes = Vec::from_iter(reading.map(str::to_owned));
    let (mut expected, mut gap) = (own, Gap::between(own, &dumped, options.tolerance));
    if !gap.is_within_tolerance() {
        let mut later =
            with_fused(graph, value).skip(1).filter_map(|it| Some((it, tensors.get(&it)?)));
        if let Some((later, tensor)) = later.find(|(_, tensor)| agrees(tensor, &dumped)) {
            notes.push(format!("fused: it holds {}", quote_name(&graph[later].name)));
            (expected, gap) = (tensor, Gap::between(tensor, &dumped, options.tolerance));
        } else if !options.channels_last && agrees(own, &read(true).0) {
            notes.push("it agrees if it is read as NHWC, which --channels-last does".to_owned());
        } else if gap.share().is_none() {
            notes.push(format!("it {gap}"));
        } else if !array.dtype().is_float() {
            notes.push(format!("it is {}; if it is quantised, dequantise it", array.dtype()));
        }
    }
    Layer {
        name: graph[value].name.clone(),
        dump_name: dump_name.clone(),
        op_type: graph.producer(value).map(|node| graph[node].op_type.clone()),
        agrees: gap.is_within_tolerance(),
        cosine: cosine(expected, &dumped),
        difference: gap.share(),
        note: Some(notes.join("; ")).filter(|note| !note.is_empty()),
    }
}
