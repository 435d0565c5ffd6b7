use onnxsmith_graph::{AttributeValue, Node};
use onnxsmith_ops::{Place, Signature};
use onnxsmith_rewrite::{Finding, FixKind, Rule, Scope, Site};

pub(super) static RULE: Rule = Rule {
    name: "conflicting-padding",
    scope: Scope::Always,
    manual: "\
A convolution or a pool has both `pads` and an `auto_pad` other than `NOTSET`. The standard forbids
that, and tools differ in which of the two they follow.

The fix is exact if both give the same padding. If `pads` are all 0, it is assumed that they are an
exporter's default. Otherwise there is no fix. Zeros are only a warning in a pool, where ONNX Runtime
takes them.",
    elsewhere: &[],
    find,
};

fn find(site: &Site) -> Option<Finding> {
    let node = site.node;
    let (AttributeValue::Ints(pads), AttributeValue::String(mode)) =
        (node.attribute("pads")?, node.attribute("auto_pad")?)
    else {
        return None;
    };
    Signature::of(node).ok().filter(|_| mode.starts_with(b"SAME_") || mode == b"VALID")?;
    let shape_without = |name| {
        let node = Node { attributes: site.attributes_without(&[name]), ..node.clone() };
        site.facts.read(&node).outputs.into_iter().next()?.shape
    };
    let has_no_stride = match node.attribute("strides") {
        Some(AttributeValue::Ints(strides)) => strides.iter().all(|&stride| stride == 1),
        _ => true,
    };
    // Without a stride the output's size gives the sum of both ends.
    let (begins, ends) = pads.split_at(pads.len() / 2);
    let agree = has_no_stride
        && begins == ends
        && shape_without("pads").is_some_and(|shape| Some(shape) == shape_without("auto_pad"));
    let are_zero = pads.iter().all(|&pad| pad == 0);

    let report =
        if are_zero && !node.op_type.contains("Conv") { Finding::warning } else { Finding::error };
    let finding = report("`pads` and `auto_pad` cannot both be given")
        .label(Place::Attribute("pads".into()), "")
        .label(Place::Attribute("auto_pad".into()), "");
    let edit = site.amend(|_, node| {
        node.attributes = site.attributes_without(&["pads"]);
        Ok(())
    });
    Some(if agree || are_zero && mode == b"VALID" {
        finding.patch(FixKind::Exact, "dropped `pads`, which say the same", edit)
    } else if are_zero {
        finding.patch(FixKind::Assumed, "the zeros are a default, and `auto_pad` is meant", edit)
    } else {
        finding.note("they are not known to agree: remove the one that is not meant")
    })
}
