//! What a target asks of a model as a whole.

use onnxsmith_graph::{BodyId, Graph, NodeId, quote_name};
use onnxsmith_ops::{Fact, Facts, Operands, Written};

use super::{Goal, Profile, Verdict};
use crate::Diagnostic;

impl Goal<'_> {
    /// An error for each input whose shape must be fixed, and is not.
    pub fn dynamic_inputs(&self, graph: &Graph, facts: &Facts) -> Vec<Diagnostic> {
        let inputs =
            graph.required_inputs().map(|port| (&graph[port.value].name, &facts[port.value]));
        let open =
            inputs.filter(|(_, fact)| self.needs_fixed_shapes() && fact.fixed_shape().is_none());
        open.map(|(name, fact)| {
            let sizes = fact
                .dims()
                .unwrap_or_default()
                .iter()
                .map(|dim| dim.size().map_or("N".to_owned(), |size| size.to_string()));
            let example =
                sizes.reduce(|all, size| format!("{all}x{size}")).unwrap_or("NxN".to_owned());
            let message = format!(
                "{} needs fixed shapes, and the input {} is {fact}",
                self.name(),
                quote_name(name)
            );
            Diagnostic::error("dynamic-input", message).note(format!(
                "give its shape with --input-shape {name}={example}, with a number for each N"
            ))
        })
        .collect()
    }

    /// Warnings for what the toolchain may yet refuse in a model that has no error.
    pub fn doubts(&self, graph: &Graph, facts: &Facts) -> Vec<Diagnostic> {
        let Some(profile) = self.profile else { return Vec::new() };
        let (name, mut doubts) = (&profile.name, Vec::new());
        let is_open = |&node: &NodeId| {
            graph[node]
                .outputs
                .iter()
                .flatten()
                .any(|&output| facts[output].fixed_shape().is_none())
        };
        if let Some(node) = graph.nodes(BodyId::MAIN).find(is_open).filter(|_| profile.fixed_shapes)
        {
            let message = format!(
                "{name} needs fixed shapes, and onnxsmith cannot show that they are from this node on"
            );
            doubts.push(Diagnostic::warning("unproven-shapes", message).at(
                graph,
                facts,
                node,
                &[],
            ));
        }
        let is_native = |node: NodeId| profile.verdict_on(graph, facts, node).is_native();
        if profile.needs_native_node && !graph.nodes(BodyId::MAIN).any(is_native) {
            let message = format!(
                "no node is documented to run on the accelerator of {name}, and it refuses a model of which none does"
            );
            doubts.push(Diagnostic::warning("nothing-to-accelerate", message));
        }
        doubts
    }
}

impl Profile {
    /// The verdict on a node of a graph whose Facts are current.
    pub fn verdict_on(&self, graph: &Graph, facts: &Facts, id: NodeId) -> Verdict {
        let node = &graph[id];
        let inputs = Operands(node.inputs.clone()).map(|&value| &facts[value]);
        let fact = |output: &Option<_>| output.map_or_else(Fact::default, |it| facts[it].clone());
        let outputs: Vec<_> = node.outputs.iter().map(fact).collect();
        self.verdict(&Written { node, inputs, outputs: &outputs })
    }
}
