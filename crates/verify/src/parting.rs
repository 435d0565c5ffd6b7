//! Finds the first tensor at which two unrelated graphs part.
//!
//! B runs node by node. Whenever one of its tensors agrees with one of A's, its twin, it goes on
//! with A's, so that rounding does not add up. The search then goes back from the outputs that
//! still differ, and stops at twins: what differs before a twin, as a Conv does that took in its
//! BatchNormalization, has no part in the result.

use std::collections::{BTreeSet, HashMap, HashSet};

use onnxsmith_graph::{BodyId, Graph, NodeId, ValueId, release};
use onnxsmith_ops::interpreter::{Values, look_up};
use onnxsmith_tensor::{DType, Datum, Tensor};

use crate::Contrast;
use crate::compare::tolerance;
use crate::gap::{Gap, cosine};
use crate::run::Run;
use crate::twins::Twins;

/// The readers of one tensor that are searched for a node's counterpart.
const MOST_READERS: usize = 16;

pub struct Parting {
    pub a: ValueId,
    pub b: ValueId,
    /// With the same tensors going into both sides.
    pub gap: Gap,
    pub cosine: Option<f64>,
}

/// One graph with the tensors of a run.
struct Side<'a> {
    graph: &'a Graph,
    tensors: Values,
    /// The inputs and what is computed from them or drawn, in order.
    varying: Vec<ValueId>,
}

impl<'a> Side<'a> {
    fn new(graph: &'a Graph, tensors: Values) -> Side<'a> {
        let mut varying: Vec<_> = graph.main().inputs.iter().map(|port| port.value).collect();
        let mut known: HashSet<_> = varying.iter().copied().collect();
        for id in graph.nodes(BodyId::MAIN) {
            let reads = graph.reads(id);
            if reads.iter().any(|it| known.contains(it))
                || reads.is_empty() && !graph[id].is("Constant")
            {
                varying.extend(graph[id].outputs.iter().flatten());
                known.extend(graph[id].outputs.iter().flatten());
            }
        }
        Side { graph, tensors, varying }
    }

    fn sources(&self, value: ValueId) -> Vec<ValueId> {
        self.graph.producer(value).map(|node| self.graph.reads(node)).unwrap_or_default()
    }

    fn maker(&self, value: ValueId) -> Option<&'a str> {
        Some(&self.graph[self.graph.producer(value)?].op_type)
    }

    /// Tensors that different operators read may mean different things, whatever their names.
    /// Spellings of one movement count as one operator, and a look at the shape as none.
    fn readers(&self, value: ValueId) -> BTreeSet<&'a str> {
        let kind = |node: NodeId| match &*self.graph[node].op_type {
            "Flatten" | "Reshape" | "Squeeze" | "Unsqueeze" => "Reshape",
            "Slice" | "Split" => "Slice",
            other => other,
        };
        self.graph.consumers(value).map(kind).filter(|&kind| kind != "Shape").collect()
    }

    fn shape(&self, value: ValueId) -> Option<&[usize]> {
        self.tensors.get(&value)?.as_tensor().map(Tensor::shape)
    }

    /// For each value, the place in A of the latest twin that it is or comes from.
    fn footholds(&self, place: impl Fn(ValueId) -> Option<usize>) -> HashMap<ValueId, usize> {
        let mut footholds = HashMap::new();
        for &value in &self.varying {
            let inherited =
                || self.sources(value).iter().filter_map(|it| footholds.get(it)).max().copied();
            footholds.extend(place(value).or_else(inherited).map(|place| (value, place)));
        }
        footholds
    }
}

/// A tensor of A that agrees with one of B.
struct Twin {
    value: ValueId,
    share: f64,
    /// B's own tensor, if it was not the very same.
    own: Option<Datum>,
}

struct Search<'a> {
    a: Side<'a>,
    b: Side<'a>,
    /// A's varying values.
    by_name: HashMap<&'a str, ValueId>,
    /// By B's value.
    twins: HashMap<ValueId, Twin>,
    tolerance: Option<f64>,
}

/// `None` if the tensors do not fit into memory, or nothing but rounding sets the two apart.
pub(crate) fn first_parting(
    contrast: &Contrast,
    original: &Run,
    inputs: &Values,
) -> Option<Parting> {
    let a = Side::new(contrast.a, original.all_values(inputs.clone())?);
    let by_name = a.varying.iter().map(|&value| (&*contrast.a[value].name, value)).collect();
    let b = Side::new(contrast.b, contrast.inputs_of_b(inputs));
    let twin = |&(value, b): &(ValueId, ValueId)| (b, Twin { value, share: 0.0, own: None });
    let twins = contrast.inputs.iter().map(twin).collect();
    let mut search = Search { a, b, by_name, twins, tolerance: contrast.tolerance };
    if let Some(failed) = search.follow(contrast.run_of_b(original)) {
        return search.first_before(contrast.b.reads(failed), &HashMap::new());
    }
    let outputs = contrast.a.main().outputs.iter().zip(&contrast.b.main().outputs);
    let mut ends: HashMap<_, _> = outputs.map(|(a, b)| (b.value, a.value)).collect();
    ends.retain(|&b, a| search.parting(*a, b).is_some_and(|it| !it.gap.is_within_tolerance()));
    if ends.is_empty() {
        // No step is enough by itself, so the search starts from the largest ones.
        let largest = search.twins.values().map(|twin| twin.share).fold(0.0, f64::max);
        let is_large = |_: &ValueId, twin: &mut Twin| twin.share > largest / 10.0;
        for (b, twin) in search.twins.extract_if(is_large) {
            search.b.tensors.extend(twin.own.map(|own| (b, own)));
            ends.insert(b, twin.value);
        }
    }
    ends.keys().for_each(|end| _ = search.twins.remove(end));
    search.first_before(ends.keys().copied().collect(), &ends)
}

impl Search<'_> {
    /// Runs B on A's tensors wherever it has a twin. Returns the node at which it fails, if any.
    fn follow(&mut self, mut run: Run) -> Option<NodeId> {
        let (graph, mut failed) = (self.b.graph, None);
        let varying: HashSet<_> = self.b.varying.iter().copied().collect();
        let mut shelves = Twins::among(self.a.varying.iter().copied(), &self.a.tensors);
        let mut interpreter = run.interpreter(std::mem::take(&mut self.b.tensors));
        for id in graph.nodes(BodyId::MAIN) {
            let Ok(outputs) = interpreter.eval_node(id) else {
                failed = Some(id);
                break;
            };
            let weights = graph[id].inputs.iter().flatten().flat_map(|&it| &graph[it].initializer);
            weights.filter_map(|it| it.tensor().ok()).for_each(release);
            for (index, (value, mut datum)) in graph[id].outputs.iter().zip(outputs).enumerate() {
                let Some(value) = *value else { continue };
                let found = varying.contains(&value).then(|| {
                    let likely = self.by_name.get(&*graph[value].name).copied();
                    let likely = likely.into_iter().chain(self.counterparts(id, index));
                    self.widened(id, &datum).or_else(|| self.nearest(&datum, likely, &mut shelves))
                });
                if let Some((twin, share)) = found.flatten() {
                    let theirs = in_type_of(&self.a.tensors[&twin], &datum);
                    let own = Some(std::mem::replace(&mut datum, theirs)).filter(|_| share > 0.0);
                    self.twins.insert(value, Twin { value: twin, share, own });
                }
                interpreter.values.insert(value, datum);
            }
        }
        self.b.tensors = interpreter.values;
        failed
    }

    /// What A's nodes of the same operator make of the twin of an input of B's node.
    fn counterparts(&self, id: NodeId, output: usize) -> Vec<ValueId> {
        let (a, node) = (self.a.graph, &self.b.graph[id]);
        let twin = node.inputs.iter().flatten().find_map(|input| self.twins.get(input));
        let readers = twin.into_iter().flat_map(|twin| a.consumers(twin.value).take(MOST_READERS));
        let alike =
            readers.filter(|&it| a[it].op_type == node.op_type && a.body_of(it) == BodyId::MAIN);
        alike.filter_map(|reader| a[reader].output(output)).collect()
    }

    /// A Cast back to the type of its input's twin adds no error, and must not be held to that
    /// type's tolerance.
    fn widened(&self, id: NodeId, datum: &Datum) -> Option<(ValueId, f64)> {
        let node = &self.b.graph[id];
        let twin = self.twins.get(&node.input(0).filter(|_| node.is("Cast"))?)?;
        let dtype = |datum: &Datum| datum.as_tensor().map(Tensor::dtype);
        let is_back =
            dtype(datum) == Some(DType::F32) && dtype(datum) == dtype(&self.a.tensors[&twin.value]);
        is_back.then_some((twin.value, 0.0))
    }

    /// A's tensor that agrees best with the datum, and how far off it is.
    fn nearest(
        &self,
        datum: &Datum,
        likely: impl Iterator<Item = ValueId>,
        shelves: &mut Twins,
    ) -> Option<(ValueId, f64)> {
        let mut candidates: Vec<_> = likely.filter(|it| self.a.tensors.contains_key(it)).collect();
        if let Some(&equal) = candidates.iter().find(|it| self.a.tensors[it] == *datum) {
            return Some((equal, 0.0));
        }
        candidates.dedup();
        if let Some(tensor) = datum.as_tensor() {
            let near = shelves.near(tensor, self.tolerance.unwrap_or(tolerance(tensor.dtype())));
            let new: Vec<_> = near.into_iter().filter(|it| !candidates.contains(it)).collect();
            candidates.extend(new);
        }
        let agreeing = candidates.into_iter().filter_map(|value| {
            let gap = Gap::between(&self.a.tensors[&value], datum, self.tolerance);
            Some((value, gap.share().filter(|_| gap.is_within_tolerance())?))
        });
        agreeing.min_by(|a, b| a.1.total_cmp(&b.1))
    }

    /// The first of B's tensors that leads to one of the `starts` without passing a twin, and has a
    /// counterpart. Those of the `ends` are known.
    fn first_before(
        &self,
        starts: Vec<ValueId>,
        ends: &HashMap<ValueId, ValueId>,
    ) -> Option<Parting> {
        let (a, b, mut pending, mut suspects) = (&self.a, &self.b, starts, HashSet::new());
        while let Some(value) = pending.pop() {
            if !self.twins.contains_key(&value) && suspects.insert(value) {
                pending.extend(b.sources(value));
            }
        }
        let places = self.places();
        let taken: HashSet<_> = self.twins.values().map(|twin| places[&twin.value]).collect();
        let is_taken = |value: &ValueId| taken.contains(&places[value]);
        let in_a = a.footholds(|value| is_taken(&value).then(|| places[&value]));
        let in_b = b.footholds(|value| Some(places[&self.twins.get(&value)?.value]));
        // By where they start, their shape and their readers; and by their operator too.
        let mut alike = HashMap::new();
        for &value in a.varying.iter().filter(|value| !is_taken(value)) {
            for maker in [a.maker(value), None] {
                let key = (in_a.get(&value), a.shape(value), a.readers(value), maker);
                alike.entry(key).or_insert(value);
            }
        }
        let counterpart = |value: ValueId| {
            let readers = b.readers(value);
            let named = self.by_name.get(&*b.graph[value].name);
            let named = named.filter(|&named| !is_taken(named) && a.readers(*named) == readers);
            let key = |maker| (in_b.get(&value), b.shape(value), readers.clone(), maker);
            let placed = || alike.get(&key(b.maker(value))).or_else(|| alike.get(&key(None)));
            ends.get(&value).or(named).or_else(placed).copied()
        };
        let constant_ends = b.graph.main().outputs.iter().map(|port| &port.value);
        let ordered = b.varying.iter().chain(constant_ends).filter(|it| suspects.contains(it));
        ordered
            .filter_map(|&value| self.parting(counterpart(value)?, value))
            .find(|parting| parting.gap.share() != Some(0.0))
            .map(|parting| {
                let (these, those) = self.data(parting.a, parting.b).expect("they were compared");
                Parting { cosine: cosine(&these, &those), ..parting }
            })
    }

    /// The order of A's values. One that only passes on its input shares the place of that.
    fn places(&self) -> HashMap<ValueId, usize> {
        let (a, mut places) = (&self.a, HashMap::new());
        for (place, &value) in a.varying.iter().enumerate() {
            let source = a.graph.producer(value).and_then(|node| a.graph[node].input(0));
            let same = source.filter(|source| a.tensors.get(source) == a.tensors.get(&value));
            places.insert(value, same.and_then(|it| places.get(&it).copied()).unwrap_or(place));
        }
        let rest = self.twins.values().map(|twin| twin.value);
        rest.for_each(|value| _ = places.entry(value).or_insert(0));
        places
    }

    fn data(&self, a: ValueId, b: ValueId) -> Option<(Datum, Datum)> {
        look_up(self.a.graph, &self.a.tensors, a).zip(look_up(self.b.graph, &self.b.tensors, b))
    }

    fn parting(&self, a: ValueId, b: ValueId) -> Option<Parting> {
        let (these, those) = self.data(a, b)?;
        Some(Parting { a, b, gap: Gap::between(&these, &those, self.tolerance), cosine: None })
    }
}

fn in_type_of(datum: &Datum, other: &Datum) -> Datum {
    crate::survey::in_type(datum, other.as_tensor().map(Tensor::dtype))
}
