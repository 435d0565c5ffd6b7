//! Finds the nodes whose results float16 would overflow or lose.

use std::collections::{HashMap, HashSet};

use onnxsmith_graph::{BodyId, Graph, NodeId, Origin, ValueId, release};
use onnxsmith_ops::operators::{Binary, Cast, Reduce};
use onnxsmith_ops::{Call, Facts};
use onnxsmith_tensor::{DType, Tensor};

use crate::Diagnostic;

const LARGEST_HALF: f64 = 65504.0;
/// Other inputs than those that were tried may give larger numbers.
const LARGEST_MEASURED: f64 = LARGEST_HALF / 4.0;
/// Below this, float16 has fewer digits.
const SMALLEST_NORMAL: f64 = 6.1e-5;
/// A constant with more elements is a layer's weight.
const LARGEST_PARAMETER: usize = 1024;
/// How far back the arithmetic that feeds a sensitive node is followed.
const MOST_STEPS: usize = 6;

/// Operators whose floats are coordinates or running sums, or that quantise.
const FRAGILE: &[&str] = &[
    "AffineGrid",
    "BitCast",
    "CumProd",
    "CumSum",
    "DFT",
    "Det",
    "GridSample",
    "MaxRoiPool",
    "OneHot",
    "Range",
    "RoiAlign",
    "STFT",
];
/// Operators that make a large difference of a small one in their operand.
const STEEP: &[&str] = &["Ceil", "Cos", "Floor", "Mod", "Round", "Sin", "Tan"];
/// Operators through which a huge number stays huge, beside those that only move elements.
const SPREADING: &[&str] =
    &["Add", "Cast", "Max", "Min", "Mul", "Neg", "Pad", "Sub", "Sum", "Trilu", "Where"];
/// What lies between a sum and the division by it.
const AFTER_SUM: &[&str] =
    &["Add", "Cast", "Clip", "Expand", "Max", "Mul", "Pow", "Reshape", "Sqrt", "Sub", "Unsqueeze"];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reason {
    TooLarge,
    TooSmall,
    Normalises,
    Positions,
    NoHalfForm,
    /// Not reported.
    FewerCasts,
}

pub(super) struct Keeper<'a> {
    graph: &'a Graph,
    facts: &'a Facts,
    pub(super) nodes: Vec<NodeId>,
    pub(super) kept: HashMap<NodeId, Reason>,
}

fn magnitude(tensor: &Tensor) -> f64 {
    let elements = tensor.read_once::<f32>().unwrap_or_default();
    let largest = elements.iter().map(|x| x.abs()).filter(|x| x.is_finite()).fold(0.0, f32::max);
    release(tensor);
    largest.into()
}

fn is_tiny(magnitude: f64) -> bool {
    0.0 < magnitude && magnitude < SMALLEST_NORMAL
}

impl<'a> Keeper<'a> {
    pub(super) fn new(graph: &'a Graph, facts: &'a Facts, seen: &HashMap<ValueId, f64>) -> Self {
        let mut nodes = graph.nodes_within(BodyId::MAIN);
        nodes.retain(|&id| !graph[id].is("Constant"));
        let mut keeper = Keeper { graph, facts, nodes, kept: HashMap::new() };
        keeper.keep_sensitive();
        keeper.keep_out_of_range(seen);
        keeper.keep_size_arithmetic();
        keeper
    }

    pub(super) fn keep(&mut self, id: NodeId, reason: Reason) {
        if self.has_floats(id) {
            self.kept.entry(id).or_insert(reason);
        }
    }

    pub(super) fn has_floats(&self, id: NodeId) -> bool {
        self.inputs(id).into_iter().chain(self.outputs(id)).next().is_some()
    }

    fn floats(&self, values: &[Option<ValueId>]) -> Vec<ValueId> {
        values
            .iter()
            .flatten()
            .copied()
            .filter(|&it| self.facts[it].dtype == Some(DType::F32))
            .collect()
    }

    fn inputs(&self, id: NodeId) -> Vec<ValueId> {
        self.floats(&self.graph[id].inputs)
    }

    fn outputs(&self, id: NodeId) -> Vec<ValueId> {
        self.floats(&self.graph[id].outputs)
    }

    /// The node that computes a value, unless that is a constant.
    fn source(&self, value: ValueId) -> Option<NodeId> {
        self.graph.producer(value).filter(|&id| !self.graph[id].is("Constant"))
    }

    fn is_any(&self, id: NodeId, names: &[&str]) -> bool {
        self.graph[id].is_any(names)
    }

    fn has_weight(&self, id: NodeId) -> bool {
        let mut tensors = self.inputs(id).into_iter().filter_map(|it| self.facts[it].tensor());
        tensors.any(|tensor| tensor.len() > LARGEST_PARAMETER)
    }

    fn keep_out_of_range(&mut self, seen: &HashMap<ValueId, f64>) {
        let (graph, facts) = (self.graph, self.facts);
        let floats = graph.values().filter(|&value| facts[value].dtype == Some(DType::F32));
        let fill = |value| {
            let node =
                &graph[graph.producer(value).filter(|&id| graph[id].is("ConstantOfShape"))?];
            node.attribute("value")?.tensors().first()?.tensor().ok()
        };
        let stored: HashMap<_, _> = floats
            .filter_map(|it| Some((it, magnitude(facts[it].tensor().or_else(|| fill(it))?))))
            .collect();
        // A mask's stand-in for infinity need not have shown in any run.
        let mut huge: HashSet<_> =
            stored.iter().filter(|&(_, &it)| it >= LARGEST_HALF).map(|(&value, _)| value).collect();
        for id in self.nodes.clone() {
            let (node, inputs, outputs) = (&graph[id], self.inputs(id), self.outputs(id));
            let moves = Call::read(node).is_ok_and(|call| !call.operator.moves().is_empty());
            // Of a bound that is huge, nothing need arrive.
            let is_bound =
                |it: &ValueId| self.is_any(id, &["Max", "Min"]) && stored.contains_key(it);
            if inputs.iter().any(|it| huge.contains(it) && !is_bound(it))
                && (moves || self.is_any(id, SPREADING))
            {
                huge.extend(&outputs);
            }
            let is_large = |it: &ValueId| match stored.contains_key(it) {
                true => huge.contains(it),
                false => huge.contains(it) || seen.get(it).is_some_and(|&it| it > LARGEST_MEASURED),
            };
            // A tiny bias is lost beside what it is added to, as it should be. An epsilon is no bias.
            let is_bias = |it: ValueId| {
                let is_added =
                    node.is("Add") || node.inputs.iter().skip(2).any(|&at| at == Some(it));
                is_added && facts[it].tensor().is_some_and(|tensor| tensor.len() > 1)
            };
            let is_small = |it: &ValueId| {
                stored.get(it).or(seen.get(it)).is_some_and(|&it| is_tiny(it)) && !is_bias(*it)
            };
            if inputs.iter().chain(&outputs).any(is_large) {
                self.keep(id, Reason::TooLarge);
            } else if inputs.iter().chain(&outputs).any(is_small) {
                self.keep(id, Reason::TooSmall);
            }
        }
    }

    fn keep_sensitive(&mut self) {
        for id in self.nodes.clone() {
            let node = &self.graph[id];
            let Ok(call) = Call::read(node) else { continue };
            let truncates = call.get::<Cast>().is_some_and(|cast| cast.to.is_integer());
            if truncates || self.is_any(id, STEEP) {
                self.keep_arithmetic_before(id);
            } else if self.is_any(id, FRAGILE) {
                self.keep(id, Reason::Positions);
            } else if node.op_type.contains("Quantize") {
                let before = node.input(0).and_then(|value| self.source(value));
                let after = self.outputs(id).into_iter().flat_map(|it| self.graph.consumers(it));
                for neighbour in after.chain(before).chain([id]).collect::<Vec<_>>() {
                    self.keep(neighbour, Reason::NoHalfForm);
                }
            }
            let divisor = match () {
                () if call.get() == Some(&Binary::DIV) => node.input(1),
                () if self.is_any(id, &["Log", "Pow", "Reciprocal", "Sqrt"]) => node.input(0),
                () => None,
            };
            let mut inside = vec![id];
            if divisor.is_some_and(|value| self.find_norm(value, MOST_STEPS, &mut inside)) {
                inside.into_iter().for_each(|id| self.keep(id, Reason::Normalises));
            }
        }
    }

    /// Whether a value comes from a sum of squares or the like, or is guarded by an epsilon. If
    /// so, adds the nodes from there on.
    fn find_norm(&self, value: ValueId, steps: usize, inside: &mut Vec<NodeId>) -> bool {
        let Some(id) = self.source(value).filter(|_| steps > 0) else { return false };
        let operands = self.inputs(id);
        let mut is_found = false;
        if Call::read(&self.graph[id]).is_ok_and(|call| call.get::<Reduce>().is_some()) {
            let is_term = |&id: &NodeId| self.is_any(id, &["Abs", "Exp", "Mul", "Pow"]);
            let term = operands.first().and_then(|&it| self.source(it)).filter(is_term);
            let centred = term.and_then(|id| self.source(self.graph[id].input(0)?));
            let centred = centred.filter(|&id| self.graph[id].is("Sub"));
            let mean = centred.and_then(|id| self.source(self.graph[id].input(1)?));
            let mean = mean.filter(|&id| self.graph[id].op_type.starts_with("Reduce"));
            inside.extend(term.into_iter().chain(mean).chain(mean.and(centred)));
            is_found = term.is_some() || !self.graph[id].is("ReduceMean");
        } else if self.is_any(id, AFTER_SUM) {
            let is_epsilon = |&it: &ValueId| self.facts[it].scalar().is_some_and(is_tiny);
            is_found = operands.iter().any(is_epsilon);
            for operand in operands {
                let mut branch = Vec::new();
                if self.find_norm(operand, steps - 1, &mut branch) {
                    inside.extend(branch);
                    is_found = true;
                }
            }
        }
        inside.extend(is_found.then_some(id));
        is_found
    }

    /// Keeps a node and the plain arithmetic that feeds it, back to the last layer.
    fn keep_arithmetic_before(&mut self, last: NodeId) {
        let mut level = HashSet::from([last]);
        for _ in 0..MOST_STEPS {
            level.iter().for_each(|&id| self.keep(id, Reason::Positions));
            let operands = level.iter().flat_map(|&id| self.inputs(id));
            let is_plain = |&id: &NodeId| !self.has_weight(id) && !self.graph[id].is("Conv");
            level = operands.filter_map(|value| self.source(value)).filter(is_plain).collect();
        }
    }

    /// Keeps what is computed from sizes alone: float16 counts only to 2048.
    fn keep_size_arithmetic(&mut self) {
        let graph = self.graph;
        let inputs = graph.values().filter(|&value| graph[value].origin == Origin::Input);
        let (mut data, mut sizes): (HashSet<_>, _) = (inputs.collect(), HashSet::new());
        for id in self.nodes.clone() {
            let (reads, outputs) = (graph.reads(id), graph[id].outputs.iter().flatten().copied());
            if self.is_any(id, &["Shape", "Size"]) {
                sizes.extend(outputs);
            } else if reads.iter().any(|value| data.contains(value)) || self.has_weight(id) {
                data.extend(outputs);
            } else if graph[id].is("Cast") && reads.iter().any(|value| sizes.contains(value))
                || self.inputs(id).iter().any(|value| sizes.contains(value))
            {
                sizes.extend(outputs);
                self.keep(id, Reason::Positions);
            } else if self.outputs(id).is_empty() && reads.iter().any(|it| sizes.contains(it)) {
                sizes.extend(outputs);
            }
        }
    }

    /// Keeps each group of light nodes that lies between kept ones, where casts would cost more
    /// than half precision saves.
    pub(super) fn keep_islands(&mut self, candidates: &HashSet<NodeId>) {
        let mut left: HashSet<_> =
            candidates.iter().copied().filter(|id| !self.kept.contains_key(id)).collect();
        for first in self.nodes.clone() {
            let mut island = Vec::from_iter(left.take(&first));
            let (mut next, mut is_after_kept, mut is_before_kept) = (0, false, false);
            while let Some(&id) = island.get(next) {
                let before: Vec<_> =
                    self.inputs(id).iter().filter_map(|&it| self.source(it)).collect();
                let after: Vec<_> =
                    self.outputs(id).iter().flat_map(|&it| self.graph.consumers(it)).collect();
                is_after_kept |= before.iter().any(|id| self.kept.contains_key(id));
                is_before_kept |= after.iter().any(|id| self.kept.contains_key(id));
                island.extend(before.into_iter().chain(after).filter(|id| left.remove(id)));
                next += 1;
            }
            let is_heavy = |&id: &NodeId| {
                self.has_weight(id) || self.is_any(id, &["Conv", "ConvTranspose", "Gemm", "MatMul"])
            };
            if is_after_kept && is_before_kept && !island.iter().any(is_heavy) {
                island.into_iter().for_each(|id| self.keep(id, Reason::FewerCasts));
            }
        }
    }

    pub(super) fn diagnostics(&self) -> Vec<Diagnostic> {
        let diagnostic = |&id: &NodeId| {
            let why = match self.kept.get(&id)? {
                Reason::TooLarge => "its numbers may be too large for float16",
                Reason::TooSmall => "its numbers are too small for float16",
                Reason::Normalises => "it is part of a normalisation",
                Reason::Positions => "it computes positions, sizes or running sums",
                Reason::NoHalfForm => "it has no float16 form, or goes with a quantised tensor",
                Reason::FewerCasts => return None,
            };
            let message = format!("this node stays float32, as {why}");
            Some(Diagnostic::warning("kept-in-float32", message).at(
                self.graph,
                self.facts,
                id,
                &[],
            ))
        };
        let is_reported = |id: &&NodeId| !self.is_any(**id, &["Shape", "Size"]);
        self.nodes.iter().filter(is_reported).filter_map(diagnostic).collect()
    }
}
