//! The [`Fact`] of every value of a graph.

use std::ops::Index;

use onnxsmith_graph::{BodyId, Graph, Node, NodeId, Origin, ValueId};

use crate::{BodyFacts, Call, Fact, Fault, FaultKind, Operands, Result, Signature, ensure};

/// Each level of nested loops multiplies the passes, so inference gives up after this many for
/// each node.
const MOST_VISITS_PER_NODE: usize = 256;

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
    /// What inference lacked, if it had to stop at a node without a fault.
    pub doubt: Option<String>,
    /// One for each of the node's outputs.
    pub outputs: Vec<Fact>,
}

impl Reading {
    /// Reads a node without looking into its subgraphs.
    pub fn of<'a>(node: &Node, fact_of: impl Fn(ValueId) -> &'a Fact) -> Reading {
        let call = Call::read(node);
        let deduced = call
            .as_ref()
            .map_err(Fault::clone)
            .and_then(|call| call.with_facts(&fact_of, |inputs| call.operator.deduce(inputs)));
        Reading::conclude(node, call.ok(), deduced, fact_of)
    }

    fn conclude<'a>(
        node: &Node,
        call: Option<Call>,
        deduced: Result<Vec<Fact>>,
        fact_of: impl Fn(ValueId) -> &'a Fact,
    ) -> Reading {
        let (mut outputs, mut fault) = match deduced {
            Ok(outputs) => (outputs, None),
            Err(fault) => (Vec::new(), Some(fault)),
        };
        let doubt = fault.take_if(|fault| fault.kind == FaultKind::Undecided);
        outputs.resize(node.outputs.len(), Fact::default());
        let is_misshapen = fault.as_ref().is_some_and(|fault| {
            matches!(fault.kind, FaultKind::Form | FaultKind::UnknownOperator)
        });
        if let (false, Ok(signature)) = (is_misshapen, Signature::of(node)) {
            let inputs = Operands(node.inputs.clone()).map(|&value| fact_of(value));
            for (index, fact) in outputs.iter_mut().enumerate() {
                if fact.container.is_none() {
                    fact.dtype = fact.dtype.or_else(|| signature.output_type(index, &inputs));
                }
            }
            fault = signature.check_types(node, &inputs, &outputs).err().or(fault);
        }
        Reading { call, fault, doubt: doubt.map(|doubt| doubt.message), outputs }
    }
}

impl Facts {
    /// Infers a graph whose nodes are sorted. Faults only make Facts weaker.
    pub fn of(graph: &Graph) -> Facts {
        let mut facts = Facts::default();
        facts.enter(graph, BodyId::MAIN);
        for node in graph.nodes(BodyId::MAIN) {
            let reading = facts.infer(graph, node);
            facts.record(&graph[node], reading.outputs);
        }
        facts
    }

    /// Records what a body starts with: its weights and, for the main one, its inputs. Those of a
    /// subgraph come from [`infer`](Self::infer).
    pub fn enter(&mut self, graph: &Graph, body: BodyId) {
        for (index, port) in graph[body].inputs.iter().enumerate().filter(|_| body == BodyId::MAIN)
        {
            self.set(port.value, declared_input(graph, body, index));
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

    /// Reads a node without looking into its subgraphs.
    pub fn read(&self, node: &Node) -> Reading {
        Reading::of(node, |value| &self[value])
    }

    /// Reads a node, and records the Facts of all that its subgraphs hold.
    pub fn infer(&mut self, graph: &Graph, node: NodeId) -> Reading {
        onnxsmith_kernels::interrupt::checkpoint();
        Walk::through(self, graph, graph[node].bodies()).node(node)
    }

    /// The Facts of a subgraph's outputs. Those of the values that it captures must be recorded.
    pub(crate) fn infer_body(
        &mut self,
        graph: &Graph,
        body: BodyId,
        inputs: Vec<Fact>,
    ) -> Result<Vec<Fact>> {
        Walk::through(self, graph, [body].into_iter()).infer(body, inputs)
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

pub(crate) fn declared_input(graph: &Graph, body: BodyId, index: usize) -> Fact {
    let declared = graph[body].inputs.get(index).and_then(|port| port.annotation.declared.as_ref());
    declared.map(Fact::of_type).unwrap_or_default()
}

/// Checks that a subgraph takes so many inputs. Below IR version 4 its weights follow them.
pub(crate) fn check_input_count(graph: &Graph, body: BodyId, given: usize) -> Result<()> {
    let ports = &graph[body].inputs;
    let needed = ports.iter().rposition(|port| graph[port.value].initializer.is_none());
    ensure!(
        (needed.map_or(0, |last| last + 1)..=ports.len()).contains(&given),
        Form,
        "its subgraph has {} inputs, and needs {given}",
        ports.len()
    );
    Ok(())
}

/// Inference below one node.
struct Walk<'a> {
    facts: &'a mut Facts,
    graph: &'a Graph,
    visits_left: usize,
}

impl<'a> Walk<'a> {
    fn through(
        facts: &'a mut Facts,
        graph: &'a Graph,
        bodies: impl Iterator<Item = BodyId>,
    ) -> Walk<'a> {
        let nodes: usize = bodies.map(|body| graph.nodes_within(body).len() + 1).sum();
        Walk { facts, graph, visits_left: nodes * MOST_VISITS_PER_NODE }
    }

    fn node(&mut self, id: NodeId) -> Reading {
        let node = &self.graph[id];
        if node.bodies().next().is_none() {
            return self.facts.read(node);
        }
        let call = Call::read(node);
        let deduced = call.as_ref().map_err(Fault::clone).and_then(|call| {
            let inputs = call
                .with_facts(|value| &self.facts[value], |inputs| inputs.map(|&fact| fact.clone()));
            call.operator.output_facts_with(&inputs.map(|fact| fact), self)
        });
        if deduced.is_err() {
            node.bodies().for_each(|body| self.forget(body));
        }
        Reading::conclude(node, call.ok(), deduced, |value| &self.facts[value])
    }

    /// Drops Facts that may hold for the first pass only.
    fn forget(&mut self, body: BodyId) {
        for (index, port) in self.graph[body].inputs.iter().enumerate() {
            self.facts.set(port.value, self.declared(body, index).shapeless());
        }
        for node in self.graph.nodes(body).map(|node| &self.graph[node]) {
            self.facts.record(node, vec![Fact::default(); node.outputs.len()]);
            node.bodies().for_each(|inner| self.forget(inner));
        }
    }
}

impl BodyFacts for Walk<'_> {
    fn infer(&mut self, body: BodyId, inputs: Vec<Fact>) -> Result<Vec<Fact>> {
        let graph = self.graph;
        check_input_count(graph, body, inputs.len())?;
        self.facts.enter(graph, body);
        let mut inputs = inputs.into_iter();
        for (index, port) in graph[body].inputs.iter().enumerate() {
            let weight = || Some(graph[port.value].initializer.as_ref()?.tensor().ok()?.clone());
            let fact = inputs.next().or_else(|| weight().map(Fact::constant));
            let fact = fact.filter(|fact| *fact != Fact::default());
            self.facts.set(port.value, fact.unwrap_or(self.declared(body, index).shapeless()));
        }
        for node in graph.nodes(body) {
            ensure!(self.visits_left > 0, Undecided, "its loops are nested too deeply");
            self.visits_left -= 1;
            let outputs = self.node(node).outputs;
            self.facts.record(&graph[node], outputs);
        }
        Ok(graph[body].outputs.iter().map(|port| self.facts[port.value].clone()).collect())
    }

    fn declared(&self, body: BodyId, input: usize) -> Fact {
        declared_input(self.graph, body, input)
    }
}
