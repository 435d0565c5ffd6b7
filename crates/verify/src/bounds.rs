//! Finds inputs that move the bounds of slices through their axes.
//!
//! Random coordinates mostly give empty slices, on which an export fails, or always the same one. So
//! the small inputs from which the bounds are computed are changed one element at a time, and a
//! change is kept unless it leaves fewer slices with elements, or fewer bounds at new places.

use std::collections::HashSet;

use fastrand::Rng;
use onnxsmith_graph::{BodyId, Graph, NodeId, ValueId};
use onnxsmith_kernels::Cpu;
use onnxsmith_ops::Facts;
use onnxsmith_ops::interpreter::Values;
use onnxsmith_rewrite::{has_bounds_from_data, prune};
use onnxsmith_tensor::Tensor;

use crate::TOTAL_OPERATIONS;
use crate::run::Run;

const MOST_STEERED_ELEMENTS: usize = 256;
const CAREFUL_SETS: usize = 12;
/// The size that a dynamic axis is taken to have.
const USUAL_SIZE: i64 = 8;

/// The start and the end of each cut, counted from the front.
pub(crate) type Cuts = Vec<[i64; 2]>;

/// The slices of a graph whose bounds come from data.
pub(crate) struct Bounds<'a> {
    /// Returns the starts and the ends of each, and computes nothing else.
    probe: Graph,
    /// For each, the sizes of the axes that it cuts.
    sizes: Vec<Vec<i64>>,
    cpu: &'a Cpu,
}

pub(crate) fn slices_from_data(graph: &Graph) -> Vec<NodeId> {
    let slices: Vec<_> = graph.nodes(BodyId::MAIN).filter(|&it| graph[it].is("Slice")).collect();
    let facts = if slices.is_empty() { Facts::default() } else { Facts::of(graph) };
    slices.into_iter().filter(|&node| has_bounds_from_data(graph, &facts, node)).collect()
}

impl<'a> Bounds<'a> {
    pub(crate) fn of(graph: &Graph, cpu: &'a Cpu) -> Option<Bounds<'a>> {
        let slices = Some(slices_from_data(graph)).filter(|slices| !slices.is_empty())?;
        let (facts, mut lists, mut sizes) = (Facts::of(graph), Vec::new(), Vec::new());
        for node in slices.into_iter().map(|node| &graph[node]) {
            let (data, starts, ends) = (&facts[node.input(0)?], node.input(1)?, node.input(2)?);
            let count = facts[starts].fixed_len().unwrap_or(0) as i64;
            let axes = node.input(3).and_then(|axes| facts[axes].ints().ok());
            let size = |axis: i64| data.dims().ok()?[data.axis(axis).ok()?].number();
            let axes = axes.unwrap_or_else(|| (0..count.min(64)).collect()).into_iter();
            sizes.push(axes.map(|axis| size(axis).unwrap_or(USUAL_SIZE)).collect());
            lists.extend([starts, ends]);
        }
        let mut probe = graph.clone();
        probe.take_outputs();
        lists.into_iter().for_each(|list| probe.add_output(list));
        prune(&mut probe);
        Some(Bounds { probe, sizes, cpu })
    }

    /// `None` if the bounds cannot be computed. Adds the work to `operations`.
    pub(crate) fn cuts(&self, inputs: &Values, operations: &mut u64) -> Option<Cuts> {
        let mut run = Run::new(&self.probe, inputs, self.cpu, 0);
        let lists = run.outputs(inputs.clone());
        *operations = operations.saturating_add(run.operations.max(1));
        let mut cuts = Cuts::new();
        for (pair, sizes) in lists.ok()?.chunks(2).zip(&self.sizes) {
            let list = |index: usize| pair[index].as_tensor()?.to_vec::<i64>().ok();
            for ((start, end), &size) in list(0)?.into_iter().zip(list(1)?).zip(sizes) {
                cuts.push(
                    [start, end].map(|it| if it < 0 { it + size } else { it }.clamp(0, size)),
                );
            }
        }
        Some(cuts)
    }

    /// Sets of inputs like the given one, until a budget is spent.
    pub(crate) fn steer(&self, mut inputs: Values) -> impl Iterator<Item = Values> {
        let is_steered = |value: &ValueId| {
            let tensor = inputs.get(value).and_then(|datum| datum.as_tensor());
            !self.probe[*value].uses.is_empty()
                && tensor.is_some_and(|it| (1..=MOST_STEERED_ELEMENTS).contains(&it.len()))
        };
        let steered: Vec<_> =
            self.probe.required_inputs().map(|port| port.value).filter(is_steered).collect();
        let elements: usize =
            steered.iter().filter_map(|it| Some(inputs[it].as_tensor()?.len())).sum();
        let (mut random, mut seen, mut operations) = (Rng::with_seed(0), HashSet::new(), 0);
        (0..).map_while(move |round| {
            (!steered.is_empty() && operations < TOTAL_OPERATIONS).then_some(())?;
            let (mut best, mut cuts) = (None, Cuts::new());
            // The first sets are chosen with care. More are only asked for if the model fails on those.
            let is_early = round < CAREFUL_SETS;
            let changes = if is_early {
                (12 * elements).clamp(32, 256) * if round == 0 { 4 } else { 1 }
            } else {
                8
            };
            for change in 0..changes {
                let mut candidate = inputs.clone();
                let value = steered[random.usize(..steered.len())];
                if change > 0 || !is_early {
                    let tensor = changed(candidate[&value].as_tensor()?, &mut random)?;
                    candidate.insert(value, tensor.into());
                }
                let found = self.cuts(&candidate, &mut operations);
                let merit = found.as_ref().map(|cuts| merit(cuts, &seen));
                if merit.is_some_and(|it| is_early || it.0 >= self.sizes.len()) && merit >= best {
                    (inputs, best, cuts) = (candidate, merit, found?);
                }
                if operations >= TOTAL_OPERATIONS {
                    break;
                }
            }
            seen.extend(places(&cuts));
            Some(inputs.clone())
        })
    }
}

pub(crate) fn has_elements([start, end]: &[i64; 2]) -> bool {
    start < end
}

/// Each bound's number, and its place.
fn places(cuts: &Cuts) -> impl Iterator<Item = (usize, i64)> {
    cuts.iter().flatten().copied().enumerate()
}

fn merit(cuts: &Cuts, seen: &HashSet<(usize, i64)>) -> (usize, usize) {
    let new_places = places(cuts).filter(|place| !seen.contains(place)).count();
    (cuts.iter().filter(|cut| has_elements(cut)).count(), new_places)
}

/// The tensor with one element at any scale from fractions to pixels, or near to another one.
fn changed(tensor: &Tensor, random: &mut Rng) -> Option<Tensor> {
    let mut elements = tensor.to_vec::<f64>().ok()?;
    let [place, other] = [(); 2].map(|()| random.usize(..elements.len()));
    let number = match random.u8(..8) {
        0..4 => elements[other] * (0.5 + random.f64()),
        4 => -(random.f64() * 9.0 - 1.0).exp2(),
        _ => (random.f64() * 14.0 - 3.0).exp2(),
    };
    // Whole pixels are the ones that fall on a tie when they are scaled and rounded.
    let is_whole = number.abs() > 2.0 && random.bool();
    elements[place] = if is_whole { number.round() } else { number }.clamp(-4096.0, 4096.0);
    Tensor::new(tensor.shape(), elements).ok()?.cast(tensor.dtype()).ok()
}
