//! Sweeps over a graph until no simplification applies.
//!
//! What a step leaves unused is removed at once, so the next step sees who really reads a value.

use std::cell::Cell;

use onnxsmith_graph::{BodyId, Graph, NodeId, Origin, Spill, ValueId};
use onnxsmith_ops::{Dim, Fact, Facts, Reading};

use super::seen::Seen;
use super::{Kept, Simplification, Spot, Step, weights};
use crate::dispute::dispute;
use crate::prune::hides_uses;
use crate::{Applied, Goal, Site, patch, prune};

const MOST_SWEEPS: usize = 16;
const MOST_STEPS_PER_NODE: usize = 64;

#[derive(Default)]
pub struct Simplified {
    pub is_changed: bool,
    pub applied: Vec<Applied>,
    /// The subgraphs in which a node was replaced, and those that were hoisted.
    pub changed_bodies: Vec<BodyId>,
}

/// The graph must be valid and sorted, and at the goal's opset.
pub fn simplify(
    graph: &mut Graph,
    rules: &[&Simplification],
    goal: &Goal,
    kept: &Kept,
) -> Simplified {
    let nodes = graph.nodes_within(BodyId::MAIN);
    if hides_uses(graph, &nodes) {
        return Simplified::default();
    }
    let goal = &Goal { refuses_doubts: true, ..*goal };
    prune(graph);
    weights::unhide_names(graph);
    let is_changed = weights::bring_lists_inside(graph);
    let mut driver = Driver {
        spare_bytes: Cell::new(weights::spare_bytes(graph)),
        steps_left: MOST_STEPS_PER_NODE * nodes.len(),
        graph,
        rules,
        goal,
        kept,
        facts: Facts::default(),
        seen: Seen::default(),
        spill: Spill::default(),
        outcome: Simplified { is_changed, ..Simplified::default() },
    };
    // Fusions look ahead, and so wait for a first sweep to clear the way.
    let tidying: Vec<_> = rules.iter().copied().filter(|rule| !rule.fuses).collect();
    for sweep in 0..MOST_SWEEPS {
        driver.rules = if sweep == 0 { &tidying } else { rules };
        driver.outcome.is_changed |= weights::merge_equal(driver.graph, kept);
        let steps_before = driver.steps_left;
        driver.seen = Seen::default();
        driver.sweep(BodyId::MAIN);
        prune(driver.graph);
        if driver.steps_left == steps_before && driver.rules.len() == rules.len() {
            break;
        }
    }
    driver.outcome
}

struct Driver<'a> {
    graph: &'a mut Graph,
    rules: &'a [&'a Simplification],
    goal: &'a Goal<'a>,
    kept: &'a Kept,
    facts: Facts,
    seen: Seen,
    spill: Spill,
    spare_bytes: Cell<i64>,
    steps_left: usize,
    outcome: Simplified,
}

impl Driver<'_> {
    fn sweep(&mut self, body: BodyId) {
        self.facts.enter(self.graph, body);
        for value in self.graph.initializers(body).filter(|_| self.kept.are_trained) {
            if self.kept.names.contains(&self.graph[value].name) {
                self.facts.set(value, self.facts[value].alike());
            }
        }
        for port in &self.graph[body].inputs {
            self.seen.note_value(self.graph, &self.facts, port.value);
        }
        // A step may remove later nodes, so the sweep goes on from the last one that it left as it was.
        let mut passed: Vec<NodeId> = Vec::new();
        loop {
            while passed.pop_if(|last| self.graph.is_removed(*last)).is_some() {}
            let next = passed
                .last()
                .map_or(self.graph.first_node(body), |&last| self.graph.next_node(last));
            let Some(id) = next else { break };
            let mut reading = self.facts.infer(self.graph, id);
            let call = reading.call.as_ref().filter(|_| reading.fault.is_none());
            if call.is_some_and(|call| dispute(call, &self.facts).is_some()) {
                // Nothing may rest on one runtime's result, nor on its shape.
                for fact in &mut reading.outputs {
                    let sizes = |dims: &Vec<Dim>| dims.iter().map(|_| Dim::unknown()).collect();
                    *fact = Fact::new(fact.dtype, fact.shape.as_ref().map(sizes));
                }
            } else if let Some((rule, step)) = self.find(id, &reading) {
                self.take(rule, id, step);
                continue;
            }
            self.facts.record(&self.graph[id], reading.outputs);
            self.seen.note_node(self.graph, &self.facts, id);
            passed.push(id);
            for inner in self.graph[id].bodies().collect::<Vec<_>>() {
                self.sweep(inner);
            }
        }
    }

    fn find(&self, id: NodeId, reading: &Reading) -> Option<(&'static str, Step)> {
        let graph = &*self.graph;
        let site =
            Site { graph, facts: &self.facts, goal: self.goal, id, node: &graph[id], reading };
        let call =
            reading.call.as_ref().filter(|_| reading.fault.is_none() && self.steps_left > 0)?;
        let spot = Spot { site, call, seen: &self.seen, spare_bytes: &self.spare_bytes };
        self.rules.iter().find_map(|rule| Some((rule.name, (rule.find)(&spot)?)))
    }

    fn take(&mut self, rule: &'static str, id: NodeId, step: Step) {
        self.steps_left -= 1;
        self.outcome.is_changed = true;
        let (body, graph) = (self.graph.body_of(id), &mut *self.graph);
        let mut released = graph.reads(id);
        match step {
            Step::Hoist(branch) => {
                self.outcome.changed_bodies.push(branch);
                self.facts.enter(graph, branch);
                graph.hoist(id, branch);
            }
            Step::HandOver => {
                let ends = graph[id].input(0).zip(graph[id].output(0));
                let (input, output) = ends.expect("an Identity has both");
                graph.remove_node(id);
                graph.hand_over(input, output);
                self.facts.set(output, self.facts[input].clone());
                released.clear();
            }
            Step::Replace(replacement) => {
                self.outcome.changed_bodies.extend((body != BodyId::MAIN).then_some(body));
                let first_new = graph.value_capacity();
                let (draft, outputs) = (replacement.draft, replacement.outputs);
                released.extend(outputs.iter().map(|&(old, _)| old));
                let (applied, _) = patch::replace(
                    graph,
                    (&mut self.facts, &mut self.spill),
                    (rule, id),
                    draft,
                    outputs,
                );
                self.outcome.applied.push(applied);
                released.extend((first_new..graph.value_capacity()).map(ValueId::new));
            }
        }
        remove_unused(graph, released);
    }
}

/// Removes those of the values that nothing uses, and all that only they needed.
fn remove_unused(graph: &mut Graph, mut values: Vec<ValueId>) {
    while let Some(value) = values.pop() {
        let is_unused = |value: &ValueId| graph[*value].uses.is_empty();
        match graph[value].origin {
            Origin::Initializer if is_unused(&value) => graph.remove_value(value),
            Origin::Node(node) if graph[node].outputs.iter().flatten().all(is_unused) => {
                values.extend(graph.reads(node));
                graph.remove_node(node);
            }
            _ => {}
        }
    }
}
