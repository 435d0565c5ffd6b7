//! Moves a fixed model to another precision, and measures what that costs.

use onnxsmith_graph::Model;
use onnxsmith_ops::OLDEST_WRITTEN_OPSET;
use onnxsmith_rewrite::precision::{narrow, widen};
use onnxsmith_verify::{Deviation, Survey};

use crate::verification::not_verified;
use crate::{DType, Diagnostic, Error, Options, Report, Status, Verify, inputs, pipeline, session};

/// A difference from this share of an output on is more than float16's rounding explains.
const NOTABLE: f64 = 1e-2;
/// A result that is this far off on most inputs is nonsense. On a few it need not be, as generated
/// inputs may have a scale at which any rounding tips the model.
const RUINOUS: f64 = 0.1;

/// Converts a valid model in place, and adds to the report on it.
pub(crate) fn convert(
    model: &mut Model,
    dtype: DType,
    options: &Options,
    report: &mut Report,
) -> Result<(), Error> {
    let (original, cpu) = (model.graph.clone(), session::cpu(0)?);
    let given = inputs::bind_if_given(&original, &options.inputs)?;
    let survey = (options.verify != Verify::Skip).then(|| Survey::of(&original, given, &cpu));
    let opset = model.opset().unwrap_or(OLDEST_WRITTEN_OPSET);
    let mut found = Vec::new();
    if dtype == DType::F16 {
        let magnitudes = survey.iter().flatten().next().map(|it| it.magnitudes.clone());
        let magnitudes = magnitudes.unwrap_or_default();
        found = narrow(&mut model.graph, opset, options.convert_io, &magnitudes);
    } else {
        widen(&mut model.graph, opset, options.convert_io);
    }
    // A model of other domains alone may have got its first Cast.
    if model.opset().is_none() {
        model.set_opset(opset);
    }
    found.extend(obstacles(model, dtype, options)?);

    let verification = report.verification.as_mut().expect("the exact changes were examined");
    match survey.filter(|_| !found.iter().any(Diagnostic::blocks)) {
        None => {}
        Some(Err(reason)) => {
            verification.status = Status::NotVerified;
            report.diagnostics.retain(|found| found.code != "not-verified");
            found.push(not_verified(&reason, options));
        }
        Some(Ok(survey)) => {
            let deviations = survey.deviations(&model.graph);
            let verdict = judge(&deviations, dtype, options);
            let deviations = deviations.unwrap_or_default();
            verification.status = match verification.status {
                _ if verdict.as_ref().is_some_and(Diagnostic::blocks) => Status::Differs,
                Status::NotVerified => Status::NotVerified,
                _ => Status::Approximate,
            };
            verification.input_sets = deviations.len();
            verification.skipped_input_sets = survey.skipped_sets;
            verification.nodes_not_run = survey.stand_ins();
            verification.largest_difference = deviations.iter().map(|it| it.share).reduce(f64::max);
            found.extend(verdict);
        }
    }
    found.retain(|found| !options.ignores(&found.code));
    report.diagnostics.extend(onnxsmith_rewrite::merge_repeats(found));
    Ok(())
}

/// What the standard or the target has against the converted model.
fn obstacles(model: &Model, dtype: DType, options: &Options) -> Result<Vec<Diagnostic>, Error> {
    let (target, ignore) = (options.target.clone(), options.ignore.clone());
    let options = Options { target, ignore, ..Options::default() };
    let mut found = pipeline::run(model, &options, &pipeline::rules_for(&options)?)?.diagnostics;
    found.retain(|found| found.severity == crate::Severity::Error);
    for obstacle in &mut found {
        obstacle.fix = None;
        obstacle.notes = vec![format!("this comes of the conversion to {dtype}")];
    }
    Ok(found)
}

fn judge(
    deviations: &Result<Vec<Deviation>, String>,
    dtype: DType,
    options: &Options,
) -> Option<Diagnostic> {
    let advise = |diagnostic: Diagnostic| match options.inputs.is_empty() {
        true => diagnostic
            .note("the inputs were generated; real ones, given with --inputs, may fare better"),
        false => diagnostic,
    };
    let lost = |detail: &str| {
        Some(advise(Diagnostic::error(
            "precision-lost",
            format!("the model does not bear {dtype}: {detail}"),
        )))
    };
    let deviations = match deviations {
        Ok(deviations) => deviations,
        Err(detail) => return lost(detail),
    };
    let Deviation { output, share, is_discrete } =
        deviations.iter().max_by(|a, b| a.share.total_cmp(&b.share))?;
    let detail = match is_discrete {
        true => format!("{:.1}% of the elements of the output {output} differ", share * 100.0),
        false => format!("the output {output} differs by {share:.1e} of its largest magnitude"),
    };
    let is_ruined = |it: &&Deviation| it.share > if it.is_discrete { 0.5 } else { RUINOUS };
    // The wider model is the more exact one, however far apart they are.
    if dtype == DType::F16 && 2 * deviations.iter().filter(is_ruined).count() > deviations.len() {
        return lost(&detail);
    }
    let notable = deviations.iter().filter(|it| it.share > NOTABLE).count();
    (*share > RUINOUS || 2 * notable > deviations.len())
        .then(|| advise(Diagnostic::warning("large-rounding", format!("in {dtype}, {detail}"))))
}
