//! Writes out the nodes of subgraphs in place of the node that holds them.
//!
//! The copies keep their operators and opsets, and the rules lower them afterwards.

mod branches;
mod passes;
mod safety;

use std::collections::HashMap;

use onnxsmith_ambient::limits::UNROLLED_NODES;
use onnxsmith_graph::{BodyId, Graph, Node, NodeId, ValueId};
use onnxsmith_ops::operators::{Concat, If, Loop, Scan, SequenceMap, Unsqueeze};
use onnxsmith_ops::{Builder, Call, Fact, Operands, Reading, Result, ensure, fault};
use onnxsmith_tensor::{DType, Tensor};

use crate::{Edit, Site};

/// The inputs or the outputs of a node.
type Slots = Vec<Option<ValueId>>;

/// For the values of the subgraphs being written out, their copies.
type Copies = HashMap<ValueId, ValueId>;

struct Dissolver<'b, 'a> {
    graph: &'b Graph,
    b: &'b mut Builder<'a>,
    copies: Copies,
    /// The outputs of each node for the inputs that it has had, so that no pass repeats another's.
    repeats: HashMap<(NodeId, Slots), Slots>,
    nodes_left: usize,
    /// The nodes being written now might not have run in the original.
    is_speculative: bool,
    has_exact_where: bool,
}

/// Replaces a node that has subgraphs by nodes that have none.
pub(crate) fn dissolve(site: &Site) -> Result<Edit> {
    site.replace(|b| {
        let mut dissolver = Dissolver {
            graph: site.graph,
            b,
            copies: Copies::new(),
            repeats: HashMap::new(),
            nodes_left: UNROLLED_NODES.get(),
            is_speculative: false,
            has_exact_where: has_exact_where(site),
        };
        dissolver.control(site.node)
    })
}

/// A toolchain that computes Where as products does not take it with an infinite operand.
fn has_exact_where(site: &Site) -> bool {
    let condition = Fact::new(DType::Bool, Vec::new());
    let infinity = Fact::constant(Tensor::scalar(f32::INFINITY));
    site.goal.takes("Where", [&condition, &infinity, &infinity])
}

impl Dissolver<'_, '_> {
    /// The outputs of a node with subgraphs, whose inputs are copies already.
    fn control(&mut self, node: &Node) -> Result<Vec<ValueId>> {
        let call = Call::read(node)?;
        let inputs = self.b.operands(&call);
        if let Some(branches) = call.get::<If>() {
            self.branch(branches, inputs[0])
        } else if let Some(repeat) = call.get::<Loop>() {
            self.repeat(repeat, &inputs)
        } else if let Some(scan) = call.get::<Scan>() {
            self.scan(scan, &inputs)
        } else if let Some(map) = call.get::<SequenceMap>() {
            self.map(map, &inputs)
        } else {
            Err(fault!(Unsupported, "the subgraphs of {} cannot be written out", node.op_type))
        }
    }

    /// One pass through a subgraph.
    fn pass(&mut self, body: BodyId, inputs: &[ValueId]) -> Result<Vec<ValueId>> {
        let graph = self.graph;
        for weight in graph.initializers(body) {
            if let (false, Some(stored)) =
                (self.copies.contains_key(&weight), &graph[weight].initializer)
            {
                let tensor = stored.tensor().map_err(|cause| fault!(Unsupported, "{cause}"))?;
                self.copies.insert(weight, self.b.constant(tensor.clone()));
            }
        }
        self.spend()?;
        let ports = graph[body].inputs.iter().map(|port| port.value);
        self.copies.extend(ports.zip(inputs.iter().copied()));
        for id in graph.nodes(body) {
            self.spend()?;
            let copies = self.copy(id)?;
            let pairs = graph[id].outputs.iter().zip(copies);
            self.copies.extend(pairs.filter_map(|(old, new)| old.zip(new)));
        }
        Ok(graph[body].outputs.iter().map(|port| self.copy_of(port.value)).collect())
    }

    fn spend(&mut self) -> Result<()> {
        ensure!(self.nodes_left > 0, Unsupported, "its passes come to over {UNROLLED_NODES}");
        self.nodes_left -= 1;
        Ok(())
    }

    /// A value from outside stands for itself.
    fn copy_of(&self, value: ValueId) -> ValueId {
        self.copies.get(&value).copied().unwrap_or(value)
    }

    fn copy(&mut self, id: NodeId) -> Result<Slots> {
        let mut node = self.graph[id].clone();
        node.inputs.iter_mut().flatten().for_each(|input| *input = self.copy_of(*input));
        if node.bodies().next().is_some() {
            let inner = |fault| fault!(Unsupported, "at the {} inside it, {fault}", node.op_type);
            return Ok(self.control(&node).map_err(inner)?.into_iter().map(Some).collect());
        }
        if node.is("Identity") {
            return Ok(node.inputs);
        }
        let key = (id, node.inputs.clone());
        if let Some(outputs) = self.repeats.get(&key) {
            return Ok(outputs.clone());
        }
        let reading = Reading::of(&node, |value| self.b.fact(value));
        ensure!(
            !Call::may_draw(&node),
            Unsupported,
            "its {} would draw other numbers",
            node.op_type
        );
        if self.is_speculative {
            safety::check(&node, &reading, self.b).map_err(|cause| {
                let name = &node.op_type;
                fault!(Unsupported, "its {name} could fail where it did not run before: {cause}")
            })?;
        }
        let outputs = self.b.adopt(node)?;
        // An operator that is not known may have a state.
        if reading.call.is_some() {
            self.repeats.insert(key, outputs.clone());
        }
        Ok(outputs)
    }

    fn declared_input(&self, body: BodyId, index: usize) -> Fact {
        let port = self.graph[body].inputs.get(index);
        port.and_then(|port| port.annotation.declared.as_ref())
            .map(Fact::of_type)
            .unwrap_or_default()
    }
}

/// Tensors of one shape, side by side on a new axis.
pub(crate) fn stack(b: &mut Builder, parts: &[ValueId], axis: i64) -> Result<ValueId> {
    ensure!(!parts.is_empty(), Unsupported, "it has nothing to gather");
    let axes = b.ints(&[axis]);
    let parts = parts.iter().map(|&part| b.add(Unsqueeze, [part, axes]));
    match parts.collect::<Result<Vec<_>>>()?[..] {
        [only] => Ok(only),
        ref parts => b.add(Concat { axis }, parts.iter().copied().collect::<Operands<_>>()),
    }
}
