use onnxsmith_graph::{Port, ValueId, quote_name};
use onnxsmith_ops::Place;

use crate::{Finding, Rule, Scope, Site};

pub(super) static RULE: Rule = Rule {
    name: "scalar-port",
    scope: Scope::Profile,
    manual: "\
An input or output of the model has no axis. The toolchain fails on such an input, and gives such an
output the shape `[1]`.

There is no fix that keeps the model's interface: export it with the shape `[1]`. If only an output is
at fault and your program reads just its element, pass `--ignore scalar-port`.",
    elsewhere: &[],
    find,
};

fn find(site: &Site) -> Option<Finding> {
    let (graph, name) = (site.graph, site.goal.name());
    let is_among = |ports: &[Port], value: ValueId| ports.iter().any(|port| port.value == value);
    let is_scalar_input = |value: ValueId| {
        site.facts[value].rank() == Ok(0)
            && site.facts[value].tensor().is_none()
            && is_among(&graph.main().inputs, value)
    };
    if let Some(index) = site.node.inputs.iter().position(|it| it.is_some_and(is_scalar_input)) {
        let finding = Finding::error(format!("{name} fails on an input that has no axis"));
        return Some(finding.label(Place::Input(index), "").note("export it with the shape [1]"));
    }
    let outputs = site.node.outputs.iter().zip(&site.reading.outputs);
    let mut scalars = outputs.filter_map(|(output, fact)| output.filter(|_| fact.rank() == Ok(0)));
    let output = quote_name(&graph[scalars.find(|&it| is_among(&graph.main().outputs, it))?].name);
    let finding = Finding::error(format!("{name} gives the output {output} the shape [1], not []"));
    Some(finding.note("if your program reads just its element, pass --ignore scalar-port"))
}
