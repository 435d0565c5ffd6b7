use onnxsmith_graph::{Attribute, AttributeValue};
use onnxsmith_ops::{Place, Signature};
use onnxsmith_rewrite::{Finding, FixKind, Rule, Scope, Site};
use onnxsmith_tensor::{DType, Tensor};

pub(super) static RULE: Rule = Rule {
    name: "attribute-type",
    scope: Scope::Always,
    manual: "\
An attribute holds the right numbers as the wrong type. `onnx.helper.make_node` takes the type from the
Python value, so `alpha=1` makes an integer where a float is needed, and `axes=0` no list. Or the
`value` of a ConstantOfShape is a scalar.

The fix is exact: the value is converted, if nothing is lost.",
    elsewhere: &[("onnx.checker", "Mismatched attribute type")],
    find,
};

fn find(site: &Site) -> Option<Finding> {
    let node = site.node;
    if let Some(finding) = misshapen_fill_value(site) {
        return Some(finding);
    }
    site.invalidity()?;
    // The node may be in the form of another opset as well.
    let history = Signature::history(&node.domain, &node.op_type);
    let versions = || Signature::of(node).into_iter().chain(history.iter().rev());
    node.attributes.iter().enumerate().find_map(|(position, Attribute { name, value, .. })| {
        let rule = versions().flat_map(|it| &it.attributes).find(|rule| rule.name == name)?;
        let given = value.kind().filter(|&kind| kind != rule.kind)?;
        // For ConstantOfShape a float says which element type is meant, and an integer need not.
        let is_open = node.is("ConstantOfShape") && given.starts_with("int");
        let converted = convert(value, rule.kind).filter(|_| !is_open)?;
        let edit = site.amend(|_, node| {
            node.attributes[position] = Attribute::new(name, converted);
            Ok(())
        });
        let message =
            format!("the attribute `{name}` of {} must be of type {}", node.op_type, rule.kind);
        let finding = Finding::error(message).label(Place::Attribute(name.clone()), given);
        let is_current =
            Signature::of(node).is_ok_and(|it| it.attributes.iter().any(|own| own.name == name));
        let finding = if is_current { finding } else { finding.unseen_elsewhere() };
        Some(finding.patch(FixKind::Exact, format!("converted it to {}", rule.kind), edit))
    })
}

fn misshapen_fill_value(site: &Site) -> Option<Finding> {
    let value = site.node.attribute("value").filter(|_| site.node.is("ConstantOfShape"))?;
    let given = value.tensors().first()?.tensor().ok().filter(|tensor| tensor.rank() != 1)?;
    let list = Attribute::new("value", given.reshape(&[1]).ok()?);
    let edit = site.with_attribute(list);
    let finding = Finding::error("the `value` of ConstantOfShape must be a list of one element");
    let finding = finding.label(Place::Attribute("value".into()), "").unseen_elsewhere();
    Some(finding.patch(FixKind::Exact, "reshaped it", edit))
}

/// The numbers of an attribute.
pub(super) fn as_tensor(value: &AttributeValue) -> Option<Tensor> {
    Some(match value {
        AttributeValue::Int(x) => Tensor::scalar(*x),
        AttributeValue::Float(x) => Tensor::scalar(*x),
        AttributeValue::Ints(list) => Tensor::vector(list.clone()),
        AttributeValue::Floats(list) => Tensor::vector(list.clone()),
        AttributeValue::Tensor(stored) => stored.tensor().ok()?.clone(),
        _ => return None,
    })
}

fn convert(value: &AttributeValue, kind: &str) -> Option<AttributeValue> {
    match (value, kind) {
        (AttributeValue::String(text), "strings") => {
            return Some(AttributeValue::Strings(vec![text.clone()]));
        }
        (AttributeValue::Strings(texts), "string") if texts.len() == 1 => {
            return Some(AttributeValue::String(texts[0].clone()));
        }
        _ => {}
    }
    let tensor = as_tensor(value).filter(|tensor| tensor.rank() <= 1)?;
    let ints = || super::types::holds(&tensor, DType::I64).then(|| tensor.to_vec::<i64>().ok())?;
    Some(match (kind, tensor.len()) {
        ("int", 1) => AttributeValue::Int(ints()?[0]),
        ("ints", _) => AttributeValue::Ints(ints()?),
        ("float", 1) => AttributeValue::Float(tensor.to_vec().ok()?[0]),
        ("floats", _) => AttributeValue::Floats(tensor.to_vec().ok()?),
        ("tensor", _) => tensor.into(),
        _ => return None,
    })
}
