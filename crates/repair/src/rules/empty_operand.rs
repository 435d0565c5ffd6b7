use onnxsmith_graph::Node;
use onnxsmith_ops::{Place, Signature};
use onnxsmith_rewrite::{Finding, FixKind, Rule, Scope, Site};

pub(super) static RULE: Rule = Rule {
    name: "empty-operand",
    scope: Scope::Always,
    manual: "\
An optional input is a tensor without elements where the operator needs some: the bias of a Conv, say,
or a bound of a Clip. Only a few operators, such as Resize, take that for a missing input.

The fix is assumed: the input is left out.",
    elsewhere: &[],
    find,
};

fn find(site: &Site) -> Option<Finding> {
    let node = site.node;
    let fault = site.invalidity()?;
    let signature = Signature::of(node).ok()?;

    let is_idle = |&index: &usize| {
        signature.input(index).is_some_and(|input| input.optional)
            && site.input(index).is_some_and(|fact| fact.fixed_shape() == Some(vec![0]))
    };
    let idle: Vec<_> = (0..node.inputs.len()).filter(is_idle).collect();
    let finding = Finding::error(&fault.message).label(Place::Input(*idle.first()?), "no elements");
    let mut without: Node = node.clone();
    idle.iter().for_each(|&index| without.inputs[index] = None);
    while without.inputs.last() == Some(&None) {
        without.inputs.pop();
    }
    if site.facts.read(&without).fault.as_ref() == Some(fault) {
        return None;
    }
    let edit = site.amend(|_, node| {
        *node = without;
        Ok(())
    });
    Some(finding.patch(FixKind::Assumed, "the empty tensor stands for a missing input", edit))
}
