use onnxsmith_ops::{FaultKind, Place, Signature};
use onnxsmith_rewrite::{Finding, FixKind, Rule, Scope, Site};

use super::legacy_broadcast::{LAST_LEGACY_OPSET, reading};

pub(super) static RULE: Rule = Rule {
    name: "legacy-broadcast-attributes",
    scope: Scope::Always,
    manual: "\
Until opset 6, Add, Gemm and their relatives said how to broadcast with the attributes `broadcast`
and `axis`. This node has them, but the model is stamped with a later opset.

The fix is assumed: the node is read as at opset 6, and written with NumPy's broadcasting. Where
`axis` lines the second operand up with other axes than the last, it gets axes of size 1 at its end.
Dropping the attributes would add a bias along the wrong axis.",
    elsewhere: &[("onnx.checker", "Unrecognized attribute")],
    find,
};

fn find(site: &Site) -> Option<Finding> {
    let node = site.node;
    let opset =
        node.opset.filter(|&opset| opset > LAST_LEGACY_OPSET && site.has_fault(FaultKind::Form))?;
    let legacy = Signature::at(node, LAST_LEGACY_OPSET)
        .ok()
        .filter(|legacy| legacy.has_attribute("broadcast"))?;
    let is_present = |&name: &&str| node.attribute(name).is_some() && legacy.has_attribute(name);
    let mut names = ["broadcast", "axis"]
        .into_iter()
        .filter(is_present)
        .map(|name| Place::Attribute(name.into()));

    let message = format!(
        "{} broadcasts as in opset 6, and the model is stamped with opset {opset}",
        node.op_type
    );
    let finding = Finding::error(message).label(names.next()?, "removed in opset 7");
    let (description, edit) = reading(site);
    Some(names.fold(finding, |finding, name| finding.label(name, "")).patch(
        FixKind::Assumed,
        description,
        edit,
    ))
}
