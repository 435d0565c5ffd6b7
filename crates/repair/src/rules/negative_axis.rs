use onnxsmith_graph::{Attribute, AttributeValue};
use onnxsmith_ops::Place;
use onnxsmith_rewrite::{Finding, FixKind, Rule, Scope, Site};

pub(super) static RULE: Rule = Rule {
    name: "negative-axis",
    scope: Scope::Always,
    manual: "\
Flatten, Squeeze and Unsqueeze take negative axes from opset 11. Before that, ONNX's shape inference
rejects them or passes over them, and then derives wrong shapes. Transpose never takes them.

The fix is assumed: they count from the end, and are written as counted from the front.",
    elsewhere: &[],
    find,
};

const FIRST_OPSET_WITH_NEGATIVE_AXES: i64 = 11;

fn find(site: &Site) -> Option<Finding> {
    let node = site.node;
    if node.is("Transpose") {
        return in_permutation(site);
    }
    let opset = node.opset.filter(|&opset| opset < FIRST_OPSET_WITH_NEGATIVE_AXES)?;
    ["Flatten", "Squeeze", "Unsqueeze"].iter().find(|name| node.is(name))?;
    let negative = node.attributes.iter().find(|attribute| match &attribute.value {
        AttributeValue::Int(axis) => attribute.name == "axis" && *axis < 0,
        AttributeValue::Ints(axes) => attribute.name == "axes" && axes.iter().any(|&axis| axis < 0),
        _ => false,
    })?;
    let edit = site.restate(FIRST_OPSET_WITH_NEGATIVE_AXES, node.attributes.clone());
    let finding =
        Finding::error(format!("{} at opset {opset} takes no negative axis", node.op_type))
            .label(Place::Attribute(negative.name.clone()), "");
    Some(finding.patch(FixKind::Assumed, "it counts from the end", edit))
}

fn in_permutation(site: &Site) -> Option<Finding> {
    let AttributeValue::Ints(order) = site.node.attribute("perm")? else { return None };
    let rank = order.len() as i64;
    if order.iter().all(|&axis| axis >= 0) || order.iter().any(|&axis| axis < -rank) {
        return None;
    }
    let from_front: Vec<_> =
        order.iter().map(|&axis| if axis < 0 { axis + rank } else { axis }).collect();
    let edit = site.with_attribute(Attribute::new("perm", from_front));
    let finding = Finding::error("Transpose takes no negative axis")
        .label(Place::Attribute("perm".into()), "");
    Some(finding.patch(FixKind::Assumed, "it counts from the end", edit))
}
