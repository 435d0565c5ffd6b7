use crate::{Finding, Rule, Scope, Site};

pub(super) static RULE: Rule = Rule {
    name: "low-rank-output",
    scope: Scope::Profile,
    manual: "\
The toolchain has no tensor of fewer than two axes. It returns a scalar as 1x1, and a vector as a matrix
of one column or row.

No model can give the declared shape there. The elements are right, so if your program flattens the output,
pass `--ignore low-rank-output`.",
    elsewhere: &[],
    find,
};

fn find(site: &Site) -> Option<Finding> {
    let mut outputs = site.node.outputs.iter().zip(&site.reading.outputs);
    let (_, fact) = outputs.find(|(output, fact)| {
        fact.rank().is_ok_and(|rank| rank < 2)
            && site.graph.main().outputs.iter().any(|port| Some(port.value) == **output)
    })?;
    let message = format!("{} returns the output {fact} as a matrix", site.goal.name());
    Some(Finding::error(message).note("if your program flattens it, pass --ignore low-rank-output"))
}
