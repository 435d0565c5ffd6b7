//! The eager interpreter: node by node, with no rewrite. It is the oracle for everything else.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::rc::Rc;

use onnxsmith_ambient::limits::LOOP_PASSES;
use onnxsmith_graph::{BodyId, Graph, Node, NodeId, ValueId};
use onnxsmith_kernels::interrupt::checkpoint;
use onnxsmith_tensor::{Datum, Tensor};

use crate::facts::{check_input_count, declared_input};
use crate::{
    AnyOperator, Call, Context, Fact, Facts, Fault, Operands, Result, Scope, ensure, fault,
};

/// The data of a run, by value.
pub type Values = HashMap<ValueId, Datum>;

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

fn mixed(seed: u64, more: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    (seed, more).hash(&mut hasher);
    hasher.finish()
}

/// The context for one node. Its random stream depends on the name of its output, or of the one
/// for which it stands, and not on its position, which a rewrite changes.
pub(crate) fn node_context<'a>(context: &Context<'a>, graph: &Graph, node: &Node) -> Context<'a> {
    let name = node.stands_for.as_ref().or(node.output(0).map(|output| &graph[output].name));
    Context { seed: mixed(context.seed, name), ..*context }
}

/// A value's data: what was given or computed, or else its weight.
pub fn look_up(graph: &Graph, values: &Values, value: ValueId) -> Option<Datum> {
    let weight = || Some(graph[value].initializer.as_ref()?.tensor().ok()?.clone().into());
    values.get(&value).cloned().or_else(weight)
}

/// Runs the main body, whose nodes must be sorted, and returns its outputs.
pub fn run(graph: &Graph, inputs: Values, context: &Context) -> Result<Vec<Datum>, RunError> {
    Interpreter::new(graph, inputs, *context, &mut ()).run()
}

/// Follows a run, and may end it.
pub trait Watch {
    /// Comes before each node.
    fn begin_node(&mut self) -> Result<()> {
        Ok(())
    }

    /// Comes before each pass through a subgraph, and may have another run in its place.
    fn begin_pass(&mut self, body: BodyId) -> Result<BodyId> {
        Ok(body)
    }

    /// Comes before an operator computes with tensors.
    fn permit(
        &mut self,
        _: &dyn AnyOperator,
        _inputs: &Operands<&Fact>,
        _outputs: &[Fact],
    ) -> Result<()> {
        Ok(())
    }

    /// Gives the outputs of a node that cannot be read.
    fn stand_in(
        &mut self,
        _node: NodeId,
        _: &Values,
        _seed: u64,
        fault: Fault,
    ) -> Result<Vec<Datum>> {
        Err(fault)
    }

    /// Comes after each node.
    fn observe(&mut self, _node: NodeId, _outputs: &[Datum]) {}
}

impl Watch for () {}

pub struct Interpreter<'a> {
    graph: &'a Graph,
    context: Context<'a>,
    watch: &'a mut dyn Watch,
    pub values: Values,
    /// Leaves every value in `values`: of a subgraph, those of its last pass.
    pub keeps_all: bool,
    pub programs: Programs,
    passes: u64,
}

/// The bodies of one graph that have been read. Its runs can share them, through clones.
#[derive(Clone, Default)]
pub struct Programs(Rc<RefCell<HashMap<BodyId, Rc<[Instruction]>>>>);

impl Programs {
    fn of(&self, graph: &Graph, body: BodyId) -> Rc<[Instruction]> {
        self.0.borrow_mut().entry(body).or_insert_with(|| program(graph, body)).clone()
    }
}

/// A node that has been read once, for all passes.
struct Instruction {
    node: NodeId,
    call: Result<Call>,
    /// The values of its body that no later node reads.
    frees: Vec<ValueId>,
}

fn program(graph: &Graph, body: BodyId) -> Rc<[Instruction]> {
    let mut last_reader = HashMap::new();
    for node in graph.nodes(body) {
        let touched =
            graph.reads(node).into_iter().chain(graph[node].outputs.iter().flatten().copied());
        last_reader.extend(touched.map(|value| (value, node)));
    }
    graph[body].outputs.iter().for_each(|port| _ = last_reader.remove(&port.value));
    let mut frees: HashMap<NodeId, Vec<ValueId>> = HashMap::new();
    for (value, node) in last_reader.into_iter().filter(|&(value, _)| graph[value].body == body) {
        frees.entry(node).or_default().push(value);
    }
    let instruction = |node| {
        let frees = frees.remove(&node).unwrap_or_default();
        Instruction { node, call: Call::read(&graph[node]), frees }
    };
    graph.nodes(body).map(instruction).collect()
}

impl<'a> Interpreter<'a> {
    pub fn new(
        graph: &'a Graph,
        values: Values,
        context: Context<'a>,
        watch: &'a mut dyn Watch,
    ) -> Interpreter<'a> {
        let programs = Programs::default();
        Interpreter { graph, context, watch, values, keeps_all: false, programs, passes: 0 }
    }

    /// Runs the main body, whose nodes must be sorted, and returns its outputs.
    pub fn run(&mut self) -> Result<Vec<Datum>, RunError> {
        self.run_body(BodyId::MAIN)
    }

    fn run_body(&mut self, body: BodyId) -> Result<Vec<Datum>, RunError> {
        let graph = self.graph;
        let program = self.programs.of(graph, body);
        for Instruction { node, call, frees } in program.iter() {
            if body == BodyId::MAIN {
                self.passes = 0;
            }
            let outputs = self.eval_read(*node, call);
            let outputs = outputs.map_err(|fault| RunError::new(graph, &graph[*node], fault))?;
            self.watch.observe(*node, &outputs);
            let given = graph[*node].outputs.iter().zip(outputs);
            self.values.extend(given.filter_map(|(value, datum)| Some(((*value)?, datum))));
            if !self.keeps_all {
                frees.iter().for_each(|value| _ = self.values.remove(value));
            }
        }
        let output = |value: ValueId| {
            look_up(graph, &self.values, value).ok_or_else(|| RunError {
                node: format!("the output {:?}", graph[value].name),
                fault: fault!(Undecided, "it has no value"),
            })
        };
        graph[body].outputs.iter().map(|port| output(port.value)).collect()
    }

    /// Computes a node of the graph from `values`.
    pub fn eval_node(&mut self, node: NodeId) -> Result<Vec<Datum>> {
        self.eval_read(node, &Call::read(&self.graph[node]))
    }

    fn eval_read(&mut self, id: NodeId, call: &Result<Call>) -> Result<Vec<Datum>> {
        let node = &self.graph[id];
        match call {
            Ok(call) => self.eval(node, call),
            Err(fault) => {
                let seed = node_context(&self.context, self.graph, node).seed;
                self.watch.stand_in(id, &self.values, seed, fault.clone())
            }
        }
    }

    /// Computes a node, which need not be in the graph, from `values`.
    pub fn eval(&mut self, node: &Node, call: &Call) -> Result<Vec<Datum>> {
        checkpoint();
        self.watch.begin_node()?;
        let inputs = call.tensors(|value| look_up(self.graph, &self.values, value))?;
        let operator = &*call.operator;
        if operator.is_on_data() {
            return operator
                .compute_data(&inputs, &mut Passes { interpreter: self, node, done: 0 });
        }
        if let Some(other) = inputs.iter().find(|datum| datum.as_tensor().is_none()) {
            return Err(fault!(Type, "it takes tensors, and is given {}", other.kind()));
        }
        let tensors: Operands<Tensor> =
            inputs.map(|datum| datum.as_tensor().expect("checked above").clone());
        let context = node_context(&self.context, self.graph, node);
        let outputs = operator.run_if(&tensors, &context, |inputs, outputs| {
            self.watch.permit(operator, inputs, outputs)
        })?;
        Ok(outputs.into_iter().map(Datum::from).collect())
    }
}

/// The passes of one node through its subgraphs.
struct Passes<'i, 'a> {
    interpreter: &'i mut Interpreter<'a>,
    node: &'i Node,
    done: u64,
}

impl Scope for Passes<'_, '_> {
    fn context(&self) -> Context<'_> {
        node_context(&self.interpreter.context, self.interpreter.graph, self.node)
    }

    fn run(&mut self, body: BodyId, inputs: Vec<Datum>) -> Result<Vec<Datum>> {
        let Interpreter { graph, context, .. } = *self.interpreter;
        let interpreter = &mut *self.interpreter;
        checkpoint();
        interpreter.passes += 1;
        ensure!(
            interpreter.passes <= LOOP_PASSES.get() as u64,
            Unsupported,
            "it passes {LOOP_PASSES}"
        );
        let body = interpreter.watch.begin_pass(body)?;
        check_input_count(graph, body, inputs.len())?;
        if interpreter.keeps_all {
            // A branch that this pass leaves out must not show the values of an earlier one.
            for node in graph.nodes_within(body) {
                let outputs = graph[node].outputs.iter().flatten();
                outputs.for_each(|value| _ = interpreter.values.remove(value));
            }
        }
        interpreter.values.extend(graph[body].inputs.iter().map(|port| port.value).zip(inputs));
        // The first pass keeps the seed, so a branch draws the same numbers once it is hoisted.
        if self.done > 0 {
            interpreter.context.seed = mixed(context.seed, self.done);
        }
        self.done += 1;
        let outputs = interpreter.run_body(body);
        interpreter.context = context;
        outputs.map_err(|error| Fault::new(error.fault.kind, error.to_string()))
    }

    fn declared(&self, body: BodyId, input: usize) -> Fact {
        declared_input(self.interpreter.graph, body, input)
    }

    fn predict(&mut self, body: BodyId, inputs: Vec<Fact>) -> Result<Vec<Fact>> {
        let Interpreter { graph, values, .. } = &*self.interpreter;
        let mut facts = Facts::default();
        for value in graph[body].owner.iter().flat_map(|&owner| graph.reads(owner)) {
            let datum = look_up(graph, values, value);
            facts.set(value, datum.as_ref().map(Fact::of_datum).unwrap_or_default());
        }
        let inferred = facts.infer_body(graph, body, inputs)?;
        let completed = inferred.into_iter().zip(&graph[body].outputs).map(|(fact, port)| {
            let declared = port.annotation.declared.as_ref().map(Fact::of_type);
            declared.filter(|_| fact.shape.is_none()).map_or(fact.clone(), |declared| {
                Fact::new(fact.dtype.or(declared.dtype), declared.shape)
            })
        });
        Ok(completed.collect())
    }
}
