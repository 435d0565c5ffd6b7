//! Turns what was found at a node into a diagnostic.

use onnxsmith_graph::BodyId;
use onnxsmith_ops::{Fault, FaultKind};

use crate::{Diagnostic, Finding, Rule, Severity, Site, origin};

/// `None` for tidying that goes unreported.
pub(crate) fn finding(rule: &Rule, finding: &Finding, site: &Site) -> Option<Diagnostic> {
    let mut diagnostic = Diagnostic::new(finding.severity?, rule.name, finding.message.clone());
    diagnostic.notes.clone_from(&finding.notes);
    if finding.is_seen_elsewhere {
        diagnostic
            .notes
            .extend(rule.elsewhere.iter().map(|(tool, words)| format!("{tool} says: {words}")));
    }
    Some(diagnostic.at(site.graph, site.facts, site.id, &finding.labels))
}

/// A fault that no rule knows more about.
pub(crate) fn fault(fault: &Fault, site: &Site) -> Diagnostic {
    let new = |severity, code| Diagnostic::new(severity, code, fault.message.clone());
    let diagnostic = match fault.kind {
        FaultKind::UnknownOperator => new(Severity::Error, "unknown-operator"),
        FaultKind::Form => new(Severity::Error, "malformed-node"),
        FaultKind::Type => new(Severity::Error, "type-mismatch"),
        FaultKind::Operands if site.graph.body_of(site.id) == BodyId::MAIN => {
            new(Severity::Error, "operand-mismatch")
        }
        FaultKind::Operands => new(Severity::Warning, "operand-mismatch")
            .note("this subgraph may never run, but a runtime can refuse the model for it"),
        FaultKind::Unsupported | FaultKind::Undecided => new(Severity::Warning, "unchecked-node")
            .note("the shapes that follow from this node are not checked"),
    };
    let mut diagnostic = diagnostic.at(site.graph, site.facts, site.id, &fault.labels);
    if fault.kind == FaultKind::Operands {
        diagnostic.notes.splice(0..0, origin::notes(site));
    }
    diagnostic
}
