use onnxsmith_ops::operators::Unary;

use crate::{Finding, FixKind, Rule, Scope, Site};

pub(super) static RULE: Rule = Rule {
    name: "fusable-gelu",
    scope: Scope::Profile,
    manual: "\
Some importers recognise a Gelu that is spelled out with Erf, and fuse it into an operator that the
rest of their toolchain lacks or gets wrong.

The fix is exact: `Erf(x)` becomes `Neg(Erf(Neg(x)))`, which no importer recognises.",
    elsewhere: &[],
    find,
};

fn find(site: &Site) -> Option<Finding> {
    let call = site.valid_call().filter(|call| call.get() == Some(&Unary::Erf))?;
    // Importers differ in how much of the formula they check, so any `Erf(x) + y` counts.
    site.graph.consumers(site.node.output(0)?).find(|&consumer| site.graph[consumer].is("Add"))?;
    let x = call.value(0)?;
    let edit = site.replace(|b| {
        let negated = b.add(Unary::Neg, [x])?;
        let erf = b.add(Unary::Erf, [negated])?;
        b.add_all(Unary::Neg, [erf])
    });
    let message = format!(
        "{} would fuse this Erf and its neighbours into a Gelu, which it lacks or gets wrong",
        site.goal.name()
    );
    Some(Finding::error(message).patch(FixKind::Exact, "written as Neg(Erf(Neg(x)))", edit))
}
