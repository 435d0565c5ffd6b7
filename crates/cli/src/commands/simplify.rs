//! `simplify`.

use std::process::ExitCode;

use onnxsmith::{Model, Report, Summary};
use serde::Serialize;

use super::{Outcome, fix};
use crate::arguments::Simplify;
use crate::console::Console;
use crate::text::table;

#[derive(Serialize)]
struct Comparison<'a> {
    #[serde(flatten)]
    report: &'a Report,
    summary_before: &'a Summary,
    summary_after: &'a Summary,
}

pub(crate) fn simplify(arguments: &Simplify, console: &Console) -> Outcome {
    let mut options = fix::options(&arguments.fix, console)?;
    arguments.adjust(&mut options);
    let output = arguments.fix.output.as_deref().or(arguments.result.as_deref());
    let job = fix::Job::new(&arguments.fix, output, options)?;
    let (model, output) = (Model::read(job.input)?, job.output);
    let (result, mut report, history) = match model.fix_with_history(&job.options) {
        Ok(fixed) => fixed,
        Err(error) => return Ok(job.fail(&error, console)),
    };
    let before = onnxsmith::inspect(&model, &job.options.input_shapes)?;
    let after = onnxsmith::inspect(&result, &[])?;
    let file = output.map(|output| result.stage(output)).transpose()?;
    job.finish([&model, &result], &history, &mut report, Vec::from_iter(file))?;
    let closing = format!("{}\n\n{}", table(&before, &after), fix::closing(&report, output));
    let comparison = Comparison { report: &report, summary_before: &before, summary_after: &after };
    console.findings(true, comparison, (&report.diagnostics, output.is_some()), &closing);
    Ok(ExitCode::SUCCESS)
}
