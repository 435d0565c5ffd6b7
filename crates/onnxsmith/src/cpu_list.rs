//! Names the nodes of a result that its toolchain must not quantise.

use std::collections::HashMap;

use onnxsmith_graph::{BodyId, Graph};
use onnxsmith_ops::Facts;
use onnxsmith_rewrite::coordinate_nodes;

use crate::{Diagnostic, Error, Options, Report};

const CODE: &str = "quantised-coordinates";

/// Puts the list into the report, and gives a name to each of its nodes that needs one.
pub(crate) fn add(graph: &mut Graph, options: &Options, report: &mut Report) -> Result<(), Error> {
    let profile = options.validated_profile()?.filter(|_| !options.ignores(CODE));
    let Some((target, list)) = profile.and_then(|it| Some((&it.name, it.cpu_list.as_ref()?)))
    else {
        return Ok(());
    };
    let nodes = coordinate_nodes(graph, &Facts::of(graph));
    let mut bearers = HashMap::<_, usize>::new();
    graph
        .nodes(BodyId::MAIN)
        .for_each(|id| *bearers.entry(graph[id].name.clone()).or_default() += 1);
    for &id in &nodes {
        if !list.takes(&graph[id].name) || bearers[&graph[id].name] > 1 {
            let name = graph.fresh_name(&format!("coordinates{}", graph[id].op_type));
            graph.rename_node(id, name);
        }
        report.run_on_cpu.extend(list.names(&graph[id]));
    }
    if !nodes.is_empty() {
        let message = format!(
            "{target} may quantise the nodes that turn coordinates into masks or indices, which \
             gives wrong ones"
        );
        let advice =
            format!("give the toolchain the list that `fix` writes to *.{}", list.extension.0);
        report.diagnostics.push(Diagnostic::warning(CODE, message).note(advice));
    }
    Ok(())
}
