//! What is done to the weights and names of a graph as a whole.

use std::collections::{HashMap, HashSet};

use onnxsmith_graph::{BodyId, Graph, Origin, StoredTensor, ValueId};
use onnxsmith_tensor::{Tensor, Text};

use super::seen::are_identical;

/// Weights that stay apart even if they are equal, as those of a model that is not trained yet often are.
#[derive(Clone, Debug, Default)]
pub struct Kept {
    pub names: HashSet<String>,
    /// They may still change, so no step rests on their values.
    pub are_trained: bool,
}

impl Kept {
    /// Every weight of floats that has an axis.
    pub fn floats_of(graph: &Graph) -> Kept {
        let is_kept = |&value: &ValueId| {
            weight(graph, value).is_some_and(|it| it.dtype().is_float() && it.rank() > 0)
        };
        let names = graph.values().filter(is_kept).map(|value| graph[value].name.clone());
        Kept { names: names.collect(), are_trained: false }
    }
}

fn weight(graph: &Graph, value: ValueId) -> Option<&Tensor> {
    graph[value]
        .initializer
        .as_ref()
        .filter(|_| graph[value].origin == Origin::Initializer)?
        .tensor()
        .ok()
}

pub(super) fn byte_len(tensor: &Tensor) -> i64 {
    let of_texts = || {
        tensor.as_slice::<Text>().map_or(0, |texts| texts.iter().map(|text| text.len() + 2).sum())
    };
    tensor.bytes().map_or_else(of_texts, <[u8]>::len) as i64
}

/// By how much folding may make the weights grow in all.
pub(super) fn spare_bytes(graph: &Graph) -> i64 {
    const LEAST: i64 = 16 << 10;
    LEAST + graph.values().filter_map(|value| weight(graph, value)).map(byte_len).sum::<i64>() / 200
}

/// Stores short integer lists in the model itself: ONNX's shape inference cannot read them elsewhere.
pub(super) fn bring_lists_inside(graph: &mut Graph) -> bool {
    const LONGEST: usize = 64;
    let outside = |value: ValueId| {
        graph[value].initializer.as_ref().filter(|stored| stored.is_external())?;
        let list = weight(graph, value).filter(|it| it.dtype().is_integer() && it.len() <= LONGEST);
        Some((value, list?.clone()))
    };
    let lists: Vec<_> = graph.values().filter_map(outside).collect();
    for (value, list) in &lists {
        graph.set_initializer(*value, StoredTensor::new(list.clone()));
    }
    !lists.is_empty()
}

/// Makes one of each set of equal weights of a body, and says whether there was one.
pub(super) fn merge_equal(graph: &mut Graph, apart: &Kept) -> bool {
    /// Only weights that begin and end alike are read in full.
    const SAMPLED: usize = 64;
    const MOST_TRIED: usize = 16;
    let (mut kept, mut merges) = (HashMap::<_, Vec<(ValueId, &Tensor)>>::new(), Vec::new());
    let may_go =
        |&value: &ValueId| !graph.is_output(value) && !apart.names.contains(&graph[value].name);
    for value in graph.values().filter(may_go) {
        let Some(tensor) = weight(graph, value) else { continue };
        let bytes = tensor.bytes().unwrap_or_default();
        let ends =
            (&bytes[..SAMPLED.min(bytes.len())], &bytes[bytes.len().saturating_sub(SAMPLED)..]);
        let alike =
            kept.entry((graph[value].body, tensor.dtype(), tensor.shape(), ends)).or_default();
        match alike.iter().take(MOST_TRIED).find(|(_, other)| are_identical(tensor, other)) {
            Some(&(first, _)) => merges.push((value, first)),
            None => alike.push((value, tensor)),
        }
    }
    for &(value, first) in &merges {
        graph.replace_uses(value, first);
        graph.remove_value(value);
    }
    !merges.is_empty()
}

/// Renames the inputs and weights of subgraphs that hide an outer name, so that a subgraph may come
/// to read any outer value.
pub(super) fn unhide_names(graph: &mut Graph) {
    let is_given =
        |&value: &ValueId| graph[value].body != BodyId::MAIN && graph.producer(value).is_none();
    let given: Vec<_> = graph.values().filter(is_given).collect();
    if given.is_empty() {
        return;
    }
    let names: HashSet<_> =
        graph.values().map(|value| (graph[value].body, &graph[value].name)).collect();
    let outer = |body: BodyId| Some(graph.body_of(graph[body].owner?));
    let hides = |&value: &ValueId| {
        let mut around = std::iter::successors(outer(graph[value].body), |&body| outer(body));
        around.any(|body| names.contains(&(body, &graph[value].name)))
    };
    for value in given.into_iter().filter(hides).collect::<Vec<_>>() {
        let name = graph.fresh_name(&graph[value].name.clone());
        graph.rename_value(value, name);
    }
}
