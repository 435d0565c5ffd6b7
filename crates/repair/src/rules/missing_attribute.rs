use onnxsmith_graph::Attribute;
use onnxsmith_ops::Signature;
use onnxsmith_rewrite::{Finding, FixKind, Rule, Scope, Site};

pub(super) static RULE: Rule = Rule {
    name: "missing-attribute",
    scope: Scope::Always,
    manual: "\
An attribute is missing that follows from the rest of the node: `num_outputs` of a Split without sizes,
which opset 18 demands, or `hidden_size` of a recurrent layer, which ONNX Runtime does.

The fix is exact: the attribute is added.",
    elsewhere: &[],
    find,
};

fn find(site: &Site) -> Option<Finding> {
    let node = site.node;
    let (name, value) = match node.op_type.as_str() {
        "Split" if node.input(1).is_none() && node.attribute("split").is_none() => {
            ("num_outputs", node.outputs.len() as i64)
        }
        "RNN" | "GRU" | "LSTM" => ("hidden_size", site.input(2)?.dims().ok()?.get(2)?.number()?),
        _ => return None,
    };
    Signature::of(node)
        .ok()
        .filter(|it| it.has_attribute(name) && node.attribute(name).is_none())?;
    let edit = site.with_attribute(Attribute::new(name, value));
    let finding = Finding::error(format!("this {} needs the attribute `{name}`", node.op_type));
    Some(finding.patch(FixKind::Exact, format!("set it to {value}"), edit))
}
