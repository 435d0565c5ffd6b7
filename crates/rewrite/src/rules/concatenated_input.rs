use onnxsmith_graph::ValueId;
use onnxsmith_ops::Operands;
use onnxsmith_ops::operators::{Concat, Variadic};

use crate::{Finding, FixKind, Rule, Scope, Site};

pub(super) static RULE: Rule = Rule {
    name: "concatenated-input",
    scope: Scope::Profile,
    manual: "\
The toolchain lets the operands of a Concat write straight into its result. If they are only constants and
inputs of the model, it loses the inputs.

The fix is exact: an input passes through `Max(x, x)`, so that a node writes it.",
    elsewhere: &[],
    find,
};

fn find(site: &Site) -> Option<Finding> {
    let concat = *site.valid_call()?.get::<Concat>()?;
    let parts: Vec<_> = site.node.inputs.iter().flatten().copied().collect();
    let is_constant = |&part: &ValueId| site.facts[part].tensor().is_some();
    let is_given = |part: &ValueId| is_constant(part) || site.graph.producer(*part).is_none();
    (parts.iter().all(is_given) && parts.iter().any(is_constant)).then_some(())?;
    let position = parts.iter().position(|part| !is_constant(part))?;
    let edit = site.replace(|b| {
        let copy = b.add(Variadic::MAX, [parts[position]; 2])?;
        b.add_all(concat, Operands::from_iter(parts.clone()).with(position, Some(copy)))
    });
    let message = format!("{} loses an input that is joined only with constants", site.goal.name());
    Some(Finding::error(message).patch(FixKind::Exact, "copied it with Max(x, x)", edit))
}
