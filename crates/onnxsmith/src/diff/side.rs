//! One of the models of a comparison, ready to run.

use onnxsmith_graph::{BodyId, Graph, Node};
use onnxsmith_ops::interpreter::describe_node;
use onnxsmith_ops::{Call, Facts, FaultKind};
use onnxsmith_repair::check_structure;
use onnxsmith_rewrite::Diagnostic;

use super::classes::constant;
use crate::{Model, functions};

pub(super) fn is_random(graph: &Graph, node: &Node) -> bool {
    let trains = node.input(2).filter(|_| node.is("Dropout")).and_then(|it| constant(graph, it));
    Call::may_draw(node) && trains.is_none_or(|it| it.as_slice::<bool>() != Ok(&[false]))
}

pub(super) struct Side {
    /// What messages call it.
    label: &'static str,
    /// Sorted, with its functions inlined and its weights constant.
    pub(super) graph: Graph,
    /// A fault of the structure that leaves open what it computes.
    pub(super) flaw: Option<String>,
}

impl Side {
    pub(super) fn new(model: &Model, label: &'static str) -> Side {
        let mut model = model.0.clone();
        let mut found = Vec::from_iter(functions::inline(&mut model));
        found.extend(check_structure(&mut model));
        model.graph.freeze_weights();
        let flaw = found.into_iter().find(Diagnostic::blocks).map(|found| found.message);
        Side { label, graph: model.graph, flaw }
    }

    /// The Facts, or why the model computes nothing.
    pub(super) fn facts(&self) -> Result<Facts, String> {
        let invalid =
            |cause: &str| format!("{} is invalid (see `onnxsmith check`): {cause}", self.label);
        if let Some(flaw) = &self.flaw {
            return Err(invalid(flaw));
        }
        let (graph, mut facts) = (&self.graph, Facts::default());
        facts.enter(graph, BodyId::MAIN);
        for id in graph.nodes(BodyId::MAIN) {
            let reading = facts.infer(graph, id);
            let fault =
                reading.fault.filter(|it| it.is_invalid() && it.kind != FaultKind::UnknownOperator);
            if let Some(fault) = fault {
                return Err(invalid(&format!("{}: {fault}", describe_node(graph, &graph[id]))));
            }
            facts.record(&graph[id], reading.outputs);
        }
        Ok(facts)
    }
}
