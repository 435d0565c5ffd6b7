use onnxsmith_graph::Node;
use onnxsmith_ops::{Place, Signature};
use onnxsmith_rewrite::{Finding, FixKind, Rule, Scope, Site};

pub(super) static RULE: Rule = Rule {
    name: "empty-operand",
    scope: Scope::Always,
    manual: "\
An optional input is a tensor without elements where the operator needs some: the bias of a Conv, say,
or a bound of a Clip. Only the `roi` and `scales` of Resize may be left out in that way. PyTorch also
concatenates an empty list with tensors of any rank.

The fix is assumed: the input is left out.",
    elsewhere: &[],
    find,
};

fn find(site: &Site) -> Option<Finding> {
    let node = site.node;
    let is_empty =
        |index| site.input(index).is_some_and(|fact| fact.fixed_shape() == Some(vec![0]));
    // ONNX's checker passes this, and ONNX Runtime fails on it.
    let is_resize_by_scales = node.is("Resize") && is_empty(3);
    let fault = site.invalidity();
    let signature = Signature::of(node).ok().filter(|_| fault.is_some() || is_resize_by_scales)?;
    let may_go = |index| match node.op_type.as_str() {
        "Concat" => !(0..node.inputs.len()).all(is_empty),
        "Resize" => index == 3,
        _ => signature.input(index).is_some_and(|input| input.optional),
    };
    let idle: Vec<_> =
        (0..node.inputs.len()).filter(|&index| is_empty(index) && may_go(index)).collect();
    let finding = Finding::error(format!("this input of {} cannot be empty", node.op_type))
        .label(Place::Input(*idle.first()?), "no elements");
    let mut without: Node = node.clone();
    idle.iter().for_each(|&index| without.inputs[index] = None);
    let given = without.inputs.iter().rposition(Option::is_some).map_or(0, |last| last + 1);
    without.inputs.truncate(given);
    without.inputs.retain(|input| input.is_some() || !node.is("Concat"));
    if fault.is_some() && site.facts.read(&without).fault.as_ref() == fault {
        return None;
    }
    let edit = site.amend(|_, node| {
        *node = without;
        Ok(())
    });
    Some(finding.patch(FixKind::Assumed, "the empty tensor stands for a missing input", edit))
}
