//! Verifies a change as far as the options ask, and words the verdict.

use onnxsmith_verify::{Agreement, Rewrite, Verdict, verify};

use crate::input_shapes::Reshaping;
use crate::inputs;
use crate::pipeline::Change;
use crate::{Diagnostic, Error, Options, Severity, Status, Verification, Verify, session};

/// What was shown about the change, and the diagnostics for what falls short.
pub(crate) fn examine(
    change: Option<&Change>,
    options: &Options,
) -> Result<(Verification, Vec<Diagnostic>), Error> {
    let (mut verification, found) = compare(change, options)?;
    let mut found = Vec::from_iter(found);
    let is_worthwhile = options.verify != Verify::Skip && !found.iter().any(Diagnostic::blocks);
    if let Some(Change { resizing, baseline, .. }) = change.filter(|_| is_worthwhile) {
        match resizing.difference()? {
            Some(detail) => {
                (verification.status, verification.largest_difference) = (Status::Differs, None);
                found.push(results_differ("at the old input shape, the rewrite", &detail));
            }
            None => found.extend(resizing.check_batch(baseline, options)?),
        }
    }
    found.retain(|found| !options.ignores(&found.code));
    Ok((verification, found))
}

pub(crate) fn not_verified(reason: &str, options: &Options) -> Diagnostic {
    let severity =
        if options.verify == Verify::Require { Severity::Error } else { Severity::Warning };
    Diagnostic::new(severity, "not-verified", format!("not verified: {reason}"))
}

fn results_differ(culprit: &str, detail: &str) -> Diagnostic {
    Diagnostic::error(
        "results-differ",
        format!("{culprit} changed what the model computes: {detail}"),
    )
    .note("this is a bug in onnxsmith; the result was discarded")
}

/// Compares the result with the baseline.
fn compare(
    change: Option<&Change>,
    options: &Options,
) -> Result<(Verification, Option<Diagnostic>), Error> {
    let verification = |status, agreement: &Agreement| Verification {
        status,
        input_sets: agreement.input_sets,
        skipped_input_sets: agreement.skipped_sets,
        inputs_generated: options.inputs.is_empty(),
        largest_difference: matches!(status, Status::Verified | Status::VerifiedPatchByPatch)
            .then_some(agreement.largest_difference),
        after_assumed_repairs: change.is_some_and(|change| change.has_assumed_repairs),
        nodes_not_run: agreement.stand_ins,
    };
    let bare = |status, diagnostic| Ok((verification(status, &Agreement::default()), diagnostic));
    let Some(change) = change else { return bare(Status::Unchanged, None) };
    if options.verify == Verify::Skip {
        return bare(Status::Skipped, None);
    }

    // A change of precision runs the model anyway.
    let is_same =
        !change.is_rewritten && !change.has_assumed_repairs && change.reshaping == Reshaping::None;
    if is_same && options.dtype.is_some() {
        return bare(Status::Runs, None);
    }

    let given = (!options.inputs.is_empty())
        .then(|| inputs::bind(&change.baseline, &options.inputs))
        .transpose()?;
    let rewrite = Rewrite {
        original: &change.baseline,
        result: &change.result.graph,
        patches: &change.patches,
        changed_bodies: &change.changed_bodies,
    };
    let not_verified = |reason: &str| {
        let doubt = "a fixed size was overridden, and the model may depend on it";
        let mut diagnostic = not_verified(reason, options);
        diagnostic
            .notes
            .extend((change.reshaping == Reshaping::Overridden).then(|| doubt.to_owned()));
        bare(Status::NotVerified, Some(diagnostic))
    };
    match verify(rewrite, given, &session::cpu(0)?) {
        Verdict::Agree(agreement) => {
            let warning = agreement.amplified.as_ref().map(|detail| {
                Diagnostic::warning(
                    "amplified-rounding",
                    format!("every patch agrees with what it replaced, but end to end {detail}"),
                )
            });
            let status = match warning {
                Some(_) => Status::VerifiedPatchByPatch,
                None if change.is_rewritten || change.resizing.is_rewritten() => Status::Verified,
                None => Status::Runs,
            };
            Ok((verification(status, &agreement), warning))
        }
        // The baseline holds what was assumed, so its failure speaks against that.
        Verdict::OriginalFails(cause)
            if change.has_assumed_repairs || change.reshaping != Reshaping::None =>
        {
            let diagnostic = Diagnostic::error(
                "result-fails",
                format!("the result fails on every input that was tried, at {cause}"),
            );
            bare(
                Status::NotVerified,
                Some(diagnostic.note("if the inputs are at fault, give real ones with --inputs")),
            )
        }
        Verdict::OriginalFails(cause) => {
            not_verified(&format!("the original could not be run: {cause}"))
        }
        Verdict::NotVerified(reason) => not_verified(&reason),
        Verdict::Differ { rule, detail } => {
            let culprit =
                rule.map_or("the rewrite".to_owned(), |rule| format!("the rule `{rule}`"));
            bare(Status::Differs, Some(results_differ(&culprit, &detail)))
        }
    }
}
