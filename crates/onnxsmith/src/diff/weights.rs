//! Matches the weights of two models, and measures how they changed.

use std::collections::{HashMap, HashSet};

use onnxsmith_graph::{BodyId, Graph, NodeId, ValueId, quote_name, release};
use onnxsmith_ops::Fact;
use onnxsmith_verify::{Gap, Probe};
use serde::Serialize;

use super::classes::{Class, Classes, constant};
use crate::{DType, Tensor};

/// A weight, or the value of a Constant, that has other elements or that only one model has.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct WeightChange {
    /// Its name in A. `None` if it is new in B.
    pub a: Option<String>,
    /// Its name in B. `None` if B has lost it.
    pub b: Option<String>,
    /// Its type in A, such as `float[64,3,7,7]`.
    pub a_type: Option<String>,
    /// Its type in B.
    pub b_type: Option<String>,
    /// How many elements are unequal, if both sides hold numbers in one shape.
    pub changed_elements: Option<usize>,
    /// The largest absolute change of an element, if that is a number.
    pub largest_change: Option<f64>,
    /// The same as a share of the largest magnitude in A.
    pub difference: Option<f64>,
}

/// By the start of their names. Their integer operands after the first are sizes, axes or places.
const SHAPED_BY_INTEGERS: &[&str] = &[
    "Concat",
    "CumSum",
    "Expand",
    "Gather",
    "Pad",
    "Reduce",
    "Reshape",
    "Resize",
    "Slice",
    "Split",
    "Squeeze",
    "Unsqueeze",
];

struct Weight<'a> {
    name: &'a str,
    tensor: Tensor,
    class: Option<Class>,
    /// The operator that first reads it, and which of its inputs it is.
    role: (&'a str, usize),
    /// The first node in which it meets what depends on an input, and its role there.
    meeting: Option<(NodeId, (&'a str, usize))>,
}

/// Those that can be read, in the order of their first use.
fn weights_of<'a>(graph: &'a Graph, classes: &Classes, side: usize) -> Vec<Weight<'a>> {
    let read = graph.nodes_within(BodyId::MAIN).into_iter().flat_map(|id| {
        let inputs = graph[id].inputs.iter().enumerate();
        inputs.filter_map(move |(index, value)| Some(((*value)?, (&*graph[id].op_type, index))))
    });
    let (mut seen, meetings) = (HashSet::new(), meetings(graph));
    let weight = |(value, role): (ValueId, _)| {
        let tensor = seen.insert(value).then(|| constant(graph, value))??;
        Some(Weight {
            name: &graph[value].name,
            tensor,
            class: classes.of_side(side, value),
            role,
            meeting: meetings.get(&value).copied(),
        })
    };
    read.chain(graph.values().map(|value| (value, ("", 0)))).filter_map(weight).collect()
}

/// A Cast of a table shows every change, and the Gather after it may show none.
fn meetings(graph: &Graph) -> HashMap<ValueId, (NodeId, (&str, usize))> {
    let nodes = graph.nodes_within(BodyId::MAIN);
    let mut fixed: HashSet<_> =
        graph.values().filter(|&it| graph[it].initializer.is_some()).collect();
    let mut precomputed = HashSet::new();
    for &id in &nodes {
        if graph[id].bodies().next().is_none()
            && graph[id].inputs.iter().flatten().all(|it| fixed.contains(it))
        {
            fixed.extend(graph[id].outputs.iter().flatten());
            precomputed.insert(id);
        }
    }
    let mut meetings = HashMap::new();
    for &id in nodes.iter().rev() {
        let later = graph[id].outputs.iter().flatten().find_map(|it| meetings.get(it)).copied();
        for (index, value) in graph[id].inputs.iter().enumerate() {
            let own = (id, (&*graph[id].op_type, index));
            meetings.extend(value.zip(if precomputed.contains(&id) { later } else { Some(own) }));
        }
    }
    meetings
}

/// Takes from both lists the weights that have one key, in order. With `needs_balance`, only if both
/// have as many of that key, since otherwise the order says nothing.
fn take_pairs<'a, K: std::hash::Hash + Eq>(
    [a, b]: &mut [Vec<Option<Weight<'a>>>; 2],
    needs_balance: bool,
    key: impl Fn(&Weight<'a>) -> K,
) -> Vec<(usize, Weight<'a>, Weight<'a>)> {
    let mut groups: HashMap<K, [Vec<usize>; 2]> = HashMap::new();
    for (side, weights) in [&a, &b].into_iter().enumerate() {
        for (index, weight) in weights.iter().enumerate() {
            weight.iter().for_each(|it| groups.entry(key(it)).or_default()[side].push(index));
        }
    }
    let groups = groups.into_values().filter(|[a, b]| !needs_balance || a.len() == b.len());
    let pairs = groups.flat_map(|[a, b]| a.into_iter().zip(b));
    pairs.filter_map(|(x, y)| Some((x, a[x].take()?, b[y].take()?))).collect()
}

/// The changes, and a probe for each that is beyond the tolerance.
pub(super) fn compare(
    a: &Graph,
    b: &Graph,
    classes: &Classes,
    tolerance: Option<f64>,
) -> (Vec<WeightChange>, Vec<Probe>) {
    let mut left = [weights_of(a, classes, 0), weights_of(b, classes, 1)]
        .map(|weights| weights.into_iter().map(Some).collect());
    take_pairs(&mut left, false, |it| (it.name, it.class));
    let mut pairs = take_pairs(&mut left, false, |it| (it.name, it.role));
    take_pairs(&mut left, false, |it| (it.role, it.class));
    pairs.extend(take_pairs(&mut left, true, |it| (it.role, it.tensor.shape().to_vec())));
    take_pairs(&mut left, false, |it| it.class);
    pairs.extend(take_pairs(&mut left, false, |it| it.name));
    pairs.sort_by_key(|pair| pair.0);

    let (mut changed, mut probes) = (Vec::new(), Vec::new());
    for (_, a, b) in &pairs {
        probes.extend(probe(a, b, tolerance));
        changed.push(change(Some(a), Some(b)));
        [&a.tensor, &b.tensor].into_iter().for_each(release);
    }
    let lost = left[0].iter().flatten().map(|weight| change(Some(weight), None));
    let new = left[1].iter().flatten().map(|weight| change(None, Some(weight)));
    (changed.into_iter().chain(lost).chain(new).collect(), probes)
}

fn probe(a: &Weight, b: &Weight, tolerance: Option<f64>) -> Option<Probe> {
    let ((x, role), (y, other_role)) = a.meeting.zip(b.meeting)?;
    // Shapes and axes have many spellings of one meaning, and so has "to the end".
    let is_data = match (a.tensor.dtype(), role) {
        (DType::I64 | DType::I32, ("Slice", 1 | 2)) => are_other_bounds(&a.tensor, &b.tensor),
        (DType::I64 | DType::I32, (operator, index)) => {
            (index == 0 && operator != "Concat")
                || !SHAPED_BY_INTEGERS.iter().any(|it| operator.starts_with(it))
        }
        _ => true,
    };
    let is_alike = role == other_role && a.tensor.shape() == b.tensor.shape();
    let gap = || Gap::between(&a.tensor.clone().into(), &b.tensor.clone().into(), tolerance);
    let what = format!("the weight {}", quote_name(a.name));
    (is_data && is_alike && !gap().is_within_tolerance()).then_some(Probe { what, readers: (x, y) })
}

/// Whether a long enough axis is cut at two places. A number against "the end" is taken for its size.
fn are_other_bounds(a: &Tensor, b: &Tensor) -> bool {
    let [a, b] = [a, b].map(|it| it.to_vec::<i64>().unwrap_or_default());
    let is_real = |bound: i64| bound.unsigned_abs() < 1 << 29;
    a.into_iter().zip(b).any(|(a, b)| a != b && (a < 0) == (b < 0) && is_real(a) && is_real(b))
}

fn change(a: Option<&Weight>, b: Option<&Weight>) -> WeightChange {
    let numbers = |weight: &Weight| weight.tensor.to_vec::<f64>().ok();
    // Quantised integers are on another scale than the floats for which they stand.
    let kind = |it: &Weight| (it.tensor.dtype().is_float(), it.tensor.shape().to_vec());
    let alike = a.zip(b).filter(|(a, b)| kind(a) == kind(b));
    let (mut changed_elements, mut largest_change, mut difference) = (None, None, None);
    if let Some((these, those)) = alike.and_then(|(a, b)| numbers(a).zip(numbers(b))) {
        let unequal =
            these.iter().zip(&those).filter(|(a, b)| a != b && !(a.is_nan() && b.is_nan()));
        let steps: Vec<_> = unequal.map(|(a, b)| (a - b).abs()).collect();
        let scale = these.iter().map(|x| x.abs()).filter(|x| x.is_finite()).fold(0.0, f64::max);
        changed_elements = Some(steps.len());
        largest_change =
            steps.iter().try_fold(0f64, |most, &it| it.is_finite().then(|| most.max(it)));
        difference = largest_change.map(|it| it / scale).filter(|share| share.is_finite());
    }
    let name = |weight: &Weight| weight.name.to_owned();
    let form = |weight: &Weight| Fact::constant(weight.tensor.clone()).to_string();
    WeightChange {
        a: a.map(name),
        b: b.map(name),
        a_type: a.map(form),
        b_type: b.map(form),
        changed_elements,
        largest_change,
        difference,
    }
}
