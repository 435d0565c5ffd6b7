//! Diagnostics and verdicts as text for a terminal.

use annotate_snippets::{Annotation, AnnotationKind, Group, Level, Renderer, Snippet};
use onnxsmith::{
    CpuFallback, Diagnostic, Excerpt, FixKind, NodeName, Port, Report, Severity, Status,
    Verification,
};
use onnxsmith_graph::quote_name;

/// Text from a model, with nothing left in it that a terminal would act on.
pub fn plain(text: &str) -> String {
    let is_active =
        |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.chars()
        .map(|c| if is_active(c) { c.escape_default().to_string() } else { c.to_string() })
        .collect()
}

pub(crate) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Its name and its type.
pub(crate) fn port(port: &Port) -> String {
    format!("{}: {}", quote_name(&port.name), port.type_text())
}

/// Indented lines of a terminal's width. Those after the first of a list's entry hang.
pub(crate) fn wrapped(text: &str, indent: &str) -> String {
    const WIDTH: usize = 100;
    let hanging = if text.starts_with("- ") { "  " } else { "" };
    let mut lines: Vec<String> = Vec::new();
    for word in text.split_whitespace() {
        match lines.last_mut() {
            Some(line) if line.len() + word.len() < WIDTH => *line += &format!(" {word}"),
            Some(_) => lines.push(format!("{indent}{hanging}{word}")),
            None => lines.push(format!("{indent}{word}")),
        }
    }
    lines.join("\n")
}

/// The first few nodes.
fn names(nodes: &[NodeName]) -> String {
    const MOST_NAMED: usize = 3;
    let named: Vec<_> = nodes.iter().take(MOST_NAMED).map(ToString::to_string).collect();
    named.join(", ") + if nodes.len() > MOST_NAMED { ", …" } else { "" }
}

/// A paragraph with a line for each reason, or nothing.
pub(crate) fn cpu_fallbacks(groups: &[CpuFallback]) -> String {
    let total = match groups.iter().map(|group| group.nodes.len()).sum() {
        0 => return String::new(),
        total => count(total, "node"),
    };
    let line = |CpuFallback { reason, nodes, .. }: &CpuFallback| {
        plain(&format!("{:6}  {reason}: {}", nodes.len(), names(nodes))) + "\n"
    };
    format!("{total} will run on the CPU:\n{}\n", groups.iter().map(line).collect::<String>())
}

fn render(group: Group) -> String {
    // Exported names are long, and a quoted node is no use with its middle cut out.
    Renderer::styled().term_width(400).render(&[group])
}

pub(crate) fn error(message: &str) -> String {
    render(Group::with_title(Level::ERROR.primary_title(plain(message))))
}

pub(crate) fn warning(message: &str) -> String {
    render(Group::with_title(Level::WARNING.primary_title(plain(message))))
}

fn snippet(node: &Excerpt) -> Snippet<'_, Annotation<'_>> {
    let heading = format!("# node {}\n", plain(&node.id.to_string()));
    let annotations = node.labels.iter().enumerate().map(|(index, label)| {
        let kind = if index == 0 { AnnotationKind::Primary } else { AnnotationKind::Context };
        let span = heading.len() + label.span.start..heading.len() + label.span.end;
        kind.span(span).label(Some(plain(&label.text)).filter(|text| !text.is_empty()))
    });
    let snippet = Snippet::source(format!("{heading}{}", node.text));
    snippet.line_numbering(false).fold(false).annotations(annotations)
}

/// `is_written` says whether the fixes have been made, or only could be.
pub(crate) fn diagnostic(diagnostic: &Diagnostic, is_written: bool) -> String {
    let level = if diagnostic.severity == Severity::Error { Level::ERROR } else { Level::WARNING };
    let mut group =
        Group::with_title(level.primary_title(plain(&diagnostic.message)).id(&diagnostic.code))
            .elements(diagnostic.node.iter().map(snippet));
    let source = diagnostic.node.as_ref().and_then(|node| node.source.as_ref());
    group =
        group.elements(source.map(|source| Level::NOTE.message(plain(&format!("from {source}")))));
    if let others @ [_, ..] = diagnostic.other_nodes.as_slice() {
        group = group.element(Level::NOTE.message(plain(&format!(
            "the same at {}: {}",
            count(others.len(), "more node"),
            names(others)
        ))));
    }
    group = group.elements(diagnostic.notes.iter().map(|note| Level::NOTE.message(plain(note))));
    let fix = diagnostic.fix.iter().map(|fix| {
        let heading = match (is_written, fix.kind) {
            (true, FixKind::Exact) => "fixed",
            (true, _) => "fixed by assuming",
            (false, FixKind::Exact) => "fix",
            (false, _) => "fix by assuming",
        };
        Level::HELP.with_name(heading).message(plain(&fix.description))
    });
    render(group.elements(fix))
}

/// How many nodes, or else the model as a whole, the diagnostics are about.
pub(crate) fn occurrences<'a>(diagnostics: impl Iterator<Item = &'a Diagnostic>) -> usize {
    diagnostics.map(|diagnostic| 1 + diagnostic.other_nodes.len()).sum()
}

/// The errors and warnings of a model that has not been changed.
pub(crate) fn tally(report: &Report) -> String {
    let (errors, fixable) = (
        occurrences(report.errors()),
        occurrences(report.errors().filter(|error| error.fix.is_some())),
    );
    let mut text = if errors == 0 { "no errors".to_owned() } else { count(errors, "error") };
    match fixable {
        0 => {}
        _ if fixable == errors => text += ", which `onnxsmith fix` mends",
        _ => text += &format!(", of which {} cannot be mended", errors - fixable),
    }
    match occurrences(report.diagnostics.iter()) - errors {
        0 => text,
        warnings => format!("{text}; {}", count(warnings, "warning")),
    }
}

pub(crate) fn difference(share: f64) -> String {
    if share == 0.0 { "0".to_owned() } else { format!("{share:.1e} of the largest output") }
}

pub(crate) fn verification(verification: &Verification) -> String {
    let inputs = if verification.inputs_generated {
        count(verification.input_sets, "generated input")
    } else {
        "the given inputs".to_owned()
    };
    let difference = difference(verification.largest_difference.unwrap_or(0.0));
    let mut text = match verification.status {
        Status::Verified => format!("verified on {inputs}: largest difference {difference}"),
        Status::Approximate => {
            format!("measured on {inputs}: the other precision makes a difference of {difference}")
        }
        Status::VerifiedPatchByPatch => format!(
            "verified patch by patch on {inputs}: the model amplifies rounding, so end to end it differs by {difference}"
        ),
        Status::Runs if verification.after_assumed_repairs => format!(
            "only assumed repairs were made, so there is nothing to compare; the result runs on {inputs}"
        ),
        Status::Runs => format!("no node was rewritten; the result runs on {inputs}"),
        Status::Unchanged => {
            return "the model needs no change, and was written as it is".to_owned();
        }
        _ => return "not verified".to_owned(),
    };
    if verification.after_assumed_repairs && verification.status != Status::Runs {
        text += "\nthe comparison starts after the assumed repairs";
    }
    if verification.skipped_input_sets > 0 {
        let skipped = count(verification.skipped_input_sets, "more input");
        text += &format!("\non {skipped} the model failed or gave no number");
    }
    if verification.nodes_not_run > 0 {
        text += &format!(
            "\n{} could not be run, so what goes in was compared and what comes out was made up",
            count(verification.nodes_not_run, "node")
        );
    }
    text
}
