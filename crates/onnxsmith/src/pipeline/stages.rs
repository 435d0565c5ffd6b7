//! One pass of a model through the stages, in their order.

use std::collections::HashSet;

use onnxsmith_graph::{BodyId, Graph, Model, Node, NodeId, is_default_domain};
use onnxsmith_ops::{Facts, NEWEST_OPSET, OLDEST_WRITTEN_OPSET, Signature};
use onnxsmith_repair::{
    annotations, check_functions, check_imports, check_structure, first_writable_opset,
    rests_on_shapes, second_reading, settle_readings,
};
use onnxsmith_rewrite::{
    Diagnostic, FixKind, Goal, Pass, Rule, Severity, disputed_nodes, prune, settle,
};

use super::{Change, Outcome, freeze_weights, has_fixed_shapes, open_goal};
use crate::declaring::name_output_axes;
use crate::input_shapes::{Reshaping, apply_shapes};
use crate::resizing::Resizing;
use crate::{Error, Options, functions, versions};

/// Runs each stage once. `diagnostics` has what was found before.
pub(super) fn attempt(
    given: &Model,
    options: &Options,
    rules: &[&Rule],
    diagnostics: Vec<Diagnostic>,
) -> Result<Outcome, Error> {
    let goal = open_goal(options)?;
    let change = Change { result: given.clone(), ..Change::default() };
    let mut stages = Stages {
        given,
        options,
        stamp: NEWEST_OPSET,
        goal,
        nodes: Vec::new(),
        diagnostics,
        change,
    };
    if stages.prepare()? {
        let mismatches = stages.assume_readings();
        if stages.follow_sizes() {
            let facts = stages.lower(rules);
            stages.add_unreported(mismatches);
            stages.declare(&facts);
        }
        stages.diagnostics.retain(|found| !options.ignores(&found.code) || found.fix.is_some());
    }
    Ok(stages.outcome())
}

struct Stages<'a> {
    given: &'a Model,
    options: &'a Options,
    /// The opset at which the model is read.
    stamp: i64,
    goal: Goal<'a>,
    /// Those of the given model, with its functions inlined.
    nodes: Vec<NodeId>,
    diagnostics: Vec<Diagnostic>,
    change: Change,
}

impl Stages<'_> {
    /// Applies the options and checks the structure. Returns whether the nodes can be looked at.
    fn prepare(&mut self) -> Result<bool, Error> {
        let model = &mut self.change.result;
        if let Some(opset) = self.options.assume_opset.filter(|&it| Some(it) != model.opset()) {
            model.set_opset(opset);
            self.change.has_assumed_repairs = true;
        }
        self.change.reshaping = apply_shapes(&mut model.graph, &self.options.input_shapes)?;
        self.change.resizing = Resizing::defer(&self.given.graph, &mut model.graph);
        self.diagnostics.extend(check_functions(model));
        if let Some(obstacle) = functions::inline(model) {
            self.diagnostics.push(obstacle);
            return Ok(false);
        }
        self.diagnostics.extend(check_structure(model));
        model.drop_functions();
        self.nodes = model.graph.nodes_within(BodyId::MAIN);
        if self.diagnostics.iter().any(|found| found.code == "cycle" && found.blocks()) {
            return Ok(false);
        }
        self.diagnostics.extend(functions::replace_foreign(model, &self.options.definitions));
        self.diagnostics.extend(check_imports(model, versions::usual_opset(model)));
        if self.goal.profile.is_some() {
            // The standard allows these and ONNX Runtime takes them, but ONNX's checker does not.
            let is_disputed =
                |it: &&mut Diagnostic| matches!(&*it.code, "domain-spelling" | "malformed-tensor");
            self.diagnostics
                .iter_mut()
                .filter(is_disputed)
                .for_each(|it| it.severity = Severity::Error);
        }
        self.change.has_assumed_repairs |= self.diagnostics.iter().any(is_assumed);
        self.stamp = model.opset().unwrap_or(versions::usual_opset(model));
        let for_target = self.goal.profile.map(|profile| profile.opset_for(self.stamp));
        self.goal.opset = self.options.opset.or(for_target).unwrap_or(self.stamp);
        if self.options.simplify {
            self.goal.opset = self.goal.opset.max(OLDEST_WRITTEN_OPSET);
        }
        self.diagnostics.extend(versions::check_ir_version(model, self.goal.profile));
        let needs_constants = has_fixed_shapes(self.options, self.goal.profile)
            || self.goal.opset != self.stamp
            || self.options.dtype.is_some()
            || self.options.simplify;
        self.diagnostics.extend(freeze_weights(model, needs_constants));
        Ok(!self.diagnostics.iter().any(|found| found.code == "unknown-opset" && found.blocks()))
    }

    /// Gives each invalid node its one sensible reading. The outcome is the baseline.
    ///
    /// Returns the shape mismatches that remain, since later stages may not see those in a loop.
    fn assume_readings(&mut self) -> Vec<Diagnostic> {
        let change = &mut self.change;
        let before = change.result.graph.clone();
        let assumed = settle_readings(&mut change.result, self.stamp, self.goal.ignored);
        let (after, facts) = (&change.result.graph, &assumed.facts);
        change.has_assumed_repairs |= assumed.mended.iter().any(is_assumed);
        self.diagnostics.extend(assumed.mended);
        self.diagnostics.extend(disputed_nodes(after, facts));
        if assumed.changed && self.options.assume_opset.is_none() {
            // One repair may hide that a node is of another opset, and another may bring it out.
            let doubts = [&before, after].map(|graph| second_reading(graph, self.stamp, facts));
            self.diagnostics.extend(doubts.into_iter().flatten().next());
        }
        self.choose_opset(assumed.changed, facts);
        let change = &mut self.change;
        change.baseline = change.result.graph.clone();
        prune(&mut change.baseline);
        let baseline = &change.baseline;
        let inner = baseline.values().filter(|&value| baseline[value].body != BodyId::MAIN);
        let inner: HashSet<_> = inner.map(|value| &baseline[value].name).collect();
        let is_inner_mismatch = |found: &Diagnostic| {
            let output = found.node.as_ref().and_then(|node| node.id.output.as_ref());
            found.code == "operand-mismatch"
                && found.blocks()
                && change.reshaping != Reshaping::Overridden
                && output.is_some_and(|it| inner.contains(it))
        };
        assumed.remaining.into_iter().filter(is_inner_mismatch).collect()
    }

    /// Moves the goal on from an opset at which a repair cannot be written, or that no runtime takes.
    fn choose_opset(&mut self, is_repaired: bool, facts: &Facts) {
        let graph = &self.change.result.graph;
        if self.change.has_assumed_repairs || is_repaired || self.options.dtype.is_some() {
            self.goal.opset = self.goal.opset.max(OLDEST_WRITTEN_OPSET);
        }
        if self.options.opset.is_none() && self.goal.profile.is_none() {
            // Repairs move an old model on anyway.
            let is_news =
                self.goal.opset == self.stamp && !self.diagnostics.iter().any(Diagnostic::blocks);
            let warning = versions::check_age(graph, self.stamp).filter(|_| is_news);
            if is_repaired || warning.is_some() {
                let least = versions::runnable_opset(self.stamp);
                self.goal.opset =
                    first_writable_opset(graph, facts, least).unwrap_or(self.goal.opset);
            }
            self.diagnostics.extend(warning.map(|warning| match self.goal.opset {
                opset if opset == self.stamp => warning,
                opset => warning.fixed(FixKind::Exact, format!("converted to opset {opset}")),
            }));
        }
    }

    fn add_unreported(&mut self, found: Vec<Diagnostic>) {
        let node = |found: &Diagnostic| found.node.as_ref().map(|node| node.id.output.clone());
        let reported: HashSet<_> =
            self.diagnostics.iter().filter(|it| it.fix.is_none()).map(node).collect();
        self.diagnostics.extend(found.into_iter().filter(|it| !reported.contains(&node(it))));
    }

    /// Gives the inputs their new sizes, in the baseline too. Returns whether the model fits them.
    fn follow_sizes(&mut self) -> bool {
        let Change { result, baseline, resizing, reshaping, .. } = &mut self.change;
        if *reshaping == Reshaping::None {
            return true;
        }
        prune(&mut result.graph);
        let found = resizing.follow(&mut result.graph, self.stamp.max(OLDEST_WRITTEN_OPSET));
        if resizing.is_rewritten() {
            *reshaping = Reshaping::Overridden;
            self.goal.opset = self.goal.opset.max(OLDEST_WRITTEN_OPSET);
            prune(&mut result.graph);
        }
        *baseline = result.graph.clone();
        let fits = !found.iter().any(|found| found.blocks() && !self.options.ignores(&found.code));
        self.diagnostics.extend(found);
        fits
    }

    /// Runs all rules, and returns the Facts of the result.
    fn lower(&mut self, rules: &[&Rule]) -> Facts {
        let (change, goal) = (&mut self.change, &self.goal);
        self.diagnostics.extend(versions::check_opset(&change.result, goal));
        // A dead node is no reason to refuse a model.
        let count = |graph: &Graph| graph.nodes_within(BodyId::MAIN).len();
        let is_demanding =
            goal.profile.is_some() || goal.opset != self.stamp || self.options.dtype.is_some();
        if is_demanding && count(&change.baseline) < count(&change.result.graph) {
            change.result.graph = change.baseline.clone();
        }
        let mut lowered = settle(&mut change.result, rules, goal, Pass::All);
        if self.diagnostics.iter().any(|found| found.code == versions::UNRUNNABLE_OPSET) {
            // Nobody asked for the goal's opset, so what it lacks is no error of the model.
            let words = format!("opset {}", goal.opset);
            let conversions = lowered.mended.iter_mut().filter(|it| it.message.contains(&words));
            conversions.for_each(|found| found.severity = Severity::Warning);
        }
        self.diagnostics.extend(goal.dynamic_inputs(&change.result.graph, &lowered.facts));
        self.diagnostics.extend(lowered.mended.into_iter().chain(lowered.remaining));
        let blocks = |found: &Diagnostic| found.blocks() && !self.options.ignores(&found.code);
        if !self.diagnostics.iter().any(blocks) {
            self.diagnostics.extend(lowered.follow_ons);
            self.diagnostics.extend(goal.doubts(&change.result.graph, &lowered.facts));
        }
        if !self.diagnostics.iter().any(blocks) {
            self.diagnostics.extend(unconverted(&change.result, goal.opset, &lowered.facts));
        }
        change.is_rewritten =
            !lowered.applied.is_empty() || lowered.changed && !change.has_assumed_repairs;
        change.is_lowered =
            !lowered.applied.is_empty() && (goal.profile.is_some() || self.options.opset.is_some());
        change.changed_bodies = lowered.changed_bodies;
        change.patches = lowered.applied;
        lowered.facts
    }

    /// Brings the declared types and versions into line with the nodes.
    fn declare(&mut self, facts: &Facts) {
        let Change { result, baseline, reshaping, .. } = &mut self.change;
        if *reshaping != Reshaping::None {
            annotations::forget_inner_shapes(&mut result.graph);
            annotations::redeclare_outputs(
                &mut result.graph,
                facts,
                *reshaping == Reshaping::Bound,
            );
        }
        if *reshaping == Reshaping::Overridden {
            name_output_axes(&mut result.graph, facts);
            annotations::forget_inner_shapes(baseline);
            annotations::redeclare_outputs(baseline, facts, false);
        }
        let has_guessed_shapes = result.opset() != self.given.opset()
            && self.options.assume_opset.is_some()
            || self.diagnostics.iter().any(rests_on_shapes);
        self.diagnostics.extend(annotations::check(&mut result.graph, facts, has_guessed_shapes));
        if self.goal.needs_fixed_shapes() {
            annotations::redeclare_outputs(&mut result.graph, facts, true);
        }
        self.diagnostics.extend(versions::stamp(result, &self.goal, facts));
    }

    fn outcome(self) -> Outcome {
        let Stages { given, nodes, mut diagnostics, change, .. } = self;
        let stated = |model: &Model| {
            let outputs = model.graph.main().outputs.iter().map(|port| port.annotation.clone());
            (model.opset(), Vec::from_iter(outputs))
        };
        let is_asked_for =
            self.options.simplify || self.options.is_import || self.options.dtype.is_some();
        // A target gets no functions, since few toolchains take them.
        let loses_functions = !given.functions.is_empty() && self.goal.profile.is_some();
        let is_changed = is_asked_for
            || loses_functions
            || change.has_assumed_repairs
            || change.reshaping != Reshaping::None
            || diagnostics.iter().any(|diagnostic| diagnostic.fix.is_some())
            || stated(given) != stated(&change.result)
            || nodes != change.result.graph.nodes_within(BodyId::MAIN);
        diagnostics.retain(|found| found.blocks() || !self.options.ignores(&found.code));
        let is_blocked = diagnostics.iter().any(Diagnostic::blocks);
        Outcome { diagnostics, change: (is_changed && !is_blocked).then_some(change) }
    }
}

/// The error for a node that an ignored fault left at an opset with another version of its operator.
fn unconverted(model: &Model, opset: i64, facts: &Facts) -> Option<Diagnostic> {
    let graph = &model.graph;
    let is_left = |&id: &NodeId| {
        let node = &graph[id];
        let version =
            |opset| Signature::of(&Node { opset, ..node.clone() }).ok().map(|it| it.since);
        is_default_domain(&node.domain)
            && node.opset != Some(opset)
            && version(node.opset) != version(Some(opset))
    };
    let id = graph.nodes_within(BodyId::MAIN).into_iter().find(is_left)?;
    let message =
        format!("this node was not converted, and at opset {opset} it could mean something else");
    Some(
        Diagnostic::error("unconverted-node", message)
            .at(graph, facts, id, &[])
            .note("leave out --ignore to see why"),
    )
}

fn is_assumed(diagnostic: &Diagnostic) -> bool {
    diagnostic.fix.as_ref().is_some_and(|fix| fix.kind == FixKind::Assumed)
}
