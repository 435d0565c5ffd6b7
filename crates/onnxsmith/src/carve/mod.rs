//! Cuts some nodes out of a model, valid or not, and leaves them as they are.

mod types;

use std::collections::{HashMap, HashSet};

use onnxsmith_graph::{BodyId, Graph, Model, NodeId, Origin, Port, StoredTensor, ValueId};

pub(crate) use types::{Types, is_complete};

use crate::versions::IR_WITH_CONSTANT_WEIGHTS;

/// The model with only the `kept` nodes of its main graph. The `inputs` come first. Whatever else
/// those nodes read from the others becomes a weight if it is a known constant, and else an input.
/// The model's own inputs and outputs keep their declarations, and what was idle in it stays.
pub(crate) fn carve(
    model: &Model,
    types: &Types,
    kept: &HashSet<NodeId>,
    (inputs, outputs): (&[ValueId], &[ValueId]),
) -> Model {
    let (whole, mut part) = (&model.graph, model.clone());
    let graph = &mut part.graph;
    let own_outputs: HashMap<_, _> =
        graph.take_outputs().into_iter().map(|it| (it.value, it)).collect();
    for &value in outputs {
        graph.add_body_output(
            BodyId::MAIN,
            own_outputs.get(&value).cloned().unwrap_or_else(|| types.port(value)),
        );
    }
    let dropped: Vec<_> = whole.nodes(BodyId::MAIN).filter(|id| !kept.contains(id)).collect();
    dropped.iter().for_each(|&id| graph.remove_node(id));

    let own_inputs = graph.take_inputs();
    let mut unlisted: HashMap<_, _> = own_inputs.iter().map(|port| (port.value, port)).collect();
    for &value in inputs {
        match unlisted.remove(&value).filter(|_| whole[value].initializer.is_none()) {
            Some(port) => graph.add_input(port.clone()),
            None => cut_off(graph, types.port(value)),
        }
    }
    let has_fallen_idle =
        |graph: &Graph, it: ValueId| graph[it].uses.is_empty() && !whole[it].uses.is_empty();
    for port in own_inputs.iter().filter(|port| unlisted.contains_key(&port.value)) {
        match has_fallen_idle(graph, port.value) {
            true => graph.remove_value(port.value),
            false => graph.add_input(port.clone()),
        }
    }
    for weight in whole.initializers(BodyId::MAIN) {
        if has_fallen_idle(graph, weight) {
            graph.remove_value(weight);
        }
    }
    let lists_weights = model.ir_version < Some(IR_WITH_CONSTANT_WEIGHTS);
    for &value in dropped.iter().flat_map(|&id| whole[id].outputs.iter().flatten()) {
        let constant = types.facts[value].tensor();
        if !graph[value].uses.is_empty() {
            if constant.is_none() || lists_weights {
                graph.add_input(types.port(value));
            }
            constant
                .into_iter()
                .for_each(|it| graph.set_initializer(value, StoredTensor::new(it.clone())));
        }
    }
    let ports: HashSet<_> =
        graph.main().inputs.iter().chain(&graph.main().outputs).map(|it| it.value).collect();
    let was_port =
        |value: &ValueId| own_outputs.contains_key(value) || unlisted.contains_key(value);
    graph
        .value_info_mut(BodyId::MAIN)
        .retain(|it| !ports.contains(&it.value) || was_port(&it.value));
    let mut calls = called_functions(model).into_iter().zip(called_functions(&part));
    part.functions.retain(|_| calls.next() != Some((true, false)));
    part
}

/// Puts a new input of the same name in a value's place. Its node may still be needed for another output.
fn cut_off(graph: &mut Graph, port: Port) {
    let (old, name) = (port.value, graph[port.value].name.clone());
    let value = graph.add_value(BodyId::MAIN, name.clone());
    graph.replace_uses(old, value);
    graph.add_input(Port { value, ..port });
    match graph[old].origin {
        Origin::Node(_) => graph.rename_value_apart(old, &name),
        _ => graph.remove_value(old),
    }
}

/// Removes the weights, the functions and all but the first inputs that nothing uses.
pub(crate) fn drop_idle(model: &mut Model, inputs_to_keep: usize) {
    let graph = &mut model.graph;
    let mut listed = HashSet::new();
    for (index, port) in graph.take_inputs().into_iter().enumerate() {
        if index < inputs_to_keep || !graph[port.value].uses.is_empty() {
            listed.insert(port.value);
            graph.add_input(port);
        }
    }
    let is_idle = |value: &ValueId| {
        let found = &graph[*value];
        found.body == BodyId::MAIN
            && found.uses.is_empty()
            && graph.producer(*value).is_none()
            && !listed.contains(value)
    };
    for value in graph.values().filter(is_idle).collect::<Vec<_>>() {
        graph.remove_value(value);
    }
    let mut called = called_functions(model).into_iter();
    model.functions.retain(|_| called.next() == Some(true));
}

/// For each function, whether the main graph calls it, directly or through others.
fn called_functions(model: &Model) -> Vec<bool> {
    let mut uncalled: HashMap<_, Vec<_>> = HashMap::new();
    for (index, it) in model.functions.iter().enumerate() {
        uncalled.entry((&it.domain, &it.name, &it.overload)).or_default().push(index);
    }
    let (mut called, mut pending) = (vec![false; model.functions.len()], vec![&model.graph]);
    while let Some(graph) = pending.pop() {
        for node in graph.nodes_within(BodyId::MAIN).into_iter().map(|id| &graph[id]) {
            for index in
                uncalled.remove(&(&node.domain, &node.op_type, &node.overload)).unwrap_or_default()
            {
                called[index] = true;
                pending.push(&model.functions[index].graph);
            }
        }
    }
    called
}
