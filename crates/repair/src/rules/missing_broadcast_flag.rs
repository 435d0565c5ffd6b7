use onnxsmith_ops::{Dim, FaultKind, Place, Signature};
use onnxsmith_rewrite::{Finding, FixKind, Rule, Scope, Site};

use super::legacy_broadcast::{has_flag, reading, shapes};

pub(super) static RULE: Rule = Rule {
    name: "missing-broadcast-flag",
    scope: Scope::Always,
    manual: "\
Until opset 6, Add, Gemm and their relatives take operands of different shapes only with
`broadcast = 1`, and some exporters left it out. ONNX's checker does not notice; compilers do. It is a
warning where the shapes may differ but are not known to.

The fix is assumed: the operands are lined up from `axis` if the node has one, and otherwise at their
last axes. If one does not then fit into the other, nothing says what was meant, and there is no fix.
The mended model has opset 7 or later, since current runtimes have no older arithmetic.",
    elsewhere: &[],
    find,
};

fn find(site: &Site) -> Option<Finding> {
    let node = site.node;
    Signature::of(node)
        .ok()
        .filter(|signature| signature.has_attribute("broadcast") && !has_flag(site))?;
    let (description, edit) = reading(site);
    let message = format!(
        "{} at opset {} needs `broadcast = 1` for operands of different shapes",
        node.op_type, node.opset?
    );
    let finding = match site.has_fault(FaultKind::Operands) {
        // A Gemm that the flag does not mend has another fault, which the shape rule words better.
        true if node.is("Gemm") && edit.is_err() => return None,
        true => Finding::error(message),
        false if may_broadcast(site) && edit.is_ok() => Finding::warning(message),
        false => return None,
    };
    let finding = finding.label(Place::Input(node.inputs.len() - 1), "").label(Place::Input(0), "");
    Some(finding.patch(FixKind::Assumed, description, edit))
}

/// Whether a node without a proven fault looks as if it were meant to broadcast.
fn may_broadcast(site: &Site) -> bool {
    let one_meets_dynamic = |(a, b): (&Dim, &Dim)| a != b && [a, b].contains(&&Dim::ONE);
    site.valid_call().is_some()
        && shapes(site).map_or(site.node.attribute("axis").is_some(), |(a, b)| {
            a.iter().zip(b).any(one_meets_dynamic)
        })
}
