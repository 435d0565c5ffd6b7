use onnxsmith_graph::AttributeValue;
use onnxsmith_ops::operators::Flatten;
use onnxsmith_ops::{Dim, Place};
use onnxsmith_rewrite::{Finding, FixKind, Rule, Scope, Site};

pub(super) static RULE: Rule = Rule {
    name: "unflattened-gemm",
    scope: Scope::Always,
    manual: "\
Gemm takes matrices. The fully connected layers of Caffe and MXNet flatten their input themselves, and
their exporters left that step out.

The fix is assumed: if all axes after the first together have the size that the weights expect, the input
is flattened. If its last axis alone has that size too, a MatMul may be meant, and there is no fix.",
    elsewhere: &[],
    find,
};

fn find(site: &Site) -> Option<Finding> {
    let node = site.node;
    site.invalidity().filter(|_| node.is("Gemm"))?;
    let is_set = |name| node.attribute(name).is_some_and(|flag| *flag != AttributeValue::Int(0));
    let (x, weights) = (site.input(0)?.dims().ok()?, site.input(1)?.dims().ok()?);
    let ([_, sample @ .., last], [_, _]) = (x, weights) else { return None };
    let expected = &weights[usize::from(is_set("transB"))];
    if sample.is_empty()
        || is_set("transA")
        || Dim::product(&x[1..]) != *expected
        || last == expected
    {
        return None;
    }
    let edit = site.amend(|b, node| {
        node.inputs[0] = node.inputs[0].map(|x| b.add(Flatten { axis: 1 }, [x])).transpose()?;
        Ok(())
    });
    let finding = Finding::error("Gemm takes a matrix").label(Place::Input(0), "");
    Some(finding.patch(FixKind::Assumed, "each sample is flattened", edit))
}
