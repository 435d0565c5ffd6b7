//! Verifies a change as far as the options ask, and words the verdict.

use onnxsmith_verify::{Agreement, Verdict, try_out, verify, verify_near};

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
        match resizing.verify_at_old_sizes()? {
            Some(Verdict::Differ { detail, .. })
            | Some(Verdict::Agree(Agreement { amplified: Some(detail), .. })) => {
                (verification.status, verification.largest_difference) = (Status::Differs, None);
                found.push(results_differ("at the old input shape, the rewrite", &detail));
            }
            // The baseline holds the rewritten constants, so agreeing with it says nothing of them.
            Some(Verdict::NotVerified(reason) | Verdict::OriginalFails(reason))
                if verification.status != Status::NotVerified =>
            {
                (verification.status, verification.largest_difference) =
                    (Status::NotVerified, None);
                found.push(not_verified(&format!("at the old input shape, {reason}"), options));
                found.extend(resizing.check_batch(baseline, options)?);
            }
            _ => found.extend(resizing.check_batch(baseline, options)?),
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
        after_assumed_repairs: change.is_some_and(|change| change.has_assumed_repairs),
        ..summary(status, agreement, options)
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

    let given = inputs::bind_if_given(&change.baseline, &options.inputs)?;
    let not_verified = |reason: &str| {
        let doubt = "a fixed size was overridden, and the model may depend on it";
        let mut diagnostic = not_verified(reason, options);
        diagnostic
            .notes
            .extend((change.reshaping == Reshaping::Overridden).then(|| doubt.to_owned()));
        bare(Status::NotVerified, Some(diagnostic))
    };
    let traced = Some(&options.traced_inputs).filter(|it| !it.is_empty() && given.is_none());
    let (rewrite, cpu) = (change.rewrite(), session::cpu(0)?);
    let verdict = match traced.and_then(|it| inputs::bind(&change.baseline, it).ok()) {
        Some(traced) if is_same => try_out(rewrite, Some(traced), &cpu),
        Some(traced) => verify_near(rewrite, traced, &cpu),
        None if is_same => try_out(rewrite, given, &cpu),
        None => verify(rewrite, given, &cpu),
    };
    match verdict {
        Verdict::Agree(agreement) => {
            let warning = amplified_rounding(&agreement);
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
            bare(Status::Differs, Some(blame(rule, "the rewrite", &detail)))
        }
    }
}

fn summary(status: Status, agreement: &Agreement, options: &Options) -> Verification {
    Verification {
        status,
        input_sets: agreement.input_sets,
        skipped_input_sets: agreement.skipped_sets,
        inputs_generated: options.inputs.is_empty(),
        largest_difference: matches!(status, Status::Verified | Status::VerifiedPatchByPatch)
            .then_some(agreement.largest_difference),
        after_assumed_repairs: false,
        nodes_not_run: agreement.stand_ins,
        difference_from_expected: None,
    }
}

fn amplified_rounding(agreement: &Agreement) -> Option<Diagnostic> {
    let detail = agreement.amplified.as_ref()?;
    let message = format!("every patch agrees with what it replaced, but end to end {detail}");
    Some(Diagnostic::warning("amplified-rounding", message))
}

fn blame(rule: Option<&str>, otherwise: &str, detail: &str) -> Diagnostic {
    results_differ(&rule.map_or(otherwise.to_owned(), |rule| format!("the rule `{rule}`")), detail)
}

/// Words the verdict on the parts of a model. `found` has what fell short in their own verification.
pub(crate) fn of_chain(
    verdict: Option<Verdict>,
    found: &mut Vec<Diagnostic>,
    options: &Options,
) -> Verification {
    let mut agreement = Agreement::default();
    match verdict {
        None => return summary(Status::Skipped, &agreement, options),
        Some(Verdict::Agree(shown)) => {
            found.extend(amplified_rounding(&shown));
            agreement = shown;
        }
        Some(Verdict::NotVerified(reason) | Verdict::OriginalFails(reason)) => {
            found.push(not_verified(&reason, options));
        }
        Some(Verdict::Differ { rule, detail }) => found.push(blame(rule, "the split", &detail)),
    }
    let worst_first = [
        ("results-differ", Status::Differs),
        ("result-fails", Status::NotVerified),
        ("not-verified", Status::NotVerified),
        ("amplified-rounding", Status::VerifiedPatchByPatch),
    ];
    let worst = worst_first.iter().find(|(code, _)| found.iter().any(|it| it.code == *code));
    found.retain(|found| !options.ignores(&found.code));
    summary(worst.map_or(Status::Verified, |it| it.1), &agreement, options)
}

/// Words the verdict on generated code, and adds what falls short to `found`.
pub(crate) fn of_program(
    verdict: Option<Verdict>,
    found: &mut Vec<Diagnostic>,
    options: &Options,
) -> Verification {
    let (status, agreement, diagnostic) = match verdict {
        None => (Status::Skipped, Agreement::default(), None),
        Some(Verdict::Agree(shown)) => match shown.amplified.clone() {
            None => (Status::Verified, shown, None),
            Some(detail) => {
                let message = format!("every step of the code agrees, but end to end {detail}");
                let warning = Diagnostic::warning("amplified-rounding", message);
                (Status::VerifiedPatchByPatch, shown, Some(warning))
            }
        },
        Some(Verdict::NotVerified(reason) | Verdict::OriginalFails(reason)) => {
            (Status::NotVerified, Agreement::default(), Some(not_verified(&reason, options)))
        }
        Some(Verdict::Differ { detail, .. }) => {
            (Status::Differs, Agreement::default(), Some(results_differ("compiling", &detail)))
        }
    };
    let is_news = |new: &Diagnostic| found.iter().all(|old| old.message != new.message);
    found.extend(diagnostic.filter(|it| is_news(it) && !options.ignores(&it.code)));
    summary(status, &agreement, options)
}
