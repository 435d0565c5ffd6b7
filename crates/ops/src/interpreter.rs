//! The eager interpreter: node by node, with no rewrite. It is the oracle for everything else.

use std::collections::HashMap;
use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};

use onnxsmith_graph::{BodyId, Graph, Node, NodeId, ValueId};
use onnxsmith_tensor::Tensor;

use crate::{Call, Context, Fault, Result, fault};

/// The tensors of a run, by value.
pub type Tensors = HashMap<ValueId, Tensor>;

/// A fault, and the node at which it stopped a run.
#[derive(Clone, Debug)]
pub struct RunError {
    pub node: String,
    pub fault: Fault,
}

impl RunError {
    pub fn new(graph: &Graph, node: &Node, fault: Fault) -> RunError {
        RunError { node: describe_node(graph, node), fault }
    }
}

impl fmt::Display for RunError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.node, self.fault)
    }
}

impl std::error::Error for RunError {}

/// How a message names a node: by its name, or else by its first output.
pub fn describe_node(graph: &Graph, node: &Node) -> String {
    let op_type = node.op_type.escape_debug();
    match node.outputs.iter().flatten().next() {
        Some(&output) if node.name.is_empty() => {
            format!("the {op_type} that gives {:?}", graph[output].name)
        }
        _ => format!("the {op_type} node {:?}", node.name),
    }
}

/// The context for one node. Its random stream depends on the name of its output, which a rewrite
/// keeps, and not on its position, which a rewrite changes.
pub fn node_context<'a>(context: &Context<'a>, graph: &Graph, node: &Node) -> Context<'a> {
    let mut hasher = DefaultHasher::new();
    (context.seed, node.output(0).map(|output| &graph[output].name)).hash(&mut hasher);
    Context { seed: hasher.finish(), ..*context }
}

/// A value's tensor: the one given or computed, or else its weight.
pub fn look_up(graph: &Graph, tensors: &Tensors, value: ValueId) -> Option<Tensor> {
    tensors.get(&value).or_else(|| graph[value].initializer.as_ref()?.tensor().ok()).cloned()
}

/// Computes one node from the tensors so far.
pub fn eval_node(
    graph: &Graph,
    node: &Node,
    tensors: &Tensors,
    context: &Context,
) -> Result<Vec<Tensor>> {
    let call = Call::read(node)?;
    let inputs = call.tensors(|value| look_up(graph, tensors, value))?;
    call.operator.run(&inputs, &node_context(context, graph, node))
}

/// Runs the main body, whose nodes must be sorted, and returns its outputs.
pub fn run(graph: &Graph, mut inputs: Tensors, context: &Context) -> Result<Vec<Tensor>, RunError> {
    run_with(graph, &mut inputs, false, |node, tensors| {
        eval_node(graph, &graph[node], tensors, context)
    })
}

/// Like [`run`], but `eval` computes each node, and `keep_all` leaves every tensor in `tensors`.
pub fn run_with(
    graph: &Graph,
    tensors: &mut Tensors,
    keep_all: bool,
    mut eval: impl FnMut(NodeId, &Tensors) -> Result<Vec<Tensor>>,
) -> Result<Vec<Tensor>, RunError> {
    let mut last_reader = HashMap::new();
    for node in graph.nodes(BodyId::MAIN).filter(|_| !keep_all) {
        last_reader.extend(
            graph
                .reads(node)
                .into_iter()
                .filter(|&value| !graph.is_output(value))
                .map(|value| (value, node)),
        );
    }
    for node in graph.nodes(BodyId::MAIN) {
        let outputs =
            eval(node, tensors).map_err(|fault| RunError::new(graph, &graph[node], fault))?;
        tensors.extend(
            graph[node]
                .outputs
                .iter()
                .zip(outputs)
                .filter_map(|(value, tensor)| Some(((*value)?, tensor))),
        );
        for value in
            graph.reads(node).into_iter().filter(|value| last_reader.get(value) == Some(&node))
        {
            tensors.remove(&value);
        }
    }
    let output = |value: ValueId| {
        look_up(graph, tensors, value).ok_or_else(|| RunError {
            node: format!("the output {:?}", graph[value].name),
            fault: fault!(Undecided, "it has no value"),
        })
    };
    graph.main().outputs.iter().map(|port| output(port.value)).collect()
}
