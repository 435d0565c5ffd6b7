//! `check`, of one model or of several.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Args;
use onnxsmith::{Error, Model, Options, Report};
use serde::Serialize;
use serde_json::json;

use super::Outcome;
use crate::arguments::Check;
use crate::console::{Console, MODEL_HAS_ERRORS, exit_code};
use crate::render::{self, count, plain};
use crate::text;

#[derive(Args)]
pub(crate) struct CheckAll {
    #[command(flatten)]
    first: Check,
    /// More models, each of which is checked with the same flags
    more: Vec<PathBuf>,
}

#[derive(Serialize)]
struct Entry {
    path: String,
    ok: bool,
    #[serde(flatten)]
    report: Option<Report>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<Error>,
}

fn examine(path: &Path, options: &Options) -> Result<Report, Error> {
    onnxsmith::check(&Model::read(path)?, options)
}

fn code_of(report: &Report) -> u8 {
    report.errors().next().map_or(0, |_| MODEL_HAS_ERRORS)
}

pub(crate) fn check(arguments: &CheckAll, console: &Console) -> Outcome {
    let (first, options) = (&arguments.first.subject.model, arguments.first.options()?);
    if arguments.more.is_empty() {
        let report = examine(first, &options)?;
        let code = code_of(&report);
        console.findings(code == 0, &report, (&report.diagnostics, false), &text::totals(&report));
        return Ok(code.into());
    }
    let (mut entries, mut worst) = (Vec::new(), 0);
    for path in [first].into_iter().chain(&arguments.more) {
        let (outcome, path) = (examine(path, &options), path.to_string_lossy().into_owned());
        let code = outcome.as_ref().map_or_else(exit_code, code_of);
        if !console.is_json() {
            let said =
                outcome.as_ref().map_or_else(|it| render::error(&it.to_string()), text::checked);
            let gap = if said.contains('\n') { "\n" } else { " " };
            console.remark(&format!("{}:{gap}{said}{}", plain(&path), gap.trim_matches(' ')));
        }
        let (report, error) = outcome.map_or_else(|it| (None, Some(it)), |it| (Some(it), None));
        entries.push(Entry { path, ok: code == 0, report, error });
        worst = worst.max(code);
    }
    let failed = entries.iter().filter(|entry| !entry.ok).count();
    let closing = format!("{failed} of {} failed", count(entries.len(), "model"));
    console.findings(worst == 0, json!({ "files": entries }), (&[], false), &closing);
    Ok(ExitCode::from(worst))
}
