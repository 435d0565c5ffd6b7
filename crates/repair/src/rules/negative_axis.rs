use onnxsmith_graph::AttributeValue;
use onnxsmith_ops::Place;
use onnxsmith_rewrite::{Finding, FixKind, Rule, Scope, Site};

pub(super) static RULE: Rule = Rule {
    name: "negative-axis",
    scope: Scope::Always,
    manual: "\
Flatten, Squeeze and Unsqueeze take negative axes from opset 11. Before that, ONNX's shape inference
rejects them or passes over them, and then derives wrong shapes.

The fix is assumed: they count from the end, and are written as counted from the front.",
    elsewhere: &[],
    find,
};

const FIRST_OPSET_WITH_NEGATIVE_AXES: i64 = 11;

fn find(site: &Site) -> Option<Finding> {
    let node = site.node;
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
