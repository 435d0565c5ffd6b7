//! The [`Fact`] of every value of a graph.

use std::ops::Index;

use onnxsmith_graph::{BodyId, Graph, Node, Origin, ValueId};

use crate::{Call, Fact, Fault, FaultKind, Operands, Signature};

/// Facts come from the declared inputs and the weights alone: a stored `value_info` may be stale.
#[derive(Clone, Debug, Default)]
pub struct Facts {
    table: Vec<Fact>,
    unknown: Fact,
}

/// What inference made of one node. It goes as far as it can, so a faulty node may have a call.
#[derive(Clone, Debug, Default)]
pub struct Reading {
    pub call: Option<Call>,
    pub fault: Option<Fault>,
    /// One for each of the node's outputs.
    pub outputs: Vec<Fact>,
}

impl Reading {
    pub fn of<'a>(node: &Node, fact_of: impl Fn(ValueId) -> &'a Fact) -> Reading {
        let call = Call::read(node);
        let deduced = call
            .as_ref()
            .map_err(Fault::clone)
            .and_then(|call| call.with_facts(&fact_of, |inputs| call.operator.deduce(inputs)));
        let (mut outputs, mut fault) = match deduced {
            Ok(outputs) => (outputs, None),
            Err(fault) => {
                (Vec::new(), Some(fault).filter(|fault| fault.kind != FaultKind::Undecided))
            }
        };
        outputs.resize(node.outputs.len(), Fact::default());
        let is_misshapen = fault.as_ref().is_some_and(|fault| {
            matches!(fault.kind, FaultKind::Form | FaultKind::UnknownOperator)
        });
        if let (false, Ok(signature)) = (is_misshapen, Signature::of(node)) {
            let inputs = Operands(node.inputs.clone()).map(|&value| fact_of(value));
            for (index, fact) in outputs.iter_mut().enumerate() {
                fact.dtype = fact.dtype.or_else(|| signature.output_type(index, &inputs));
            }
            fault = signature.check_types(node, &inputs, &outputs).err().or(fault);
        }
        Reading { call: call.ok(), fault, outputs }
    }
}

impl Facts {
    /// Infers the main body, whose nodes must be sorted. Faults only make Facts weaker.
    pub fn of(graph: &Graph) -> Facts {
        let mut facts = Facts::default();
        facts.enter(graph, BodyId::MAIN);
        for node in graph.nodes(BodyId::MAIN) {
            let reading = facts.read(&graph[node]);
            facts.record(&graph[node], reading.outputs);
        }
        facts
    }

    /// Records what a body starts with: its inputs and its weights.
    pub fn enter(&mut self, graph: &Graph, body: BodyId) {
        for port in &graph[body].inputs {
            let mut fact = port.annotation.tensor_type().map(Fact::declared).unwrap_or_default();
            if body != BodyId::MAIN {
                // The shape of a loop's state may change from one pass to the next.
                fact.shape = None;
            }
            self.set(port.value, fact);
        }
        // A weight that is also an input can be overridden, so it is no constant.
        for value in
            graph.initializers(body).filter(|&value| graph[value].origin == Origin::Initializer)
        {
            if let Some(Ok(tensor)) =
                graph[value].initializer.as_ref().map(|stored| stored.tensor())
            {
                self.set(value, Fact::constant(tensor.clone()));
            }
        }
    }

    pub fn read(&self, node: &Node) -> Reading {
        Reading::of(node, |value| &self[value])
    }

    pub fn record(&mut self, node: &Node, outputs: Vec<Fact>) {
        for (value, fact) in node.outputs.iter().zip(outputs) {
            if let Some(value) = value {
                self.set(*value, fact);
            }
        }
    }

    pub fn set(&mut self, value: ValueId, fact: Fact) {
        if self.table.len() <= value.index() {
            self.table.resize(value.index() + 1, Fact::default());
        }
        self.table[value.index()] = fact;
    }
}

impl Index<ValueId> for Facts {
    type Output = Fact;
    fn index(&self, value: ValueId) -> &Fact {
        self.table.get(value.index()).unwrap_or(&self.unknown)
    }
}
