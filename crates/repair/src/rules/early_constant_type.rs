use onnxsmith_ops::Signature;
use onnxsmith_rewrite::{Finding, FixKind, Rule, Scope, Site};

pub(super) static RULE: Rule = Rule {
    name: "early-constant-type",
    scope: Scope::Always,
    manual: "\
A warning. Before opset 9, Constant gives only floats. Exporters wrote shapes with it all the same, and
runtimes take them, but the full check of onnx.checker does not.

The fix is exact: the constant becomes a weight, which may have any type.",
    elsewhere: &[],
    find,
};

fn find(site: &Site) -> Option<Finding> {
    let node = Some(site.node).filter(|node| node.is("Constant") && site.goal.opset < 9)?;
    let tensor = site.valid_call().and(site.reading.outputs.first())?.tensor()?;
    Signature::at(node, site.goal.opset)
        .ok()?
        .output(0)
        .filter(|it| !it.allows(tensor.dtype().name()))?;
    let edit = site.replace(|b| Ok(vec![b.constant(tensor.clone())]));
    let message = format!("onnx.checker takes no Constant of {} before opset 9", tensor.dtype());
    Some(Finding::warning(message).patch(FixKind::Exact, "made it a weight", edit))
}
