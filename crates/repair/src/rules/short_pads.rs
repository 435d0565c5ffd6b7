use onnxsmith_graph::{Attribute, AttributeValue};
use onnxsmith_ops::{Place, Signature};
use onnxsmith_rewrite::{Finding, FixKind, Rule, Scope, Site};

pub(super) static RULE: Rule = Rule {
    name: "short-pads",
    scope: Scope::Always,
    manual: "\
The `pads` of a convolution or a pool have two entries for each axis of the image: all beginnings, then
all ends. This node has one for each, as PyTorch and Caffe count them.

The fix is assumed: both ends of an axis get that padding.",
    elsewhere: &[],
    find,
};

fn find(site: &Site) -> Option<Finding> {
    let node = site.node;
    let AttributeValue::Ints(pads) = node.attribute("pads")? else { return None };
    Signature::of(node).ok().filter(|signature| signature.has_attribute("auto_pad"))?;
    let axes = site.input(0)?.rank().ok()?.checked_sub(2).filter(|&axes| axes > 0)?;
    if pads.len() != axes {
        return None;
    }
    let edit = site.amend(|_, node| {
        node.attributes = site.attributes_without(&["pads"]);
        node.attributes.push(Attribute::new("pads", pads.repeat(2)));
        Ok(())
    });
    let finding = Finding::error(format!("`pads` needs {} entries, and has {axes}", 2 * axes))
        .label(Place::Attribute("pads".into()), "");
    Some(finding.patch(FixKind::Assumed, "each entry is for both ends of its axis", edit))
}
