//! The model that is drawn, with what is known about it.

use std::collections::HashMap;

use onnxsmith::{Error, InputShape, NodeName};
use onnxsmith_graph::{BodyId, Graph, Model, NodeId, StoredTensor, ValueId, is_default_domain};
use onnxsmith_ops::{Fact, Facts};
use onnxsmith_repair::check_structure;

use crate::text::{count, shown};

pub(crate) struct Subject {
    /// As it was given, faults and all.
    model: Model,
    pub(crate) facts: Facts,
    /// The same handles, sorted, and under the names that findings use.
    mended: Graph,
    /// All nodes. Unless there is a cycle, each comes after those that it reads from.
    pub(crate) nodes: Vec<NodeId>,
    by_output: HashMap<String, Vec<NodeId>>,
    by_name: HashMap<String, NodeId>,
}

impl Subject {
    pub(crate) fn new(given: &onnxsmith::Model, shapes: &[InputShape]) -> Result<Subject, Error> {
        let model = given.inlined(shapes)?;
        let mut mended = model.clone();
        check_structure(&mut mended);
        mended.graph.freeze_weights();
        let mended = mended.graph;
        let mut nodes = model.graph.nodes_within(BodyId::MAIN);
        let places: HashMap<_, _> =
            mended.nodes_within(BodyId::MAIN).into_iter().zip(0..).collect();
        nodes.sort_by_cached_key(|node| places.get(node).copied().unwrap_or(usize::MAX));
        let (mut by_output, mut by_name) = (HashMap::<_, Vec<_>>::new(), HashMap::new());
        for graph in [&mended, &model.graph] {
            for &node in &nodes {
                let NodeName { name, output, .. } = NodeName::of(graph, node);
                output.into_iter().for_each(|it| by_output.entry(it).or_default().push(node));
                name.into_iter().for_each(|it| _ = by_name.entry(it).or_insert(node));
            }
        }
        Ok(Subject { facts: infer(&mended), model, mended, nodes, by_output, by_name })
    }

    pub(crate) fn graph(&self) -> &Graph {
        &self.model.graph
    }

    /// As in `104 nodes · opset 11`.
    pub(crate) fn outline(&self) -> String {
        let others = self.model.opsets.iter().filter(|import| !is_default_domain(&import.domain));
        let mut parts = vec![count(self.nodes.len(), "node")];
        // Groups do not count these, as they are not drawn.
        let constants = self.nodes.iter().filter(|&&node| self.is_operand(node)).count();
        parts[0].extend((constants > 0).then(|| format!(" ({constants} Constant)")));
        parts.extend(self.model.opset().map(|opset| format!("opset {opset}")));
        parts.extend(others.map(|import| format!("{} {}", import.domain, import.version)));
        shown(&parts.join(" · "))
    }

    /// The node whose first output has this name.
    pub(crate) fn giver(&self, output: &str) -> Option<NodeId> {
        self.by_output.get(output)?.first().copied()
    }

    /// Like [`giver`](Self::giver), and also for the names that rules make by adding to one.
    pub(crate) fn origin(&self, output: &str) -> Option<NodeId> {
        const MOST_SUFFIXES: usize = 8;
        let stems = output.rmatch_indices('_').map(|(end, _)| &output[..end]).take(MOST_SUFFIXES);
        std::iter::once(output).chain(stems).find_map(|name| self.giver(name))
    }

    /// The node of that name. For one that a rule has made, it is the node that the rule replaced.
    pub(crate) fn locate(&self, wanted: &NodeName) -> Option<NodeId> {
        /// Names may repeat without limit.
        const MOST_NAMESAKES: usize = 16;
        let output = wanted.output.as_deref().unwrap_or_default();
        let has_name = |node: &&NodeId| Some(&self.mended[**node].name) == wanted.name.as_ref();
        let givers = self.by_output.get(output).map_or(&[][..], Vec::as_slice);
        let giver = givers.iter().take(MOST_NAMESAKES).find(has_name).or(givers.first());
        (giver.or_else(|| self.by_name.get(wanted.name.as_ref()?)).copied())
            .or_else(|| self.origin(output))
    }

    /// What the file holds for a weight, or for the output of a Constant.
    pub(crate) fn stored(&self, value: ValueId) -> Option<&StoredTensor> {
        let graph = self.graph();
        graph[value].initializer.as_ref().or_else(|| {
            let node = Some(&graph[graph.producer(value)?]).filter(|node| node.is("Constant"))?;
            node.attributes.first()?.value.tensors().first()
        })
    }

    pub(crate) fn is_weight(&self, value: ValueId) -> bool {
        self.graph()[value].initializer.is_some()
            || self.graph().producer(value).is_some_and(|node| self.is_operand(node))
    }

    /// Whether the node is a Constant that is shown with its readers, as weights are.
    pub(crate) fn is_operand(&self, node: NodeId) -> bool {
        let (graph, node) = (self.graph(), &self.graph()[node]);
        let is_read = |value| graph.consumers(value).next().is_some() && !graph.is_output(value);
        node.is("Constant")
            && node.inputs.is_empty()
            && node.bodies().next().is_none()
            && matches!(node.outputs[..], [Some(value)] if is_read(value))
    }
}

/// Where a node cannot be read, only the model can tell what it gives.
fn infer(graph: &Graph) -> Facts {
    let ports = graph.value_info(BodyId::MAIN).chain(&graph.main().outputs);
    let declared: HashMap<_, _> =
        ports.filter_map(|port| Some((port.value, port.annotation.declared.as_ref()?))).collect();
    let mut facts = Facts::default();
    facts.enter(graph, BodyId::MAIN);
    for node in graph.nodes(BodyId::MAIN) {
        let mut reading = facts.infer(graph, node);
        for (value, fact) in graph[node].outputs.iter().zip(&mut reading.outputs) {
            let is_lost = reading.fault.is_some() && fact.shape.is_none();
            if let Some(declared) = value.and_then(|it| declared.get(&it)).filter(|_| is_lost) {
                *fact = Fact::of_type(declared);
            }
        }
        facts.record(&graph[node], reading.outputs);
    }
    facts
}
