//! `infer`: stores the type and shape of every tensor in the model.

use std::collections::{BTreeMap, HashMap};

use onnxsmith_graph::{BodyId, DeclaredSize, Graph, NodeId, Port, ValueId, quote_name};
use onnxsmith_ops::{Container, Dim, Fact, Facts, FaultKind, Place, Reading};
use onnxsmith_repair::{annotations, check_structure};
use onnxsmith_rewrite::merge_repeats;
use serde::Serialize;

use crate::declaring::{declared_size, set_type};
use crate::input_shapes::{Reshaping, apply_shapes};
use crate::{Diagnostic, Error, InputShape, Model, Options, check, functions, versions};

/// How far [`infer`] came.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Inference {
    /// The number of values that nodes give, with those of subgraphs.
    pub values: usize,
    /// Those of them whose sizes are all numbers, or formulas over the inputs' axes.
    pub known: usize,
    /// A warning for each node at which a shape was lost.
    pub diagnostics: Vec<Diagnostic>,
}

/// The model with the type and shape of every value declared. A computed size is a formula in
/// Python's syntax over the names of the inputs' axes, and an axis without a name gets one.
///
/// A model with invalid nodes is refused.
pub fn infer(model: &Model, input_shapes: &[InputShape]) -> Result<(Model, Inference), Error> {
    let refusal = || {
        let options = Options { input_shapes: input_shapes.to_vec(), ..Options::default() };
        check(model, &options).map_or_else(|error| error, Error::refused)
    };
    let mut result = model.0.clone();
    let reshaping = apply_shapes(&mut result.graph, input_shapes)?;
    if reshaping == Reshaping::Overridden {
        annotations::forget_inner_shapes(&mut result.graph);
    }
    name_input_axes(&mut result.graph);
    let mut inlined = result.clone();
    if functions::inline(&mut inlined).is_some()
        || check_structure(&mut inlined).iter().any(Diagnostic::blocks)
    {
        return Err(refusal());
    }
    if inlined.ir_version < Some(versions::IR_WITH_CONSTANT_WEIGHTS) {
        inlined.graph.freeze_weights();
    }
    let (facts, diagnostics) = follow(&inlined.graph).ok_or_else(refusal)?;
    annotations::redeclare_outputs(&mut result.graph, &facts, reshaping != Reshaping::Overridden);
    let values = declare(&mut result.graph, &facts);
    let known = values.iter().filter(|&&value| is_known(&facts[value])).count();
    let diagnostics = merge_repeats(diagnostics);
    Ok((Model(result), Inference { values: values.len(), known, diagnostics }))
}

fn name_input_axes(graph: &mut Graph) {
    for index in 0..graph.main().inputs.len() {
        let port = &graph.main().inputs[index];
        let Some(mut declared) = port.annotation.tensor_type().cloned() else { continue };
        let dims = Fact::declared(&declared).shape.unwrap_or_default();
        let stem = graph[port.value].name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        for (axis, given) in declared.shape.iter_mut().flatten().enumerate() {
            if !dims[axis].is_named() {
                given.size =
                    DeclaredSize::Named(graph.fresh_name(&format!("axis_{axis}_of_{stem}")));
            }
        }
        graph.input_annotation_mut(BodyId::MAIN, index).declare(declared);
    }
}

fn is_known(fact: &Fact) -> bool {
    match fact.container.as_deref() {
        None => fact.dims().is_ok_and(|dims| dims.iter().all(Dim::is_named)),
        Some(Container::Sequence { items: Some(items), .. }) => items.iter().all(is_known),
        Some(Container::Sequence { element, .. } | Container::Optional(element)) => {
            is_known(element)
        }
        Some(Container::Map { .. }) => true,
    }
}

/// The Facts, and where they were lost. `None` if a node is invalid.
fn follow(graph: &Graph) -> Option<(Facts, Vec<Diagnostic>)> {
    let ports = graph.value_info(BodyId::MAIN).chain(&graph.main().outputs);
    let declared: HashMap<_, _> =
        ports.filter_map(|port| Some((port.value, port.annotation.declared.as_ref()?))).collect();
    let (mut facts, mut stops) = (Facts::default(), Vec::new());
    facts.enter(graph, BodyId::MAIN);
    for port in graph.required_inputs().filter(|port| !is_known(&facts[port.value])) {
        let name = quote_name(&graph[port.value].name);
        stops.push(Diagnostic::warning(
            "unknown-shape",
            format!("the input {name} declares no full shape"),
        ));
    }
    for id in graph.nodes(BodyId::MAIN) {
        let mut reading = facts.infer(graph, id);
        match &reading.fault {
            Some(fault) if fault.is_invalid() && fault.kind != FaultKind::UnknownOperator => {
                return None;
            }
            // Only the model can tell what an unknown operator gives.
            Some(_) => {
                for (value, fact) in graph[id].outputs.iter().zip(&mut reading.outputs) {
                    if let Some(declared) = value.and_then(|value| declared.get(&value)) {
                        *fact = Fact::of_type(declared);
                    }
                }
            }
            None => {}
        }
        stops.extend(stop(graph, &facts, id, &reading));
        facts.record(&graph[id], reading.outputs);
    }
    Some((facts, stops))
}

/// The warning for a node that loses a shape although those that it reads are known.
fn stop(graph: &Graph, facts: &Facts, id: NodeId, reading: &Reading) -> Option<Diagnostic> {
    let node = &graph[id];
    let mut given = node.outputs.iter().zip(&reading.outputs);
    let (_, output) = given.find(|(value, fact)| value.is_some() && !is_known(fact))?;
    let has_open_sizes = |fact: &Fact| match &fact.contents {
        onnxsmith_ops::Contents::Sizes(sizes) => {
            sizes.iter().any(|size| size.is_from_sizes() && !size.is_named())
        }
        _ => !is_known(fact),
    };
    if graph.reads(id).into_iter().any(|value| has_open_sizes(&facts[value])) {
        return None;
    }
    let is_computed =
        |index: &usize| node.input(*index).is_some_and(|value| facts[value].tensor().is_none());
    let (reason, labels) = match (&reading.fault, &reading.doubt) {
        (Some(fault), _) => (fault.message.clone(), Vec::new()),
        (_, Some(doubt)) => (doubt.clone(), Vec::new()),
        _ if node.bodies().next().is_some() => {
            ("the shape depends on which subgraph runs, or how often".to_owned(), Vec::new())
        }
        _ => {
            let culprit = (0..node.inputs.len()).rfind(is_computed);
            let labels =
                culprit.map(|index| (Place::Input(index), "known only in a run".to_owned()));
            ("the shape depends on the values of an operand".to_owned(), Vec::from_iter(labels))
        }
    };
    let message = format!("inference stops at this {}: {reason}", node.op_type);
    let warning = Diagnostic::warning("unknown-shape", message).note(format!("it gives {output}"));
    Some(warning.at(graph, facts, id, &labels))
}

/// Declares every value that a node gives, and returns those values.
fn declare(graph: &mut Graph, facts: &Facts) -> Vec<ValueId> {
    let inner = graph.nodes_within(BodyId::MAIN).into_iter().flat_map(|node| graph[node].bodies());
    let (bodies, mut all): (Vec<_>, _) =
        (std::iter::once(BodyId::MAIN).chain(inner).collect(), Vec::new());
    let mut unknowns = BTreeMap::new();
    for body in bodies {
        let mut size = |dim: &Dim| match declared_size(dim) {
            // In a subgraph such a size may change from pass to pass, so it gets no name there.
            DeclaredSize::Unknown if body == BodyId::MAIN => {
                let next = unknowns.len();
                let number = unknowns.entry(dim.clone()).or_insert(next);
                DeclaredSize::Named(format!("unknown_size_{number}"))
            }
            size => size,
        };
        let old = std::mem::take(graph.value_info_mut(body));
        let mut old: HashMap<_, _> =
            old.into_iter().map(|port| (port.value, port.annotation)).collect();
        let values: Vec<_> = graph
            .nodes(body)
            .flat_map(|node| graph[node].outputs.iter().flatten().copied())
            .collect();
        for &value in values.iter().filter(|&&value| !graph.is_output(value)).collect::<Vec<_>>() {
            let mut annotation = old.remove(&value).unwrap_or_default();
            set_type(&mut annotation, &facts[value], &mut size);
            if annotation.declared.is_some() {
                graph.value_info_mut(body).push(Port { value, annotation });
            }
        }
        for index in 0..graph[body].outputs.len() {
            let port = &graph[body].outputs[index];
            let fact = &facts[port.value];
            if port.annotation.declared.is_none() || body == BodyId::MAIN && is_known(fact) {
                set_type(graph.output_annotation_mut(body, index), fact, &mut size);
            }
        }
        all.extend(values);
    }
    all
}
