use onnxsmith_graph::{BodyId, quote_name};

use crate::{Finding, Rule, Scope, Site};

pub(super) static RULE: Rule = Rule {
    name: "dynamic-axis",
    scope: Scope::Profile,
    manual: "\
A warning: the toolchain takes dynamic axes, but fails on some ordinary models that have one, in ways that
the profile cannot foresee. The diagnostic points at the first node.

Give `--input-shape` if your sizes are fixed, and otherwise compare the results in the toolchain.",
    elsewhere: &[],
    find,
};

fn find(site: &Site) -> Option<Finding> {
    (site.graph.first_node(BodyId::MAIN) == Some(site.id)).then_some(())?;
    let (target, input) = (site.goal.name(), quote_name(site.open_input()?));
    let message =
        format!("{target} is not reliable with dynamic axes, and the input {input} has one");
    Some(Finding::warning(message).note("if its shape is fixed in your use, give --input-shape"))
}
