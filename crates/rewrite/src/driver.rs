//! Runs rules over a model until nothing changes.
//!
//! A sweep visits the nodes in order and infers each just before the rules see it, so Facts are
//! current without ever being invalidated. After a patch the sweep goes on at the patch's first node.

use onnxsmith_graph::{BodyId, Model, Node, NodeId, Spill, is_default_domain};
use onnxsmith_ops::{Facts, FaultKind, Reading};

use crate::patch::{self, Edit};
use crate::rule::Patch;
use crate::rules::going_first;
use crate::{Applied, Diagnostic, FixKind, Goal, Rule, Severity, Site, describe, prune};

const MOST_SWEEPS: usize = 16;
const MOST_PATCHES_PER_NODE: usize = 64;

/// Which patches are applied.
#[derive(Clone, Copy, PartialEq)]
pub enum Pass {
    /// Only what gives an invalid node a meaning. That makes the baseline, so nothing verifies it.
    Readings,
    All,
}

/// What came of running rules.
#[derive(Default)]
pub struct Settled {
    /// What was mended, in order.
    pub mended: Vec<Diagnostic>,
    /// What is still wrong with the model.
    pub remaining: Vec<Diagnostic>,
    /// Errors that may only be consequences of others, to be shown if there are no others.
    pub follow_ons: Vec<Diagnostic>,
    pub applied: Vec<Applied>,
    pub changed: bool,
    /// The subgraphs in which a node was replaced, and those that were hoisted.
    pub changed_bodies: Vec<BodyId>,
    /// Those of the final model.
    pub facts: Facts,
}

/// Applies the rules' patches until there are no more. The nodes must be sorted.
pub fn settle(model: &mut Model, rules: &[&Rule], goal: &Goal, pass: Pass) -> Settled {
    let patches_left = MOST_PATCHES_PER_NODE * (model.graph.nodes_within(BodyId::MAIN).len() + 1);
    let (last_rule, settled, spill) = (None, Settled::default(), Spill::default());
    let first = going_first(rules, &model.graph);
    let mut driver =
        Driver { model, rules: &first, goal, pass, patches_left, last_rule, settled, spill };
    if !first.is_empty() {
        driver.sweep_until_settled();
    }
    driver.rules = rules;
    driver.sweep_until_settled();
    if let Some(rule) = driver.last_rule {
        let message = format!("the rule `{rule}` does not settle; this is a bug in onnxsmith");
        driver.settled.remaining.push(Diagnostic::error("internal-error", message));
    }
    driver.settled
}

struct Driver<'a> {
    model: &'a mut Model,
    rules: &'a [&'a Rule],
    goal: &'a Goal<'a>,
    pass: Pass,
    patches_left: usize,
    /// The last rule that changed something in this sweep.
    last_rule: Option<&'static str>,
    settled: Settled,
    spill: Spill,
}

impl Driver<'_> {
    fn sweep_until_settled(&mut self) {
        for _ in 0..MOST_SWEEPS {
            if self.patches_left == 0 {
                break;
            }
            self.settled.remaining.clear();
            self.settled.follow_ons.clear();
            self.last_rule = None;
            self.sweep(BodyId::MAIN);
            if self.last_rule.is_none() {
                break;
            }
            self.settled.changed = true;
            prune(&mut self.model.graph);
        }
    }

    fn sweep(&mut self, body: BodyId) {
        self.settled.facts.enter(&self.model.graph, body);
        let mut next = self.model.graph.first_node(body);
        while let Some(id) = next.filter(|_| self.patches_left > 0) {
            next = self.model.graph.next_node(id);
            let reading = self.read(id);
            if let Some((rule, edit)) = self.find_patch(id, &reading) {
                next = self.apply(rule, id, edit).or(next);
                continue;
            }
            self.settled.facts.record(&self.model.graph[id], reading.outputs);
            if self.pass == Pass::Readings {
                self.suppose_first_pass(id);
            }
            let patches_before = self.patches_left;
            for inner in self.model.graph[id].bodies().collect::<Vec<_>>() {
                self.sweep(inner);
            }
            // What follows must not act on what a faulty subgraph seemed to give.
            if self.pass == Pass::Readings && self.patches_left < patches_before {
                let outputs = self.read(id).outputs;
                self.settled.facts.record(&self.model.graph[id], outputs);
            }
        }
    }

    /// A fault in a loop's body leaves the shape of its state unknown, which in turn hides the fault.
    /// The first pass has the shapes of the operands.
    fn suppose_first_pass(&mut self, id: NodeId) {
        let (graph, facts) = (&self.model.graph, &mut self.settled.facts);
        let Some(body) = graph[id].bodies().next().filter(|_| graph[id].is("Loop")) else { return };
        for (port, operand) in graph[body].inputs.iter().zip(&graph[id].inputs).skip(2) {
            let Some(first) = operand.map(|operand| facts[operand].alike()) else { continue };
            if facts[port.value].shape.is_none() && first.shape.is_some() {
                facts.set(port.value, first);
            }
        }
    }

    fn read(&mut self, id: NodeId) -> Reading {
        let node = &self.model.graph[id];
        let mut reading = self.settled.facts.infer(&self.model.graph, id);
        // A node that is read at another opset for its attributes' sake need not have that opset's
        // types. They are checked when it is written.
        let is_restated = is_default_domain(&node.domain)
            && ![self.model.opset(), Some(self.goal.opset)].contains(&node.opset);
        reading.fault.take_if(|fault| is_restated && fault.kind == FaultKind::Type);
        reading
    }

    /// The first patch that a rule offers. Without one, what is wrong is noted.
    ///
    /// An error that cannot be mended hides the node from the later rules, and a warning does not.
    fn find_patch(&mut self, id: NodeId, reading: &Reading) -> Option<(&'static str, Edit)> {
        let (graph, facts) = (&self.model.graph, &self.settled.facts);
        let site = Site { graph, facts, goal: self.goal, id, node: &graph[id], reading };
        let (mut is_excused, mut warnings) = (false, Vec::new());
        for rule in self.rules {
            let Some(mut finding) = (rule.find)(&site) else { continue };
            // A node must reach the goal's opset, whatever is ignored.
            let converts =
                rule.name == "unsupported-node" && site.node.opset != Some(self.goal.opset);
            if !converts && self.goal.ignored.iter().any(|name| name == rule.name) {
                // The node's own fault is the ignored one, in other words.
                is_excused |= finding.severity == Some(Severity::Error);
                continue;
            }
            let patch = finding.patch.take().filter(|patch| {
                let is_reading =
                    patch.kind == FixKind::Assumed || matches!(patch.edit, Edit::Amend { .. });
                is_reading || self.pass == Pass::All
            });
            let diagnostic = describe::finding(rule, &finding, &site);
            if let Some(Patch { kind, description, edit }) = patch {
                self.settled.mended.extend(diagnostic.map(|found| found.fixed(kind, description)));
                return Some((rule.name, edit));
            }
            if finding.severity == Some(Severity::Warning) {
                warnings.extend(diagnostic);
                continue;
            }
            self.settled.remaining.append(&mut warnings);
            let list = if finding.follows_on {
                &mut self.settled.follow_ons
            } else {
                &mut self.settled.remaining
            };
            list.extend(diagnostic);
            return None;
        }
        self.settled.remaining.append(&mut warnings);
        let faults = reading.fault.iter().filter(|_| !is_excused);
        self.settled.remaining.extend(faults.map(|fault| describe::fault(fault, &site)));
        None
    }

    /// Returns the node at which the sweep goes on, if that is not the following one.
    fn apply(&mut self, rule: &'static str, id: NodeId, edit: Edit) -> Option<NodeId> {
        self.last_rule = Some(rule);
        self.patches_left -= 1;
        let (graph, facts) = (&mut self.model.graph, &mut self.settled.facts);
        match edit {
            Edit::Restate { opset, attributes } => {
                graph.restate_node(id, opset, attributes);
                Some(id)
            }
            Edit::Hoist(branch) => {
                self.settled.changed_bodies.push(branch);
                // Its weights belong to a body that the sweep has entered already.
                facts.enter(graph, branch);
                graph.hoist(id, branch)
            }
            Edit::Amend { draft, node } => Some(patch::amend(graph, facts, id, draft, *node)),
            Edit::Replace { draft, outputs } => {
                let has_bodies = |node: &Node| node.bodies().next().is_some();
                if has_bodies(&graph[id]) && !draft.nodes.iter().any(has_bodies) {
                    self.patches_left += MOST_PATCHES_PER_NODE * draft.nodes.len();
                    // Verification can no longer lead the result into these subgraphs.
                    let owner = |body: &BodyId| graph[*body].owner;
                    self.settled.changed_bodies.retain(|body| {
                        std::iter::successors(owner(body), |&node| owner(&graph.body_of(node)))
                            .all(|node| node != id)
                    });
                }
                self.settled
                    .changed_bodies
                    .extend(Some(graph.body_of(id)).filter(|&body| body != BodyId::MAIN));
                let (applied, first) =
                    patch::replace(graph, (facts, &mut self.spill), (rule, id), draft, outputs);
                self.settled.applied.push(applied);
                first
            }
        }
    }
}
