//! The stages that `check` and `fix` share: from a model as given to one that its goal takes.
//!
//! `check` runs them too, on a copy, since a fault often hides those after it until it is mended.

mod change;
mod stages;

use onnxsmith_ambient::progress;
use onnxsmith_graph::{BodyId, Model, quote_name};
use onnxsmith_ops::NEWEST_OPSET;
use onnxsmith_rewrite::{Diagnostic, FixKind, Goal, Profile, Rule, Scope, prune};

pub(crate) use change::Change;

use crate::{Error, Options, versions};
use stages::attempt;

pub(crate) struct Outcome {
    pub(crate) diagnostics: Vec<Diagnostic>,
    /// `None` if the model needs no change, or an error stands in the way.
    pub(crate) change: Option<Change>,
}

/// The goal, before its opset is known.
fn open_goal(options: &Options) -> Result<Goal<'_>, Error> {
    Ok(Goal {
        opset: NEWEST_OPSET,
        profile: options.validated_profile()?,
        // A target says for itself which other operators it takes.
        standard_only: options.opset.is_some() && options.target.is_none(),
        ignored: &options.ignore,
        refuses_doubts: false,
    })
}

/// The rules that the options call for, in the order in which they see a node.
pub(crate) fn rules_for(options: &Options) -> Result<Vec<&'static Rule>, Error> {
    let profile = options.validated_profile()?;
    let listed = profile.map_or(&[][..], |profile| &profile.rules);
    let applies = |rule: &&Rule| match rule.scope {
        Scope::Always => true,
        Scope::FixedShapes if has_fixed_shapes(options, profile) => true,
        Scope::FixedShapes | Scope::Profile => listed.iter().any(|name| name == rule.name),
    };
    Ok(onnxsmith_repair::RULES
        .iter()
        .chain(onnxsmith_rewrite::RULES)
        .copied()
        .filter(applies)
        .collect())
}

fn has_fixed_shapes(options: &Options, profile: Option<&Profile>) -> bool {
    !options.input_shapes.is_empty() || profile.is_some_and(|profile| profile.fixed_shapes)
}

pub(crate) fn run(given: &Model, options: &Options, rules: &[&Rule]) -> Result<Outcome, Error> {
    progress::begin("checking the nodes");
    let outcome = attempt(given, options, rules, Vec::new())?;
    let blockers = || outcome.diagnostics.iter().filter(|found| found.blocks());
    // With these, a node that seems idle may be meant, or be the evidence.
    let is_doubt =
        |found: &Diagnostic| matches!(&*found.code, "duplicate-name" | "ambiguous-opset");
    if blockers().next().is_none() || blockers().any(is_doubt) {
        return Ok(outcome);
    }
    // A fault in what no output depends on is no reason to refuse a model.
    let mut pruned = given.clone();
    prune(&mut pruned.graph);
    if pruned.graph.values().count() == given.graph.values().count()
        && pruned.graph.nodes(BodyId::MAIN).count() == given.graph.nodes(BodyId::MAIN).count()
    {
        return Ok(outcome);
    }
    let removed = blockers()
        .cloned()
        .map(|it| it.fixed(FixKind::Exact, "removed it, as no output depends on it"));
    let second = attempt(&pruned, options, rules, removed.collect())?;
    Ok(if second.change.is_some() { second } else { outcome })
}

/// Makes constants of the weights that are listed as inputs, if they are that or need to be.
pub(crate) fn freeze_weights(model: &mut Model, is_needed: bool) -> Option<Diagnostic> {
    let can_be_overridden = model.ir_version >= Some(versions::IR_WITH_CONSTANT_WEIGHTS);
    if can_be_overridden && !is_needed {
        return None;
    }
    let frozen = model.graph.freeze_weights();
    let first = quote_name(&model.graph[*frozen.first().filter(|_| can_be_overridden)?].name);
    let message = match frozen.len() - 1 {
        0 => format!("the weight {first} is listed as an input, so a caller could override it"),
        more => format!(
            "{first} and {more} more weights are listed as inputs, so a caller could override them"
        ),
    };
    let assumption = "no caller does, so the weights are constants now";
    Some(Diagnostic::warning("weights-as-inputs", message).fixed(FixKind::Assumed, assumption))
}
