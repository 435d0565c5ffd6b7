use onnxsmith_graph::{Attribute, AttributeValue};
use onnxsmith_ops::{Place, Signature};
use onnxsmith_rewrite::{Finding, FixKind, Rule, Scope, Site};

pub(super) static RULE: Rule = Rule {
    name: "redundant-attribute",
    scope: Scope::Always,
    manual: "\
An attribute is not allowed, and says nothing new: it repeats another with the same value, is a hint
that opset 7 or an earlier one removed (`consumed_inputs`, `output_sequence`, `is_test = 1`), or is the
`num_outputs` of a Split that has its sizes.

The fix is exact: the attribute is dropped. Any other unknown attribute may carry a meaning, and is
reported as `malformed-node`.",
    elsewhere: &[],
    find,
};

fn find(site: &Site) -> Option<Finding> {
    let node = site.node;
    site.invalidity()?;
    let signature = Signature::of(node).ok()?;
    let history = Signature::history(&node.domain, &node.op_type);
    let reason = |position: usize, Attribute { name, value, .. }: &Attribute| {
        let was_removed =
            !signature.has_attribute(name) && history.iter().any(|old| old.has_attribute(name));
        let has_sizes = node.input(1).is_some() || node.attribute("split").is_some();
        let counts_outputs = *value == AttributeValue::Int(node.outputs.len() as i64);
        let is_repeat = |earlier: &Attribute| earlier.name == *name && earlier.value == *value;
        match name.as_str() {
            _ if node.attributes[..position].iter().any(is_repeat) => Some("is given twice"),
            "consumed_inputs" | "output_sequence" if was_removed => Some("no longer exists"),
            "is_test" if was_removed && *value == AttributeValue::Int(1) => {
                Some("no longer exists")
            }
            "broadcast" if was_removed && node.is("Gemm") && node.input(2).is_none() => {
                Some("no longer exists")
            }
            "num_outputs" if node.is("Split") && has_sizes && counts_outputs => {
                Some("is not allowed beside the sizes")
            }
            _ => None,
        }
    };
    let mut attributes = node.attributes.iter().enumerate();
    let (position, reason) = attributes.find_map(|(at, it)| Some((at, reason(at, it)?)))?;
    let name = &node.attributes[position].name;
    let edit = site.amend(|_, node| {
        node.attributes.remove(position);
        Ok(())
    });
    let finding = Finding::error(format!("the attribute `{name}` of {} {reason}", node.op_type));
    Some(finding.label(Place::Attribute(name.clone()), "").patch(
        FixKind::Exact,
        "dropped it",
        edit,
    ))
}
