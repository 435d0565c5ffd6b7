use onnxsmith_graph::ValueId;
use onnxsmith_ops::{FaultKind, Parameter, Signature};
use onnxsmith_rewrite::{Finding, FixKind, Rule, Scope, Site};
use onnxsmith_tensor::Tensor;

pub(super) static RULE: Rule = Rule {
    name: "blank-operand",
    scope: Scope::Always,
    manual: "\
An empty name leaves an optional input or output out. This node has one where that is not allowed: for
the `roi` or `scales` of a Resize before opset 13, or past the last operand that the operator has.

The fix is exact: Resize gets the empty tensor that stands for an unused input, and a surplus blank is
dropped.",
    elsewhere: &[],
    find,
};

fn find(site: &Site) -> Option<Finding> {
    let node = site.node;
    let fault = site.invalidity().filter(|fault| fault.kind == FaultKind::Form)?;
    let signature = Signature::of(node).ok()?;
    let has_surplus = |given: &[Option<ValueId>], parameters: &[Parameter]| {
        let is_list = parameters.last().is_some_and(|last| last.variadic);
        !is_list && given.len() > parameters.len() && given.last() == Some(&None)
    };
    let sides = (
        has_surplus(&node.inputs, &signature.inputs),
        has_surplus(&node.outputs, &signature.outputs),
    );
    if sides != (false, false) {
        let edit = site.amend(|_, node| {
            if sides.0 { &mut node.inputs } else { &mut node.outputs }.pop();
            Ok(())
        });
        return Some(Finding::of(fault).patch(FixKind::Exact, "dropped the blank", edit));
    }
    let says_how_large = node.input(2).or(node.input(3)).is_some();
    let blank = (1..3).find(|&index| node.input(index).is_none());
    blank.filter(|_| node.is("Resize") && signature.since == 11 && says_how_large)?;
    let edit = site.amend(|b, node| {
        let empty = b.constant(Tensor::vector(Vec::<f32>::new()));
        node.inputs[1..3].iter_mut().for_each(|input| *input = input.or(Some(empty)));
        Ok(())
    });
    Some(Finding::of(fault).patch(FixKind::Exact, "gave an empty tensor for each blank", edit))
}
