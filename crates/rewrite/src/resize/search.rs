//! Looks for the readings under which every node fits the new sizes.

use std::collections::HashMap;

use onnxsmith_graph::{BodyId, Graph, Node, NodeId, ValueId};
use onnxsmith_ops::{Call, Contents, Dim, Fact, Facts, Fault, Operands, Place, fault, show_shape};
use onnxsmith_tensor::{DType, Tensor};

use super::BATCH_MARK;
use super::constants::{Pattern, broadcasts, positional};
use super::readings::{Change, Reading, Readings, Subject, operator};
use super::sizes::{Sizes, divided};
use crate::Diagnostic;

/// A wrong reading fails within its layer, so a search that takes more visits has no end in sight.
const SPARE_VISITS: usize = 8000;
const VISITS_PER_NODE: usize = 16;

pub(super) struct Plan {
    pub(super) steps: HashMap<NodeId, Vec<(usize, Change)>>,
    /// The error for a node that has a second reading which fits too.
    pub(super) doubt: Option<Diagnostic>,
}

/// The furthest node that did not fit.
pub(super) struct Failure {
    position: usize,
    pub(super) diagnostic: Diagnostic,
}

/// A node that has readings, and the one that is being tried.
#[derive(Clone)]
struct Choice {
    position: usize,
    readings: Vec<Reading>,
    is_open: bool,
    taken: usize,
    known: usize,
}

enum Ending {
    Fits,
    Fails,
    GaveUp,
}

pub(super) struct Search<'a> {
    graph: &'a Graph,
    nodes: Vec<(NodeId, Option<Call>)>,
    sizes: Sizes<'a>,
    has_batch: bool,
    choices: Vec<Choice>,
    failure: Option<Failure>,
}

impl<'a> Search<'a> {
    pub(super) fn new(graph: &'a Graph, old: &'a Facts, new: Facts, has_batch: bool) -> Search<'a> {
        let mut sizes = Sizes {
            old,
            new,
            known: Vec::new(),
            data: Default::default(),
            sized: Default::default(),
        };
        for port in &graph.main().inputs {
            sizes.learn(port.value, &[]);
            sizes.data.insert(port.value);
        }
        for id in graph.nodes(BodyId::MAIN) {
            let reads = graph.reads(id);
            let is_sized =
                graph[id].is_any(&["ConstantOfShape", "Expand", "Range", "Slice", "Tile"]);
            if is_sized
                || !positional(graph, old, &graph[id]).is_empty()
                || reads.iter().any(|value| sizes.sized.contains(value))
            {
                sizes.sized.extend(graph[id].outputs.iter().flatten());
            }
            let reads_data = reads.iter().any(|value| sizes.data.contains(value));
            if reads_data && !graph[id].is("Shape") && !graph[id].is("Size") {
                sizes.data.extend(graph[id].outputs.iter().flatten());
            }
        }
        let nodes = graph.nodes(BodyId::MAIN).map(|id| (id, Call::read(&graph[id]).ok())).collect();
        Search { graph, nodes, sizes, has_batch, choices: Vec::new(), failure: None }
    }

    pub(super) fn run(mut self) -> Result<Plan, Box<Failure>> {
        if !matches!(self.solve(0, 0), Ending::Fits) {
            return Err(self.failure.expect("a search ends early only after a failure").into());
        }
        let found = self.choices.clone();
        let step = |choice: &Choice| {
            let changes = choice.readings[choice.taken].changes.clone();
            (!changes.is_empty()).then_some((self.nodes[choice.position].0, changes))
        };
        let steps = found.iter().filter_map(step).collect();
        // From the back, so that the Facts before each choice are still those of the plan.
        let mut doubt = None;
        for (depth, choice) in found.iter().enumerate().rev().filter(|(_, it)| it.is_open) {
            self.choices.truncate(depth + 1);
            let Some(position) = self.retreat(depth) else { continue };
            if !matches!(self.solve(position, depth), Ending::Fails) {
                doubt = Some(self.two_readings(choice, self.choices[depth].taken));
                break;
            }
        }
        Ok(Plan { steps, doubt })
    }

    /// Goes on from a node to the end. The first `floor` choices stay as they are.
    fn solve(&mut self, mut position: usize, floor: usize) -> Ending {
        let mut visits_left = SPARE_VISITS + VISITS_PER_NODE * self.nodes.len();
        while position < self.nodes.len() {
            visits_left = visits_left.saturating_sub(1);
            match self.visit(position) {
                Ok(()) => position += 1,
                Err(fault) => {
                    self.note_failure(position, &fault);
                    match self.retreat(floor) {
                        Some(_) if visits_left == 0 => return Ending::GaveUp,
                        Some(earlier) => position = earlier,
                        None => return Ending::Fails,
                    }
                }
            }
        }
        Ending::Fits
    }

    /// Takes the next reading of the last choice that has one, and returns that node's position.
    fn retreat(&mut self, floor: usize) -> Option<usize> {
        while let Some(choice) = self.choices[floor..].last_mut() {
            choice.taken += 1;
            if choice.taken < choice.readings.len() {
                self.sizes.known.truncate(choice.known);
                return Some(choice.position);
            }
            self.choices.pop();
        }
        None
    }

    fn visit(&mut self, position: usize) -> Result<(), Fault> {
        let (id, call) = &self.nodes[position];
        let node = &self.graph[*id];
        let is_chosen =
            |choices: &[Choice]| choices.last().is_some_and(|it| it.position == position);
        if let Some(call) = call.as_ref().filter(|_| !is_chosen(&self.choices))
            && let Some(Readings { all, is_open }) =
                (Subject { graph: self.graph, node, call, sizes: &self.sizes }).readings()
        {
            if all.is_empty() {
                let fault = fault!(Operands, "nothing shows where the changed size goes");
                return Err(fault.at_input(0, ""));
            }
            let known = self.sizes.known.len();
            self.choices.push(Choice { position, readings: all, is_open, taken: 0, known });
        }
        let choice = self.choices.last().filter(|choice| choice.position == position);
        let reading = choice.map(|choice| &choice.readings[choice.taken]);
        let outputs = match (call, reading.filter(|it| !it.changes.is_empty())) {
            (Some(call), Some(reading)) => {
                operator(call, &reading.changes).deduce(&self.operands(call, reading).map(|it| it))
            }
            _ => {
                let inferred = self.sizes.new.infer(self.graph, *id);
                inferred.fault.filter(Fault::is_invalid).map_or(Ok(inferred.outputs), Err)
            }
        };
        let outputs = match outputs {
            Err(fault) if !fault.is_invalid() => vec![Fact::default(); node.outputs.len()],
            outputs => outputs?,
        };
        // A tensor that grows with the square of the batch relates its items to each other.
        let is_square = |fact: &Fact| {
            let count = fact.dims().map(Dim::product);
            count.is_ok_and(|it| {
                it != Dim::ZERO && divided(&it, &BATCH_MARK.pow(2).into()).is_some()
            })
        };
        if self.has_batch && outputs.iter().any(is_square) {
            return Err(fault!(Operands, "it would mix the items of the batch"));
        }
        for (output, new) in node.outputs.iter().zip(&outputs) {
            let Some(old) = output.map(|output| &self.sizes.old[output]) else { continue };
            if new.fixed_len() == Some(0) && old.fixed_len().is_some_and(|len| len > 0) {
                return Err(fault!(Operands, "its result would be empty"));
            }
            if call.as_ref().is_some_and(|call| broadcasts(node, call)) {
                self.check_stretching(node, new)?;
            }
        }
        self.sizes.new.record(node, outputs);
        for &output in node.outputs.iter().flatten() {
            self.sizes.learn(output, reading.map_or(&[], |reading| &reading.layout));
        }
        Ok(())
    }

    /// An axis that shrinks to 1 fits a constant of the old size, but only by being stretched to it.
    fn check_stretching(&self, node: &Node, result: &Fact) -> Result<(), Fault> {
        let is_data = |value: &&ValueId| self.sizes.data.contains(value);
        let data: Vec<_> =
            node.inputs.iter().flatten().filter(is_data).map(|&it| self.sizes.of(it)).collect();
        let Some(data) = data.into_iter().collect::<Option<Vec<_>>>() else { return Ok(()) };
        for (from_back, size) in result.dims().unwrap_or_default().iter().rev().enumerate() {
            let own = || data.iter().filter_map(|shape| shape.iter().rev().nth(from_back));
            if own().all(|it| it.new == Dim::ONE) && own().any(|it| it.varies() && it.old == *size)
            {
                return Err(fault!(Operands, "a constant would stretch an axis back to {size}"));
            }
        }
        Ok(())
    }

    /// The Facts of the operands at the new sizes.
    fn operands(&self, call: &Call, reading: &Reading) -> Operands<Fact> {
        let mut operands =
            call.with_facts(|value| &self.sizes.new[value], |all| all.map(|&fact| fact.clone()));
        for (index, change) in &reading.changes {
            operands.0[*index] = Some(changed_fact(&operands[*index], change));
        }
        operands
    }

    fn note_failure(&mut self, position: usize, fault: &Fault) {
        if self.failure.as_ref().is_some_and(|failure| failure.position >= position) {
            return;
        }
        let message = format!("the model is built for the old input shape: {fault}");
        let diagnostic = Diagnostic::error("baked-size", message)
            .at(self.graph, &self.sizes.new, self.nodes[position].0, &fault.labels)
            .note(
                "a weight or a constant fixes this size; export the model again with the new shape",
            );
        self.failure = Some(Failure { position, diagnostic });
    }

    fn two_readings(&self, choice: &Choice, second: usize) -> Diagnostic {
        let (id, call) = &self.nodes[choice.position];
        let readings = [choice.taken, second].map(|index| &choice.readings[index]);
        let mut changes = readings.iter().flat_map(|reading| &reading.changes);
        let operand = changes.next().map_or(0, |(operand, _)| *operand);
        let [first, second] = readings.map(|reading| {
            let fact = call.as_ref().map(|call| self.operands(call, reading)[operand].clone());
            let fact = fact.unwrap_or_default();
            let is_short = fact.contents != Contents::Unknown && fact.fixed_len() <= Some(8);
            match fact.sizes() {
                Ok(entries) if is_short => show_shape(&entries),
                _ => fact.to_string(),
            }
        });
        let message = format!(
            "for the new shape, this constant could become {first} or {second}, and the model fits both"
        );
        let labels = [(Place::Input(operand), String::new())];
        Diagnostic::error("ambiguous-size", message)
            .at(self.graph, self.sizes.old, *id, &labels)
            .note("export the model again, or take the first reading with --ignore ambiguous-size")
    }
}

fn changed_fact(fact: &Fact, change: &Change) -> Fact {
    let mut changed = fact.alike();
    match change {
        Change::Entries(entries) => {
            let own = fact.sizes().unwrap_or_default().into_iter().zip(entries);
            let sizes: Vec<_> =
                own.map(|(own, entry)| entry.as_ref().map_or(own, |it| it.new.clone())).collect();
            let numbers = sizes.iter().map(Dim::number).collect::<Option<Vec<_>>>();
            let tensor = numbers.and_then(|it| Tensor::new(&fact.fixed_shape()?, it).ok());
            // All of a Range's operands must have one type, so only the others' lists stay int64.
            let typed = tensor.map(|it| match fact.dtype.filter(|_| it.rank() == 0) {
                Some(dtype) => it.cast(dtype).unwrap_or(it),
                None => it,
            });
            changed.contents = typed.map_or(Contents::Sizes(sizes), Contents::Constant);
        }
        Change::Shape(sizes) => {
            let list = Fact::new(DType::I64, vec![sizes.len().into()]);
            return changed_fact(
                &list,
                &Change::Entries(sizes.iter().cloned().map(Some).collect()),
            );
        }
        Change::Regrown(pattern, axes) => {
            if let Some(shape) = &mut changed.shape {
                if !matches!(pattern, Pattern::Repeated) {
                    shape.fill(Dim::ONE);
                }
                axes.iter().for_each(|(axis, size)| shape[*axis] = size.new.clone());
            }
        }
    }
    changed
}
