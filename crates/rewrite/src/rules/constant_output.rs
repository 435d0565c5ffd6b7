use onnxsmith_graph::quote_name;

use crate::{Finding, Rule, Scope, Site};

pub(super) static RULE: Rule = Rule {
    name: "constant-output",
    scope: Scope::Profile,
    manual: "\
An output does not depend on the inputs' values, and the toolchain drops it. The later outputs then move
up by one.

There is no fix that keeps the model's interface. Remove the output, or pass `--ignore constant-output`
if your program does without it.",
    elsewhere: &[],
    find,
};

fn find(site: &Site) -> Option<Finding> {
    let mut outputs = site.node.outputs.iter().zip(&site.reading.outputs);
    let ports = &site.graph.main().outputs;
    let port = outputs.find_map(|(output, fact)| {
        fact.tensor().and_then(|_| ports.iter().find(|port| Some(port.value) == *output))
    })?;
    let (name, output) = (site.goal.name(), quote_name(&site.graph[port.value].name));
    let finding = Finding::error(format!("{name} drops the output {output}, which is constant"));
    Some(finding.note("if your program does without it, pass --ignore constant-output"))
}
