//! Colours by what a target makes of each node as it stands.

use onnxsmith::{Diagnostic, Severity, Target};
use onnxsmith_rewrite::Verdict;

use super::{Class, Colouring};
use crate::findings::{cell_of, nodes_of};
use crate::subject::Subject;
use crate::text::shown;
use crate::tree::{Item, Role, Tree};

const REFUSED: Class = Class { tone: "red", word: "refused", has_badge: true };
const CPU: Class = Class { tone: "amber", word: "CPU", has_badge: true };
const CONSTANT: Class = Class { tone: "grey", word: "precomputed", has_badge: false };

pub(crate) fn by_target(
    subject: &Subject,
    tree: &Tree,
    target: &Target,
    diagnostics: &[Diagnostic],
) -> Colouring {
    let (graph, facts, profile) = (subject.graph(), &subject.facts, target.profile());
    let (word, taken) = match profile.has_fallbacks() {
        true => ("accelerator", "It runs on the accelerator"),
        false => ("taken", "The target takes it"),
    };
    let native = Class { tone: "green", word, has_badge: false };
    let judge = |item: &Item| {
        let Role::Node(node) = item.role else { return None };
        let is_constant =
            graph[node].outputs.iter().flatten().all(|&it| facts[it].tensor().is_some());
        Some(match profile.verdict_on(graph, facts, node) {
            _ if is_constant => {
                (CONSTANT, "Its result is constant, so the toolchain computes it ahead".to_owned())
            }
            Verdict::Refused(cause) => (REFUSED, format!("Refused: {}", shown(&cause.message))),
            Verdict::Fallback(cause) => (CPU, format!("On the CPU: {}", shown(&cause.message))),
            Verdict::Native => (native, taken.to_owned()),
        })
    };
    let mut cells: Vec<_> = tree.items.iter().map(judge).collect();
    for error in diagnostics.iter().rev().filter(|it| it.severity == Severity::Error) {
        for cell in nodes_of(error).filter_map(|node| cell_of(subject, tree, node)) {
            cells[cell] = Some((REFUSED, format!("Refused: {}", shown(&error.message))));
        }
    }
    Colouring::tallied(&shown(target.name()), tree, &[REFUSED, CPU, native, CONSTANT], cells)
}
