use onnxsmith_ops::operators::Where;

use crate::{Finding, Rule, Scope, Site};

pub(super) static RULE: Rule = Rule {
    name: "negated-condition",
    scope: Scope::FixedShapes,
    manual: "\
Turns `Where(Not(c), a, b)` into `Where(c, b, a)`. The expansion of IsNaN leaves this pattern.

The change is exact, and is not reported.",
    elsewhere: &[],
    find,
};

fn find(site: &Site) -> Option<Finding> {
    let call = site.valid_call().filter(|call| call.get::<Where>().is_some())?;
    let producer = site
        .graph
        .producer(call.value(0)?)
        .filter(|&node| site.graph.body_of(node) == site.graph.body_of(site.id))?;
    let negation = &site.graph[producer];
    let operands =
        [negation.input(0).filter(|_| negation.is("Not"))?, call.value(2)?, call.value(1)?];
    site.replace(|b| b.add_all(Where, operands)).ok().map(Finding::tidy)
}
