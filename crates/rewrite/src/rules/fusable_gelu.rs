use onnxsmith_graph::Node;
use onnxsmith_ops::operators::Unary;

use crate::{Finding, FixKind, Rule, Scope, Site};

pub(super) static RULE: Rule = Rule {
    name: "fusable-gelu",
    scope: Scope::Profile,
    manual: "\
Some importers recognise a Gelu that is spelled out with Erf or Tanh, and fuse it into an operator that the
rest of their toolchain lacks or gets wrong.

The fix is exact: `Erf(x)` becomes `Neg(Erf(Neg(x)))`, which no importer recognises, and Tanh likewise.",
    elsewhere: &[],
    find,
};

fn find(site: &Site) -> Option<Finding> {
    let call = site.valid_call()?;
    let curve = *call.get::<Unary>().filter(|it| [Unary::Erf, Unary::Tanh].contains(it))?;
    // Importers differ in how much of the formula they check, so any `Erf(x) + y` counts.
    let is_shift = |sum: &Node| {
        let adds_one = sum.inputs.iter().flatten().any(|&it| site.facts[it].scalar() == Some(1.0));
        sum.is("Add") && (curve == Unary::Erf || adds_one)
    };
    site.graph.consumers(site.node.output(0)?).find(|&consumer| is_shift(&site.graph[consumer]))?;
    let x = call.value(0)?;
    let edit = site.replace(|b| {
        let negated = b.add(Unary::Neg, [x])?;
        let mirrored = b.add(curve, [negated])?;
        b.add_all(Unary::Neg, [mirrored])
    });
    let name = &site.node.op_type;
    let message = format!(
        "{} would fuse this {name} and its neighbours into a Gelu, which it lacks or gets wrong",
        site.goal.name()
    );
    Some(Finding::error(message).patch(
        FixKind::Exact,
        format!("written as Neg({name}(Neg(x)))"),
        edit,
    ))
}
