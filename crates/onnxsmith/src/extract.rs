//! `extract`: the part of a model that lies between some tensors.

use std::collections::{HashMap, HashSet};

use onnxsmith_graph::{BodyId, Graph, NodeId, Origin, ValueId, quote_name};
use onnxsmith_ops::Fact;
use onnxsmith_ops::interpreter::describe_node;
use serde::Serialize;

use crate::carve::{Types, carve, drop_idle, is_complete};
use crate::wording::listed;
use crate::{Error, Model, Port};

/// What [`extract`] cut out.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Extraction {
    /// The inputs of the part.
    pub inputs: Vec<Port>,
    /// Its outputs.
    pub outputs: Vec<Port>,
    /// The number of its nodes, with those of subgraphs and functions.
    pub nodes: usize,
    /// What a user of the part should know, such as a type that could not be found.
    pub warnings: Vec<String>,
}

/// The nodes that compute the tensors `to` from the tensors `from`, as a model with its types and
/// shapes declared. An empty list stands for the model's own inputs or outputs.
///
/// The model may be invalid. Its nodes are not repaired.
pub fn extract(model: &Model, from: &[&str], to: &[&str]) -> Result<(Model, Extraction), Error> {
    let graph = &model.0.graph;
    let (mut inputs, mut outputs) = (find(graph, from)?, find(graph, to)?);
    if to.is_empty() {
        outputs.extend(graph.main().outputs.iter().map(|port| port.value));
    }
    if outputs.is_empty() {
        return Err(Error::usage("the model has no outputs, so the part needs some named"));
    }
    let mut types = Types::of(&model.0, Some(&inputs));
    let mut needs = Needs::of(graph, &inputs, &outputs, |_| false);
    if !from.is_empty() && needs.inputs(graph).next().is_some() {
        // What only fixed shapes decide needs no input, unless a given one has a say in it.
        let fed = needs.downstream(graph, inputs.clone());
        let is_known = |value| types.facts[value].tensor().is_some() && !fed.contains(&value);
        needs = Needs::of(graph, &inputs, &outputs, is_known);
        if needs.inputs(graph).next().is_some() {
            return Err(needs.shortfall(graph, &inputs, &outputs));
        }
    }
    let name = |value: ValueId| quote_name(&graph[value].name);
    let idle = inputs.iter().filter(|value| !needs.values.contains(value));
    let mut warnings: Vec<_> =
        idle.map(|&it| format!("no output depends on the input {}", name(it))).collect();
    inputs.extend(needs.inputs(graph).filter(|_| from.is_empty()));
    for weight in graph.initializers(BodyId::MAIN).filter(|it| needs.values.contains(it)) {
        let stored = graph[weight].initializer.as_ref().filter(|stored| stored.is_external());
        if let Some(Err(cause)) =
            stored.filter(|_| !from.contains(&&*graph[weight].name)).map(|it| it.tensor())
        {
            warnings.push(format!("the weight {} has become an input: {cause}", name(weight)));
            inputs.push(weight);
        }
    }
    let ports = || inputs.iter().chain(&outputs).copied();
    for value in types.complete(ports()) {
        warnings.push(format!(
            "the rank of {} was taken from a run, and could depend on the inputs",
            name(value)
        ));
    }
    for value in ports().filter(|&value| !is_complete(&types.facts[value])) {
        let lacking = if types.facts[value].dtype.is_some() { "rank" } else { "type" };
        warnings.push(format!(
            "the {lacking} of {} is not known, so ONNX's checker will refuse the part",
            name(value)
        ));
    }
    let mut part = carve(&model.0, &types, &needs.nodes, (&inputs, &outputs));
    drop_idle(&mut part, inputs.len());
    declare(&mut part.graph, &types);
    let part = Model(part);
    let extraction = Extraction {
        inputs: part.inputs(),
        outputs: part.outputs(),
        nodes: part.node_count(),
        warnings,
    };
    Ok((part, extraction))
}

/// Declares the inner tensors, and the outputs whose declaration is lacking or stale.
fn declare(graph: &mut Graph, types: &Types) {
    let given = graph.nodes(BodyId::MAIN).flat_map(|id| graph[id].outputs.iter().flatten());
    let inner = given.filter(|&&value| !graph.is_output(value)).map(|&value| types.port(value));
    *graph.value_info_mut(BodyId::MAIN) =
        inner.filter(|it| it.annotation.declared.is_some()).collect();
    for index in 0..graph.main().outputs.len() {
        let port = &graph.main().outputs[index];
        let (value, fact) = (port.value, &types.facts[port.value]);
        let declared = port.annotation.declared.as_ref().map(Fact::of_type).unwrap_or_default();
        if is_complete(fact) && (!is_complete(&declared) || declared.contradicts(fact)) {
            *graph.output_annotation_mut(BodyId::MAIN, index) = types.port(value).annotation;
        }
    }
}

/// The values of the main graph with those names, each once.
fn find(graph: &Graph, names: &[&str]) -> Result<Vec<ValueId>, Error> {
    let is_real =
        |&it: &ValueId| graph[it].origin != Origin::Undefined || !graph[it].uses.is_empty();
    let own = graph.values().filter(is_real).filter(|&value| graph[value].body == BodyId::MAIN);
    let known: HashMap<_, _> = own.map(|value| (&*graph[value].name, value)).collect();
    let mut seen = HashSet::new();
    let found = |name: &&str| known.get(name).copied().ok_or_else(|| unknown(graph, &known, name));
    names.iter().filter(|name| seen.insert(**name)).map(found).collect()
}

fn unknown(graph: &Graph, known: &HashMap<&str, ValueId>, name: &str) -> Error {
    const MOST_OFFERED: usize = 3;
    let quoted = quote_name(name);
    let inner = graph.values().find(|&value| graph[value].name == name);
    if let Some(owner) = inner.and_then(|value| graph[graph[value].body].owner) {
        let owner = describe_node(graph, &graph[owner]);
        return Error::usage(format!(
            "the tensor {quoted} is in a subgraph of {owner}, which cannot be cut"
        ));
    }
    if let Some(node) =
        graph.nodes(BodyId::MAIN).find(|&id| !name.is_empty() && graph[id].name == name)
    {
        let outputs = listed(graph, graph[node].outputs.iter().flatten().copied());
        return Error::usage(format!("{quoted} is a node, not a tensor; it gives {outputs}"));
    }
    let lower = name.to_lowercase();
    let distance = |known: &str| {
        let known = known.to_lowercase();
        // A part of a long exported name is nearer than its length suggests.
        let edits = strsim::osa_distance(&lower, &known);
        (if known.contains(&lower) { edits.min(2) } else { edits }, edits)
    };
    let mut near: Vec<_> = known.iter().map(|(name, &value)| (distance(name), value)).collect();
    near.sort_unstable();
    let offered = listed(graph, near.iter().take(MOST_OFFERED).map(|it| it.1));
    Error::usage(format!("the model has no tensor {quoted}; the nearest are {offered}"))
}

/// What the outputs depend on, up to the inputs.
struct Needs {
    nodes: HashSet<NodeId>,
    values: HashSet<ValueId>,
    given: HashSet<ValueId>,
}

impl Needs {
    fn of(
        graph: &Graph,
        inputs: &[ValueId],
        outputs: &[ValueId],
        is_known: impl Fn(ValueId) -> bool,
    ) -> Needs {
        let given = inputs.iter().copied().collect();
        let mut needs = Needs { nodes: HashSet::new(), values: HashSet::new(), given };
        let mut pending = outputs.to_vec();
        while let Some(value) = pending.pop() {
            let is_computed =
                needs.values.insert(value) && !needs.given.contains(&value) && !is_known(value);
            if let Some(node) =
                graph.producer(value).filter(|&it| is_computed && needs.nodes.insert(it))
            {
                pending.extend(graph.reads(node));
            }
        }
        needs
    }

    /// The model's inputs that are needed and not given.
    fn inputs(&self, graph: &Graph) -> impl Iterator<Item = ValueId> {
        let all: Vec<_> = graph.required_inputs().map(|port| port.value).collect();
        all.into_iter().filter(|it| self.values.contains(it) && !self.given.contains(it))
    }

    /// All that the needed nodes compute from some values, and those values.
    fn downstream(&self, graph: &Graph, mut pending: Vec<ValueId>) -> HashSet<ValueId> {
        let mut readers: HashMap<_, Vec<_>> = HashMap::new();
        for &node in &self.nodes {
            graph.reads(node).into_iter().for_each(|it| readers.entry(it).or_default().push(node));
        }
        let mut reached: HashSet<_> = pending.iter().copied().collect();
        while let Some(value) = pending.pop() {
            let given = readers
                .get(&value)
                .into_iter()
                .flatten()
                .flat_map(|&it| graph[it].outputs.iter().flatten());
            pending.extend(given.filter(|&&it| !self.given.contains(&it) && reached.insert(it)));
        }
        reached
    }

    /// Names the tensors at which the missing inputs meet what the given ones lead to.
    fn shortfall(&self, graph: &Graph, inputs: &[ValueId], outputs: &[ValueId]) -> Error {
        let (fed, starved) = (
            self.downstream(graph, inputs.to_vec()),
            self.downstream(graph, self.inputs(graph).collect()),
        );
        let missing = listed(graph, self.inputs(graph));
        let is_lacking = |value: &ValueId| starved.contains(value) && !fed.contains(value);
        if let Some(&output) = outputs.iter().find(|it| is_lacking(it)) {
            let output = quote_name(&graph[output].name);
            return Error::usage(format!(
                "the output {output} is not computed from the given inputs; it needs {missing}"
            ));
        }
        let is_fed = |id: &NodeId| {
            self.nodes.contains(id)
                && graph[*id].outputs.iter().flatten().any(|it| fed.contains(it))
        };
        let (read, mut seen) = (
            graph.nodes(BodyId::MAIN).filter(is_fed).flat_map(|id| graph.reads(id)),
            HashSet::new(),
        );
        let nearest = listed(graph, read.filter(|it| is_lacking(it) && seen.insert(*it)));
        let otherwise = if nearest == missing {
            String::new()
        } else {
            format!(", or else the model's own {missing}")
        };
        Error::usage(format!("the part needs further inputs: {nearest}{otherwise}"))
    }
}
