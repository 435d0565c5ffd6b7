//! `fix` for a model of which the target takes all but a head or a tail.

mod cut;
mod plan;

use std::path::Path;

use onnxsmith_graph as graph;
use onnxsmith_verify::{Chain, Rewrite, Verdict, verify_chain};
use serde::Serialize;

use crate::deliver::deliver;
use crate::pipeline::Change;
use crate::verification::{self, examine};
use crate::{
    Diagnostic, Error, FixKind, Model, Options, Port, Report, Verify, fix, inputs, session,
};
use plan::Plan;

/// A model in up to three parts, which run in this order.
///
/// Each input of a part is the model's input of that name, or an output of an earlier part. Each
/// output of the model is an output of one part.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Parts {
    /// What the host computes first.
    pub head: Option<Model>,
    /// What the target takes.
    pub accelerator: Model,
    /// What the host computes last.
    pub tail: Option<Model>,
}

/// One of the [`Parts`], as a [`Report`] describes it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Part {
    /// Which one it is.
    pub role: Role,
    /// What it takes.
    pub inputs: Vec<Port>,
    /// What it gives.
    pub outputs: Vec<Port>,
}

/// The place of a [`Part`] in the chain.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Role {
    /// On the host, before the accelerator.
    Head,
    /// In the target's toolchain.
    Accelerator,
    /// On the host, after the accelerator.
    Tail,
}

impl Role {
    /// `head`, `accelerator` or `tail`.
    pub fn name(self) -> &'static str {
        match self {
            Role::Head => "head",
            Role::Accelerator => "accelerator",
            Role::Tail => "tail",
        }
    }
}

/// Like [`fix`](crate::fix()), but leaves to the host what the target cannot take, and verifies
/// the parts as a chain. A model that the target takes whole has neither head nor tail.
pub fn split(model: &Model, options: &Options) -> Result<(Parts, Report), Error> {
    if options.target.is_none() || options.dtype.is_some() {
        return Err(Error::usage("a split needs a target, and cannot change the precision"));
    }
    let refusal = match fix::fix_whole(model, options) {
        Ok((accelerator, report)) => {
            return Ok((Parts { head: None, accelerator, tail: None }, report));
        }
        Err(error) => error,
    };
    // A result that failed verification is no reason to cut.
    let Some(report) = refusal.report().filter(|report| report.verification.is_none()) else {
        return Err(refusal);
    };
    if let Some(plan) = Plan::new(&model.0, &report.diagnostics, options)? {
        return carry_out(model, plan, options);
    }
    let mut report = report.clone();
    note(&mut report.diagnostics, "no cut leaves a valid part that the target takes".to_owned());
    Err(Error::refused(report))
}

/// Like [`split`], from one file to others. For `out.onnx`, which is the accelerator part, the
/// host's parts are `out.head.onnx` and `out.tail.onnx`.
pub fn split_file(
    input: impl AsRef<Path>,
    output: impl AsRef<Path>,
    options: &Options,
) -> Result<Report, Error> {
    let (parts, mut report) = split(&Model::read(&input)?, options)?;
    let hosted = [(Role::Head, &parts.head), (Role::Tail, &parts.tail)];
    let hosted: Vec<_> =
        hosted.iter().filter_map(|it| Some((it.0.name(), it.1.as_ref()?))).collect();
    deliver((input.as_ref(), output.as_ref()), &parts.accelerator, &hosted, options, &mut report)?;
    Ok(report)
}

/// Says where a model that is refused could be cut.
pub(crate) fn advise(
    model: &Model,
    options: &Options,
    found: &mut [Diagnostic],
) -> Result<(), Error> {
    if found.iter().any(Diagnostic::blocks)
        && let Some(plan) = Plan::new(&model.0, found, options)?
    {
        note(found, plan.advice());
    }
    Ok(())
}

fn note(found: &mut [Diagnostic], text: String) {
    if let Some(last) = found.iter_mut().rfind(|found| found.blocks()) {
        last.notes.push(text);
    }
}

fn carry_out(given: &Model, plan: Plan, options: &Options) -> Result<(Parts, Report), Error> {
    let Plan { whole, repair, parts, obstacles, mut lowering } = plan;
    let for_lowering = options.for_lowering();
    lowering.change.as_mut().map(|change| change.tidy(&for_lowering)).transpose()?;
    let hosted = obstacles.into_iter().map(|it| it.fixed(FixKind::Exact, "left to the host"));
    let found = repair.diagnostics.into_iter().chain(hosted).chain(lowering.diagnostics);
    let mut report = Report::new(&given.0, found.collect());

    let lowered = lowering.change.as_ref();
    let mut shortfalls = examine(repair.change.as_ref(), &options.for_repair())?.1;
    // With the caller's inputs, the chain has the only ones that the accelerator part must take.
    if options.inputs.is_empty() {
        shortfalls.extend(examine(lowered, &for_lowering)?.1);
    }
    let verdict =
        (options.verify != Verify::Skip).then(|| run_chain(&whole, &parts, lowered, options));
    let mut verification = verification::of_chain(verdict.transpose()?, &mut shortfalls, options);
    verification.after_assumed_repairs = repair.change.is_some_and(|it| it.has_assumed_repairs)
        || lowered.is_some_and(|it| it.has_assumed_repairs);
    report.verification = Some(verification);
    report.diagnostics.extend(onnxsmith_rewrite::merge_repeats(shortfalls));
    if report.is_blocked() {
        return Err(Error::refused(report));
    }

    let part = |wanted| parts.iter().find(|it| it.0 == wanted).map(|it| Model(it.1.clone()));
    let accelerator =
        lowering.change.map(|it| Model(it.result)).or_else(|| part(Role::Accelerator));
    let mut accelerator = accelerator.expect("a plan has an accelerator part");
    fix::describe_result(&mut accelerator, options, &mut report)?;
    let (head, tail) = (part(Role::Head), part(Role::Tail));
    let all = [
        (Role::Head, head.as_ref()),
        (Role::Accelerator, Some(&accelerator)),
        (Role::Tail, tail.as_ref()),
    ];
    let describe = |(role, model): (Role, Option<&Model>)| {
        Some(Part { role, inputs: model?.inputs(), outputs: model?.outputs() })
    };
    report.parts = all.into_iter().filter_map(describe).collect();
    Ok((Parts { head, accelerator, tail }, report))
}

fn run_chain(
    whole: &graph::Model,
    parts: &[(Role, graph::Model)],
    lowered: Option<&Change>,
    options: &Options,
) -> Result<Verdict, Error> {
    let links =
        parts.iter().map(|(role, part)| match lowered.filter(|_| *role == Role::Accelerator) {
            Some(change) => change.rewrite(),
            None => Rewrite {
                original: &part.graph,
                result: &part.graph,
                patches: &[],
                changed_bodies: &[],
            },
        });
    let given = inputs::bind_if_given(&whole.graph, &options.inputs)?;
    let chain = Chain { whole: &whole.graph, parts: &links.collect::<Vec<_>>() };
    Ok(verify_chain(chain, given, &session::cpu(0)?))
}
