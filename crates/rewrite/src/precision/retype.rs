//! Gives values other element types, with one Cast wherever a reader needs the other type.

use std::collections::HashMap;

use onnxsmith_graph::{
    Annotation, Attribute, BodyId, Graph, Node, Origin, Spill, StoredTensor, TensorType, Use,
    ValueId, release,
};
use onnxsmith_ops::Facts;
use onnxsmith_tensor::DType;

use crate::prune;

/// `types` has the values that their nodes or bodies now give in another type. `wanted` says which
/// type a reader needs of a value that had the given one, or `None` if it takes any.
pub(super) fn retype(
    graph: &mut Graph,
    facts: &Facts,
    opset: i64,
    mut types: HashMap<ValueId, DType>,
    wanted: impl Fn(Use, DType) -> Option<DType>,
) {
    let mut spill = Spill::default();
    for value in graph.values().collect::<Vec<_>>() {
        let Some(old) = facts[value].dtype else { continue };
        let own = types.get(&value).copied().unwrap_or(old);
        let needs = graph[value].uses.iter().map(|&used| (used, wanted(used, old).unwrap_or(own)));
        let misfits: Vec<_> = needs.filter(|&(_, dtype)| dtype != own).collect();
        let Some(&(_, dtype)) = misfits.first() else { continue };
        let is_stored = graph[value].origin == Origin::Initializer
            || graph.producer(value).is_some_and(|node| graph[node].is("Constant"));
        let stored = facts[value].tensor().filter(|_| is_stored && !graph.is_output(value));
        let cast = stored.and_then(|tensor| tensor.cast(dtype).ok());
        stored.into_iter().for_each(release);
        let stored = cast.map(|tensor| StoredTensor::new(spill.keep(tensor)));
        let is_only_form = misfits.len() == graph[value].uses.len();
        let other = match stored {
            Some(stored) if is_only_form && graph.producer(value).is_none() => {
                graph.set_initializer(value, stored);
                types.insert(value, dtype);
                continue;
            }
            Some(stored) => {
                let copy = sibling(graph, value, dtype, is_only_form.then_some(own));
                graph.set_initializer(copy, stored);
                copy
            }
            None => {
                let is_result =
                    |&(used, _): &(Use, _)| matches!(used, Use::Output(BodyId::MAIN, _));
                let takes_name = misfits.iter().any(is_result);
                let cast = sibling(graph, value, dtype, takes_name.then_some(own));
                insert_cast(graph, (value, cast), dtype, opset);
                cast
            }
        };
        types.insert(other, dtype);
        misfits.into_iter().for_each(|(used, _)| redirect(graph, used, other));
    }
    drop_idle_casts(graph, |value| types.get(&value).copied().or(facts[value].dtype));
    prune(graph);
    redeclare(graph, &types);
}

/// A value beside another. If the type of that one is given, the new one takes its name over.
fn sibling(graph: &mut Graph, value: ValueId, dtype: DType, own: Option<DType>) -> ValueId {
    let (body, mut name) = (graph[value].body, graph[value].name.clone());
    match own {
        Some(own) => graph.rename_value_apart(value, &format!("{name}_{own}")),
        None => name = graph.fresh_name(&format!("{name}_{dtype}")),
    }
    graph.add_value(body, name)
}

fn insert_cast(graph: &mut Graph, (from, to): (ValueId, ValueId), dtype: DType, opset: i64) {
    let body = graph[from].body;
    let next = graph.producer(from).map_or(graph.first_node(body), |node| graph.next_node(node));
    let cast = Node {
        name: graph.fresh_name(&format!("Cast_{}", graph[to].name)),
        op_type: "Cast".to_owned(),
        opset: Some(opset),
        inputs: vec![Some(from)],
        outputs: vec![Some(to)],
        attributes: vec![Attribute::new("to", dtype)],
        ..Node::default()
    };
    graph.insert_node(body, next, cast);
}

fn redirect(graph: &mut Graph, used: Use, value: ValueId) {
    match used {
        Use::Input(id, index) => {
            let mut node = graph[id].clone();
            node.inputs[index] = Some(value);
            graph.amend_node(id, node);
        }
        Use::Output(body, index) => graph.redirect_output(body, index, value),
    }
}

fn drop_idle_casts(graph: &mut Graph, dtype: impl Fn(ValueId) -> Option<DType>) {
    for id in graph.nodes_within(BodyId::MAIN) {
        let (Some(from), Some(to)) = (graph[id].input(0), graph[id].output(0)) else { continue };
        // In another body, the name that takes its place might be hidden.
        let is_local = graph.consumers(to).all(|reader| graph.body_of(reader) == graph.body_of(id));
        let is_idle = graph[id].is("Cast") && dtype(from).is_some() && dtype(from) == dtype(to);
        if is_idle && is_local && !graph.is_output(to) {
            graph.replace_uses(to, from);
        }
    }
}

fn redeclare(graph: &mut Graph, types: &HashMap<ValueId, DType>) {
    let declare = |annotation: &mut Annotation, value| {
        if let Some((old, dtype)) = annotation.tensor_type().cloned().zip(types.get(&value)) {
            annotation.declare(TensorType { element: Some(dtype.code()), ..old });
        }
    };
    for body in graph.all_bodies() {
        for index in 0..graph[body].inputs.len() {
            let value = graph[body].inputs[index].value;
            declare(graph.input_annotation_mut(body, index), value);
        }
        for index in 0..graph[body].outputs.len() {
            let value = graph[body].outputs[index].value;
            declare(graph.output_annotation_mut(body, index), value);
        }
        for port in graph.value_info_mut(body) {
            declare(&mut port.annotation, port.value);
        }
    }
}
