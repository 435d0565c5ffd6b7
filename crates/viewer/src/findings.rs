//! Diagnostics as a page lists them, each with the cells that it is about.

use onnxsmith::{Diagnostic, Excerpt, FixKind, Label, NodeName, Severity};
use serde::Serialize;

use crate::subject::Subject;
use crate::text::shown;
use crate::tree::Tree;

#[derive(Serialize)]
pub(crate) struct Finding {
    pub(crate) code: String,
    pub(crate) severity: &'static str,
    pub(crate) message: String,
    pub(crate) notes: Vec<String>,
    pub(crate) fix: Option<String>,
    pub(crate) places: Vec<Place>,
}

/// One node at which something was found.
#[derive(Serialize)]
pub(crate) struct Place {
    pub(crate) name: String,
    /// For each side of the page, the cells to show.
    pub(crate) cells: Vec<Vec<usize>>,
}

impl Finding {
    /// `cells` gives those of a node. `is_fixed` says whether the fix has been made.
    pub(crate) fn of(
        diagnostic: &Diagnostic,
        is_fixed: bool,
        mut cells: impl FnMut(&NodeName) -> Vec<Vec<usize>>,
    ) -> Finding {
        let fix = diagnostic.fix.as_ref().map(|fix| {
            let verb = if is_fixed { "Fixed" } else { "Fix" };
            let manner = if fix.kind == FixKind::Exact { "" } else { " by assuming" };
            format!("{verb}{manner}: {}", shown(&fix.description))
        });
        let labels = diagnostic.node.iter().flat_map(remarks);
        let place = |node: &NodeName| Place { name: shown(&node.to_string()), cells: cells(node) };
        Finding {
            code: diagnostic.code.clone(),
            severity: if diagnostic.severity == Severity::Error { "error" } else { "warning" },
            message: shown(&diagnostic.message),
            notes: labels.chain(diagnostic.notes.iter().map(|note| shown(note))).collect(),
            fix,
            places: nodes_of(diagnostic).map(place).collect(),
        }
    }
}

/// The quoted node is left out, as it has the first elements of large attributes.
fn remarks(node: &Excerpt) -> impl Iterator<Item = String> {
    let remark = |label: &Label| {
        let part = node.text.get(label.span.clone())?.split(" = ").next()?;
        Some(shown(&format!("{part} — {}", label.text)))
    };
    node.labels.iter().filter(|label| !label.text.is_empty()).filter_map(remark)
}

pub(crate) fn nodes_of(diagnostic: &Diagnostic) -> impl Iterator<Item = &NodeName> {
    diagnostic.node.iter().map(|node| &node.id).chain(&diagnostic.other_nodes)
}

pub(crate) fn cell_of(subject: &Subject, tree: &Tree, node: &NodeName) -> Option<usize> {
    tree.showing(subject, subject.locate(node)?)
}

/// For each item, the worst that was found in it.
pub(crate) fn alerts(
    subject: &Subject,
    tree: &Tree,
    diagnostics: &[Diagnostic],
) -> Vec<Option<&'static str>> {
    let tally = |severity| {
        let mut own = vec![0; tree.items.len()];
        let nodes = diagnostics.iter().filter(|it| it.severity == severity).flat_map(nodes_of);
        nodes.filter_map(|node| cell_of(subject, tree, node)).for_each(|cell| own[cell] += 1);
        tree.totals(own)
    };
    let worst = |counts| match counts {
        (0, 0) => None,
        (0, _) => Some("warning"),
        _ => Some("error"),
    };
    tally(Severity::Error).into_iter().zip(tally(Severity::Warning)).map(worst).collect()
}
