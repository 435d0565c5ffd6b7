//! `check` and `fix`.

use std::path::Path;

use onnxsmith_rewrite::{Applied, Profile, Rule};

use crate::deliver::deliver;
use crate::fallback::cpu_fallbacks;
use crate::pipeline::{self, Change, Outcome};
use crate::verification::examine;
use crate::{
    Error, Model, NodeName, Options, Outline, Report, cpu_list, input_shapes, inputs, precision,
    split,
};

/// Finds every fault of a model, and every obstacle for the target if there is one.
///
/// A model with errors is no failure of this call: see [`Report::errors`].
pub fn check(model: &Model, options: &Options) -> Result<Report, Error> {
    let Outcome { diagnostics, mut change } =
        pipeline::run(&model.0, options, &pipeline::rules_for(options)?)?;
    let mut report = Report::new(&model.0, diagnostics);
    split::advise(model, options, &mut report.diagnostics)?;
    if let Some(profile) = accelerator(options)
        && !report.is_blocked()
    {
        change.as_mut().map(|change| change.tidy(options)).transpose()?;
        let result = change.as_ref().map_or(&model.0, |change| &change.result);
        report.cpu_fallbacks = cpu_fallbacks(&result.graph, profile);
    }
    Ok(report)
}

fn accelerator(options: &Options) -> Option<&Profile> {
    Some(options.target.as_ref()?.profile()).filter(|profile| profile.has_fallbacks())
}

/// Repairs a model, lowers it to what the target takes, and verifies the result.
///
/// If an error cannot be mended or the result computes something else, there is no model, and
/// [`Error::report`] says why.
pub fn fix(model: &Model, options: &Options) -> Result<(Model, Report), Error> {
    model.fix_with_history(options).map(|(fixed, report, _)| (fixed, report))
}

/// Each node that was replaced, in order, and the rule that replaced it.
type History = Vec<(&'static str, NodeName)>;

/// For onnxsmith's own crates.
#[doc(hidden)]
impl Model {
    /// Like [`fix`], and also tells of the rules that report nothing, such as simplifications.
    pub fn fix_with_history(&self, options: &Options) -> Result<(Model, Report, History), Error> {
        fix_by(&pipeline::rules_for(options)?, self, options)
    }
}

fn history(change: &Change) -> History {
    let graph = &change.result.graph;
    let entry = |patch: &Applied| {
        let mut node = NodeName::of(graph, patch.replaced);
        node.output = graph[patch.replaced].stands_for.clone().or(node.output);
        (patch.rule, node)
    };
    change.patches.iter().map(entry).collect()
}

/// Like [`fix`], without the advice on where to cut.
pub(crate) fn fix_whole(model: &Model, options: &Options) -> Result<(Model, Report), Error> {
    attempt(&pipeline::rules_for(options)?, model, options)
        .map(|(fixed, report, _)| (fixed, report))
}

/// Like [`fix`], from one file to another. They may be the same file.
pub fn fix_file(
    input: impl AsRef<Path>,
    output: impl AsRef<Path>,
    options: &Options,
) -> Result<Report, Error> {
    fix_file_by(&pipeline::rules_for(options)?, input.as_ref(), output.as_ref(), options)
}

fn fix_file_by(
    rules: &[&Rule],
    input: &Path,
    output: &Path,
    options: &Options,
) -> Result<Report, Error> {
    let (fixed, mut report, _) = fix_by(rules, &Model::read(input)?, options)?;
    deliver((input, output), &fixed, &[], options, &mut report)?;
    Ok(report)
}

fn fix_by(
    rules: &[&Rule],
    model: &Model,
    options: &Options,
) -> Result<(Model, Report, History), Error> {
    attempt(rules, model, options).or_else(|error| {
        let Some(mut report) = error.report().cloned() else { return Err(error) };
        split::advise(model, options, &mut report.diagnostics)?;
        Err(Error::refused(report))
    })
}

fn attempt(
    rules: &[&Rule],
    model: &Model,
    options: &Options,
) -> Result<(Model, Report, History), Error> {
    let Outcome { diagnostics, mut change } = pipeline::run(&model.0, options, rules)?;
    change.as_mut().map(|change| change.tidy(options)).transpose()?;
    if !options.inputs.is_empty() {
        // Wrong inputs are a wrong call, even if it turns out that nothing is verified.
        let mut graph = model.0.graph.clone();
        input_shapes::apply_shapes(&mut graph, &options.input_shapes)?;
        inputs::bind(&graph, &options.inputs)?;
    }
    let mut report = Report::new(&model.0, diagnostics);
    if !report.is_blocked() {
        let (verification, diagnostic) = examine(change.as_ref(), options)?;
        report.verification = Some(verification);
        report.diagnostics.extend(diagnostic);
    }
    let history = change.as_ref().map(history).unwrap_or_default();
    let mut fixed = change.map_or_else(|| model.clone(), |change| Model(change.result));
    if let Some(dtype) = options.dtype.filter(|_| !report.is_blocked()) {
        precision::convert(&mut fixed.0, dtype, options, &mut report)?;
    }
    if report.is_blocked() {
        return Err(Error::refused(report));
    }
    describe_result(&mut fixed, options, &mut report)?;
    Ok((fixed, report, history))
}

/// Completes the report with what the toolchain's user must know of the model that it gets.
pub(crate) fn describe_result(
    result: &mut Model,
    options: &Options,
    report: &mut Report,
) -> Result<(), Error> {
    cpu_list::add(&mut result.0.graph, options, report)?;
    report.after = Some(Outline::of(&result.0));
    if let Some(profile) = accelerator(options) {
        report.cpu_fallbacks = cpu_fallbacks(&result.0.graph, profile);
    }
    Ok(())
}

#[cfg(test)]
mod tests;
