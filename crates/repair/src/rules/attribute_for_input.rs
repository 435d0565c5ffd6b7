use onnxsmith_graph::{Node, is_default_domain};
use onnxsmith_ops::{FaultKind, Parameter, Place, Signature};
use onnxsmith_rewrite::{Finding, FixKind, Rule, Scope, Site};
use onnxsmith_tensor::Tensor;

use super::attribute_type::as_tensor;

pub(super) static RULE: Rule = Rule {
    name: "attribute-for-input",
    scope: Scope::Always,
    manual: "\
The node gives as an attribute what its operator takes as an input, and fits no other opset either: a
TopK with both `k` and `largest`, say, or an Expand with the attribute `shape`.

The fix is assumed: the value becomes a constant for the input of that name. If that input is given as
well, and is not the same constant, there is no fix.",
    elsewhere: &[("onnx.checker", "Bad node spec")],
    find,
};

/// Operators and attributes whose input has another name.
const RENAMED: &[(&str, &str, &str)] = &[
    ("Pad", "value", "constant_value"),
    ("Pad", "paddings", "pads"),
    ("ConstantOfShape", "shape", "input"),
];

/// The position of the input that an attribute stands for.
fn input_for(node: &Node, signature: &Signature, name: &str) -> Option<usize> {
    let renamed = RENAMED.iter().find(|&&(operator, old, _)| node.is(operator) && old == name);
    let wanted = renamed.map_or(name, |&(.., new)| new);
    let is_meant = |input: &Parameter| input.name.eq_ignore_ascii_case(wanted) && !input.variadic;
    signature.inputs.iter().position(is_meant).filter(|_| !signature.has_attribute(name))
}

fn find(site: &Site) -> Option<Finding> {
    let node = site.node;
    let own = Signature::of(node).ok().filter(|_| site.has_fault(FaultKind::Form))?;
    // The node's other attributes may be of a later opset.
    let has_a_place_for_all = |version: &&Signature| {
        let mut names = node.attributes.iter().map(|attribute| &attribute.name);
        names.all(|name| version.has_attribute(name) || input_for(node, version, name).is_some())
    };
    let history = Signature::history(&node.domain, &node.op_type).iter();
    let mut versions =
        history.filter(|it| it.since >= own.since && is_default_domain(&node.domain));
    let signature = versions.find(has_a_place_for_all).unwrap_or(own);
    let opset = node.opset?.max(signature.since);
    node.attributes.iter().find_map(|attribute| {
        let name = attribute.name.as_str();
        let index = input_for(node, signature, name)?;
        let tensor = as_tensor(&attribute.value)?;
        let message = format!("{} at opset {opset} takes `{name}` as an input", node.op_type);
        let finding = Finding::error(message).label(Place::Attribute(name.into()), "");
        let numbers = |tensor: &Tensor| tensor.to_vec::<f64>().ok();
        if site
            .input(index)
            .is_some_and(|given| given.tensor().and_then(numbers) != numbers(&tensor))
        {
            let note = "the input is given too, and may differ: remove the one that is not meant";
            return Some(finding.label(Place::Input(index), "").note(note));
        }
        let edit = site.amend(|b, node| {
            node.opset = Some(opset);
            node.attributes.retain(|other| other.name != name);
            node.inputs.resize(node.inputs.len().max(index + 1), None);
            node.inputs[index].get_or_insert_with(|| b.constant(tensor));
            Ok(())
        });
        Some(finding.patch(FixKind::Assumed, "the attribute stands for that input", edit))
    })
}
