use onnxsmith_ops::operators::{Binary, Unary};
use onnxsmith_rewrite::{Finding, FixKind, Rule, Scope, Site};

pub(super) static RULE: Rule = Rule {
    name: "tensorflow-erfc",
    scope: Scope::Always,
    manual: "\
ONNX has no Erfc. tf2onnx leaves TensorFlow's in the model, and Keras 3 computes its exact GELU with it.

The fix assumes that this function is meant, and writes `1 - Erf (x)`. That is as exact in absolute
terms, but in float32 it is 0 from about 4 on, where Erfc is a tiny number.",
    elsewhere: &[("onnx.checker", "No Op registered for Erfc")],
    find,
};

fn find(site: &Site) -> Option<Finding> {
    let node = site.node;
    let is_plain = node.inputs.len() == 1 && node.outputs.len() == 1 && node.attributes.is_empty();
    let x = node.input(0).filter(|_| node.is("Erfc") && is_plain)?;
    let edit = site.replace(|b| {
        let operands = [b.scalar(1, x)?, b.add(Unary::Erf, [x])?];
        b.add_all(Binary::SUB, operands)
    });
    let finding = Finding::error("Erfc is an operator of TensorFlow, and not of ONNX");
    Some(finding.patch(FixKind::Assumed, "it is 1 - Erf (x)", edit))
}
