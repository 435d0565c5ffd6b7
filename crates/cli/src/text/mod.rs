//! What each job says of its result, for the command and for the Python package.

mod diff;

use std::collections::BTreeSet;
use std::path::Path;

use onnxsmith::{Compilation, Diagnostic, Inference, Port, Report, Status, Summary};

pub use diff::{compared, compared_with_dump};

pub use crate::render::plain;
use crate::render::{self, count};

/// `is_made` says whether the fixes have been made, or only could be.
pub(crate) fn findings(diagnostics: &[Diagnostic], is_made: bool, closing: &str) -> String {
    diagnostics.iter().map(|it| render::diagnostic(it, is_made) + "\n\n").collect::<String>()
        + closing
}

fn wrote(output: Option<&Path>) -> String {
    output.map_or(String::new(), |path| format!("wrote {}: ", plain(&path.to_string_lossy())))
}

pub fn checked(report: &Report) -> String {
    findings(&report.diagnostics, false, &totals(report))
}

pub(crate) fn totals(report: &Report) -> String {
    render::cpu_fallbacks(&report.cpu_fallbacks) + &render::tally(report)
}

pub fn refused(report: &Report) -> String {
    let closing = format!("{}; nothing was written", render::tally(report));
    findings(&report.diagnostics, report.after.is_some(), &closing)
}

/// For `simplify` there are summaries of the model and of the result.
pub fn fixed(report: &Report, summaries: Option<&[Summary; 2]>, output: Option<&Path>) -> String {
    let table = summaries.map_or(String::new(), |[before, after]| table(before, after) + "\n\n");
    findings(&report.diagnostics, true, &(table + &wrote(output) + &changes(report, output)))
}

pub(crate) fn changes(report: &Report, output: Option<&Path>) -> String {
    let change = |before: String, after: String| {
        if before == after { after } else { format!("{before} → {after}") }
    };
    let fixed = render::occurrences(report.diagnostics.iter().filter(|found| found.fix.is_some()));
    let mut parts = vec![format!("{fixed} fixed")];
    if let Some(after) = &report.after {
        parts.push(
            change(report.before.nodes.to_string(), after.nodes.to_string())
                + if after.nodes == 1 { " node" } else { " nodes" },
        );
        parts.extend(after.opset.map(|opset| {
            format!(
                "opset {}",
                change(report.before.opset.unwrap_or(opset).to_string(), opset.to_string())
            )
        }));
    }
    let names = |ports: &[Port]| match ports {
        [] => "nothing".to_owned(),
        _ => ports.iter().map(|port| plain(&port.name)).collect::<Vec<_>>().join(", "),
    };
    let pieces = report.parts.iter().map(|part| {
        format!("{}: {} → {}", part.role.name(), names(&part.inputs), names(&part.outputs))
    });
    lines_of(report, parts.join(" · "), pieces.chain(verdict(report, output)))
}

pub(crate) fn verdict(report: &Report, output: Option<&Path>) -> Option<String> {
    report.verification.as_ref().map(|verification| match verification.status {
        Status::Unchanged if output.is_none() => "the model needs no change".to_owned(),
        _ => render::verification(verification),
    })
}

fn lines_of(report: &Report, first: String, details: impl Iterator<Item = String>) -> String {
    let files = report.other_files.iter().map(|file| format!("wrote {}", plain(file)));
    let next = report.next_command.iter().map(|command| format!("next: {}", plain(command)));
    [first].into_iter().chain(files).chain(details).chain(next).collect::<Vec<_>>().join("\n")
}

pub fn imported(report: &Report, output: Option<&Path>) -> String {
    findings(&report.diagnostics, true, &(wrote(output) + &import_outline(report)))
}

pub(crate) fn import_outline(report: &Report) -> String {
    let after = report.after.as_ref().unwrap_or(&report.before);
    let size =
        format!("{} · opset {}", count(after.nodes, "node"), after.opset.unwrap_or_default());
    let verdicts = report.verification.iter().flat_map(|verification| {
        let against_framework = match verification.difference_from_expected {
            Some(share) => format!(
                "agrees with the expected outputs: largest difference {}",
                render::difference(share)
            ),
            None => {
                "not compared with the framework's own outputs; --inputs and --expected do that"
                    .to_owned()
            }
        };
        [format!("lowering: {}", render::verification(verification)), against_framework]
    });
    lines_of(report, size, verdicts)
}

pub fn inferred(inference: &Inference, output: Option<&Path>) -> String {
    let (known, shapes) = (inference.known, count(inference.values, "shape"));
    findings(&inference.diagnostics, true, &format!("{}{known} of {shapes} known", wrote(output)))
}

pub fn compiled(done: &Compilation) -> String {
    let files =
        (!done.files.is_empty()).then(|| format!("wrote {}", plain(&done.files.join(", "))));
    let mut lines = Vec::from_iter(files);
    lines.extend(done.arena_bytes.map(|bytes| format!("arena: {}", count(bytes, "byte"))));
    let lowering = done.report.verification.iter().filter(|it| {
        it.after_assumed_repairs
            || !matches!(it.status, Status::Unchanged | Status::Runs | Status::Skipped)
    });
    lines.extend(lowering.map(|it| format!("lowering: {}", render::verification(it))));
    let code = render::verification(&done.code_verification);
    lines.push(format!("code: {}", code.replace("patch by patch", "step by step")));
    findings(&done.report.diagnostics, true, &lines.join("\n"))
}

pub(crate) fn table(before: &Summary, after: &Summary) -> String {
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

pub(crate) fn abbreviated(number: u64, unit: &str) -> String {
    match number.checked_ilog10().unwrap_or(0) / 3 {
        0 => format!("{number} {unit}"),
        step => format!(
            "{:.1} {}{unit}",
            number as f64 / 1000f64.powi(step as i32),
            ["k", "M", "G", "T", "P", "E"][step as usize - 1]
        ),
    }
}
