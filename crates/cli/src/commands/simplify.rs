//! `simplify`.

use std::collections::BTreeSet;
use std::process::ExitCode;

use onnxsmith::{Model, Report, Summary};
use serde::Serialize;

use super::inspect::abbreviated;
use super::{Outcome, fix};
use crate::arguments::Simplify;
use crate::console::Console;
use crate::render::plain;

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

fn table(before: &Summary, after: &Summary) -> String {
    let row = |heading: &str, cell: &dyn Fn(&Summary) -> String| {
        [plain(heading), cell(before), cell(after)]
    };
    let names: BTreeSet<_> = before.operators.keys().chain(after.operators.keys()).collect();
    let mut rows = vec![["", "before", "after"].map(str::to_owned)];
    rows.extend(
        names.into_iter().map(|name| {
            row(name, &|summary| summary.operators.get(name).unwrap_or(&0).to_string())
        }),
    );
    rows.push(row("all nodes", &|summary| summary.operators.values().sum::<usize>().to_string()));
    rows.push(row("weights", &|summary| abbreviated(summary.parameter_bytes, "B")));
    let flops = |summary: &Summary| summary.flops.map(|flops| abbreviated(flops, "FLOP"));
    let has_flops = flops(before).is_some() && flops(after).is_some();
    rows.extend(has_flops.then(|| row("FLOPs", &|summary| flops(summary).unwrap_or_default())));
    let [first, second, third] = [0, 1, 2]
        .map(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let mut lines: Vec<_> =
        rows.iter().map(|[a, b, c]| format!("{a:first$}  {b:>second$}  {c:>third$}")).collect();
    // A formula is too long for a column.
    match (&before.flops_formula, &after.flops_formula) {
        (Some(old), Some(new)) if !has_flops && old == new => {
            lines.push(format!("FLOPs: {}", plain(new)))
        }
        (Some(old), Some(new)) if !has_flops => {
            lines.push(format!("FLOPs: {} → {}", plain(old), plain(new)))
        }
        _ => {}
    }
    lines.join("\n")
}
