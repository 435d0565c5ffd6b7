use onnxsmith_ops::operators::Cast;

use super::untruncated_integer::truncate_cast;
use crate::{Finding, FixKind, Rule, Scope, Site};

pub(super) static RULE: Rule = Rule {
    name: "dropped-cast",
    scope: Scope::Profile,
    manual: "\
The toolchain's optimiser merges a Cast from a float to an integer with the Cast after it, so
`x.long().float()` keeps its fraction.

The fix is exact: Floor drops the fraction first.",
    elsewhere: &[],
    find,
};

fn find(site: &Site) -> Option<Finding> {
    site.valid_call()?.get::<Cast>()?;
    site.graph.consumers(site.node.output(0)?).find(|&reader| site.graph[reader].is("Cast"))?;
    let message = format!("{} would skip this Cast, and keep the fraction", site.goal.name());
    Some(Finding::error(message).patch(
        FixKind::Exact,
        "dropped it with Floor",
        truncate_cast(site)?,
    ))
}
