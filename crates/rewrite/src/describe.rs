//! Turns what was found at a node into a diagnostic.

use onnxsmith_ops::operators::is_implemented;
use onnxsmith_ops::{Fault, FaultKind};

use crate::{Diagnostic, Finding, Rule, Severity, Site, origin};

const NO_SUCH_FORM: &str =
    "no version of the operator has this form: correct the code that writes the node";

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
        FaultKind::UnknownOperator if is_implemented(&site.node.domain, &site.node.op_type) => {
            new(Severity::Error, "unknown-operator").note(NO_SUCH_FORM)
        }
        FaultKind::UnknownOperator if site.node.domain == "com.microsoft.nchwc" => new(
            Severity::Error,
            "unknown-operator",
        )
        .note(
            "ONNX Runtime has laid this model out for one processor: take the original, or save \
                 it again with graph_optimization_level = ORT_ENABLE_EXTENDED",
        ),
        FaultKind::UnknownOperator => new(Severity::Error, "unknown-operator").note(
            "the file does not say what it computes: export the layer with standard operators, \
             or define it as a function of the model",
        ),
        FaultKind::Form => new(Severity::Error, "malformed-node").note(NO_SUCH_FORM),
        FaultKind::Type => new(Severity::Error, "type-mismatch")
            .note("convert the operand to the type that is meant, and export again"),
        FaultKind::Operands if !may_be_unreachable(site) => {
            new(Severity::Error, "operand-mismatch").note(
                "nothing says which part is wrong: check that the inputs have the sizes that \
                 this layer was built for, and that its weights belong to this model",
            )
        }
        FaultKind::Operands => new(Severity::Warning, "operand-mismatch")
            .note("this subgraph may never run, but a runtime can refuse the model for it"),
        FaultKind::Unsupported | FaultKind::TooLarge | FaultKind::Undecided => {
            new(Severity::Warning, "unchecked-node")
                .note("the shapes that follow from this node are not checked")
        }
    };
    let mut diagnostic = diagnostic.at(site.graph, site.facts, site.id, &fault.labels);
    if fault.kind == FaultKind::Operands {
        diagnostic.notes.splice(0..0, origin::notes(site));
    }
    diagnostic
}

/// Whether the node is below an If whose condition is settled, so that its branch may be idle.
fn may_be_unreachable(site: &Site) -> bool {
    let Site { graph, facts, .. } = site;
    let owner = |node: &_| graph[graph.body_of(*node)].owner;
    std::iter::successors(owner(&site.id), owner).map(|id| &graph[id]).any(|node| {
        node.is("If") && node.input(0).is_some_and(|condition| facts[condition].tensor().is_some())
    })
}
