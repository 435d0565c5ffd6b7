use onnxsmith_graph::AttributeValue;
use onnxsmith_ops::Place;
use onnxsmith_rewrite::{Finding, FixKind, Rule, Scope, Site};

pub(super) static RULE: Rule = Rule {
    name: "float-remainder",
    scope: Scope::Always,
    manual: "\
Before opset 28, a Mod of floats must have `fmod = 1`. ONNX's checker does not notice; ONNX Runtime fails
at the first run.

The fix is assumed: the remainder takes the divisor's sign, as it does for integers, in Python and from
opset 28. Setting `fmod` would change the results for negative numbers.",
    elsewhere: &[],
    find,
};

const FIRST_OPSET_WITH_IT: i64 = 28;

fn find(site: &Site) -> Option<Finding> {
    let node =
        Some(site.node).filter(|node| node.is("Mod") && node.opset < Some(FIRST_OPSET_WITH_IT))?;
    let is_off = node.attribute("fmod").is_none_or(|flag| *flag == AttributeValue::Int(0));
    site.input(0)?.dtype.filter(|dtype| dtype.is_float() && is_off)?;
    let message = format!("Mod at opset {} takes floats only with `fmod = 1`", node.opset?);
    let edit = site.restate(FIRST_OPSET_WITH_IT, node.attributes.clone());
    let finding = Finding::error(message).label(Place::Input(0), "");
    Some(finding.patch(FixKind::Assumed, "the remainder has the divisor's sign", edit))
}
