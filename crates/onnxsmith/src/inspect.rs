//! A model's interface, operators and size.

use std::collections::BTreeMap;

use onnxsmith_graph::{BodyId, Graph, is_default_domain};
use onnxsmith_ops::{Call, Dim, Facts};
use onnxsmith_repair::{annotations, check_structure};
use serde::Serialize;

use crate::input_shapes::{Reshaping, apply_shapes};
use crate::{Error, InputShape, Model, Port, functions};

/// What [`inspect`] says about a model.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// The name and version of the program that wrote the model.
    pub producer: Option<String>,
    /// The version of the file format.
    pub ir_version: Option<i64>,
    /// The version of each domain. The default one is `ai.onnx`.
    pub opsets: BTreeMap<String, i64>,
    /// The inputs that a caller must give.
    pub inputs: Vec<Port>,
    /// The outputs.
    pub outputs: Vec<Port>,
    /// The number of nodes of each operator, with those of subgraphs.
    pub operators: BTreeMap<String, usize>,
    /// The elements of all weights and tensor attributes that can be read.
    pub parameters: u64,
    /// The bytes that those take.
    pub parameter_bytes: u64,
    /// Twice the multiply-adds of the matrix products and convolutions, if that is a number.
    pub flops: Option<u64>,
    /// The same as a formula over the dynamic axes. `None` if it depends on data, or on a node that
    /// onnxsmith cannot read.
    pub flops_formula: Option<String>,
}

/// Describes a model, valid or not, without reading its weights.
pub fn inspect(model: &Model, input_shapes: &[InputShape]) -> Result<Summary, Error> {
    let mut model = model.clone();
    let reshaping = apply_shapes(&mut model.0.graph, input_shapes)?;
    let mut inlined = model.0.clone();
    functions::inline(&mut inlined);
    check_structure(&mut inlined);
    inlined.graph.freeze_weights();
    let facts = Facts::of(&inlined.graph);
    if reshaping != Reshaping::None {
        annotations::redeclare_outputs(&mut model.0.graph, &facts, reshaping == Reshaping::Bound);
    }

    let (file, graph) = (&model.0, &model.0.graph);
    let nodes: Vec<_> =
        graph.nodes_within(BodyId::MAIN).into_iter().map(|node| &graph[node]).collect();
    let attributes = nodes
        .iter()
        .flat_map(|node| &node.attributes)
        .flat_map(|attribute| attribute.value.tensors());
    let stored =
        graph.values().filter_map(|value| graph[value].initializer.as_ref()).chain(attributes);
    let tensors: Vec<_> = stored.filter_map(|stored| stored.tensor().ok()).collect();
    let producer = [&file.producer_name, &file.producer_version]
        .map(|part| part.as_deref().unwrap_or_default())
        .join(" ");
    let flops = multiply_adds_of(&inlined.graph, &facts, BodyId::MAIN)
        .map(|count| count * 2)
        .filter(Dim::is_named);
    Ok(Summary {
        producer: Some(producer.trim().to_owned()).filter(|producer| !producer.is_empty()),
        ir_version: file.ir_version,
        opsets: opsets(file),
        inputs: model.inputs(),
        outputs: model.outputs(),
        operators: count_operators(graph),
        parameters: tensors.iter().map(|tensor| tensor.len() as u64).sum(),
        parameter_bytes: tensors
            .iter()
            .filter_map(|tensor| tensor.dtype().byte_len(tensor.len()))
            .map(|bytes| bytes as u64)
            .sum(),
        flops: flops.as_ref().and_then(Dim::size).map(|flops| flops as u64),
        flops_formula: flops.map(|flops| flops.to_string()),
    })
}

/// The version of each domain.
pub(crate) fn opsets(model: &onnxsmith_graph::Model) -> BTreeMap<String, i64> {
    let domain = |name: &str| if is_default_domain(name) { "ai.onnx" } else { name }.to_owned();
    model.opsets.iter().map(|import| (domain(&import.domain), import.version)).collect()
}

/// The number of nodes of each operator, with those of subgraphs.
pub(crate) fn count_operators(graph: &Graph) -> BTreeMap<String, usize> {
    let mut operators = BTreeMap::new();
    for node in graph.nodes_within(BodyId::MAIN).into_iter().map(|node| &graph[node]) {
        let name = if is_default_domain(&node.domain) {
            node.op_type.clone()
        } else {
            format!("{}.{}", node.domain, node.op_type)
        };
        *operators.entry(name).or_default() += 1;
    }
    operators
}

fn multiply_adds_of(graph: &Graph, facts: &Facts, body: BodyId) -> Option<Dim> {
    graph.nodes(body).try_fold(Dim::ZERO, |total, node| {
        let (call, output) =
            (Call::read(&graph[node]).ok()?, graph[node].outputs.iter().flatten().next()?);
        // How often a subgraph runs is not known, so one with products leaves the count open.
        let is_free = |body| multiply_adds_of(graph, facts, body) == Some(Dim::ZERO);
        graph[node].bodies().all(is_free).then_some(())?;
        Some(
            total
                + call
                    .with_facts(
                        |value| &facts[value],
                        |inputs| call.operator.count_multiply_adds(inputs, &facts[*output]),
                    )
                    .ok()?,
        )
    })
}
