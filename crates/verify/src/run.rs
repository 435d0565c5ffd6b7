//! One run of one side, within a budget.

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash};

use onnxsmith_ambient::limits::{TENSOR_BYTES, incidental_tensor_bytes};
use onnxsmith_graph::{BodyId, Graph, NodeId, ValueId};
use onnxsmith_kernels::Cpu;
use onnxsmith_ops::interpreter::{Interpreter, Programs, Values, Watch};
use onnxsmith_ops::{AnyOperator, Context, Fact, Fault, FaultKind, Operands, Result, ensure};
use onnxsmith_tensor::{Datum, Tensor};

use crate::draws::standard_draw;
use crate::stand_in::StandIns;
use crate::survey::note_magnitude;

// The budget counts work and not time, so that a verdict is the same on every machine.
const MOST_OPERATIONS: u64 = 3_000_000_000_000;
/// A plain element takes the interpreter about as long as this many operations of a product.
const OPERATIONS_PER_ELEMENT: u64 = 100;
/// The same for a node or a pass, however little it does.
const OPERATIONS_PER_STEP: u64 = 500_000;

/// A smaller one is not worth mapping again for each run.
const LARGE_WEIGHT: usize = 4 << 20;

/// For some branches of If nodes, the other one, which runs in their place.
pub(crate) type Detours = HashMap<BodyId, BodyId>;

/// The detours that lead a run into a subgraph, whatever the conditions on the way.
pub(crate) fn detours_to(graph: &Graph, body: BodyId) -> Detours {
    let around =
        std::iter::successors(Some(body), |&inner| Some(graph.body_of(graph[inner].owner?)));
    let branches = around.filter_map(|inner| {
        Some((graph[inner].owner.filter(|&owner| graph[owner].is("If"))?, inner))
    });
    branches
        .flat_map(|(owner, taken)| graph[owner].bodies().map(move |other| (other, taken)))
        .collect()
}

/// Why a run ended early, with the node and the cause.
pub(crate) enum Stop {
    /// A node does not take its operands.
    Refused(String),
    Unsupported(String),
    OverBudget(String),
}

impl Stop {
    pub(crate) fn cause(self) -> String {
        let (Stop::Refused(cause) | Stop::Unsupported(cause) | Stop::OverBudget(cause)) = self;
        cause
    }
}

/// The outputs of a graph within the budget, or why there are none.
pub fn run_once(graph: &Graph, inputs: Values, cpu: &Cpu) -> Result<Vec<Datum>, String> {
    Run::new(graph, &inputs, cpu, 0).outputs(inputs).map_err(Stop::cause)
}

pub(crate) struct Run<'a> {
    graph: &'a Graph,
    pub(crate) context: Context<'a>,
    pub(crate) operations: u64,
    pub(crate) most_operations: u64,
    bytes: usize,
    pub(crate) stand_ins: StandIns,
    /// The subgraphs that ran.
    pub(crate) reached: HashSet<BodyId>,
    /// If it is set, the largest magnitude of each float32 value is noted.
    pub(crate) magnitudes: Option<HashMap<ValueId, f64>>,
    /// If it is set, the random numbers are noted.
    pub(crate) draws: Option<Vec<Tensor>>,
    /// The outputs of these nodes are hashed.
    pub(crate) digests: HashMap<NodeId, DefaultHasher>,
    /// The first outputs that this node gives are kept in `witnessed`.
    pub(crate) witness: Option<NodeId>,
    pub(crate) witnessed: Option<Vec<Datum>>,
    pub(crate) detours: Detours,
    /// If it is set, the nodes are not read again for each run.
    pub(crate) programs: Option<Programs>,
}

impl<'a> Run<'a> {
    pub(crate) fn new(graph: &'a Graph, inputs: &Values, cpu: &'a Cpu, seed: u64) -> Run<'a> {
        let context = Context { cpu, seed, most_tensor_bytes: incidental_tensor_bytes() };
        Run::with(graph, context, StandIns::new(graph, inputs))
    }

    fn with(graph: &'a Graph, context: Context<'a>, stand_ins: StandIns) -> Run<'a> {
        Run {
            graph,
            context,
            operations: 0,
            most_operations: MOST_OPERATIONS,
            bytes: 0,
            stand_ins,
            reached: HashSet::new(),
            magnitudes: None,
            draws: None,
            digests: HashMap::new(),
            witness: None,
            witnessed: None,
            detours: Detours::new(),
            programs: None,
        }
    }

    /// A run of another graph with the same random streams and the same stand-ins.
    pub(crate) fn mirror(&self, graph: &'a Graph) -> Run<'a> {
        Run {
            detours: self.detours.clone(),
            ..Run::with(graph, self.context, self.stand_ins.clone())
        }
    }

    pub(crate) fn interpreter(&mut self, values: Values) -> Interpreter<'_> {
        let programs = self.programs.clone().unwrap_or_default();
        let mut interpreter = Interpreter::new(self.graph, values, self.context, self);
        interpreter.programs = programs;
        interpreter
    }

    pub(crate) fn outputs(&mut self, inputs: Values) -> Result<Vec<Datum>, Stop> {
        let outcome = self.interpreter(inputs).run();
        outcome.map_err(|error| match error.fault.is_invalid() {
            _ if self.operations > self.most_operations
                || error.fault.kind == FaultKind::TooLarge =>
            {
                Stop::OverBudget(error.to_string())
            }
            true => Stop::Refused(error.to_string()),
            false => Stop::Unsupported(error.to_string()),
        })
    }

    /// Repeats this run and keeps every value, if they fit into memory.
    pub(crate) fn all_values(&self, inputs: Values) -> Option<Values> {
        let mut again = (self.bytes <= TENSOR_BYTES.get()).then(|| self.mirror(self.graph))?;
        let mut interpreter = again.interpreter(inputs);
        interpreter.keeps_all = true;
        interpreter.run().ok()?;
        Some(interpreter.values)
    }

    fn spend(&mut self, operations: u64) -> Result<()> {
        self.operations = self.operations.saturating_add(operations);
        ensure!(
            self.operations <= self.most_operations,
            Unsupported,
            "it passes the budget of {:e} operations",
            self.most_operations
        );
        Ok(())
    }
}

impl Watch for Run<'_> {
    fn begin_node(&mut self) -> Result<()> {
        self.spend(OPERATIONS_PER_STEP)
    }

    fn begin_pass(&mut self, body: BodyId) -> Result<BodyId> {
        let body = self.detours.get(&body).copied().unwrap_or(body);
        self.reached.insert(body);
        self.spend(OPERATIONS_PER_STEP).map(|()| body)
    }

    fn permit(
        &mut self,
        operator: &dyn AnyOperator,
        inputs: &Operands<&Fact>,
        outputs: &[Fact],
    ) -> Result<()> {
        // A lookup reads only what it returns, however large its table is.
        let data = inputs.get(0).copied().filter(|_| operator.moves().is_empty());
        let elements =
            outputs.iter().chain(data).filter_map(Fact::fixed_len).max().unwrap_or(0) as u64;
        let products = outputs.first().map(|output| operator.count_multiply_adds(inputs, output));
        let products =
            products.transpose()?.map_or(0, |count| count.size().unwrap_or(usize::MAX)) as u64;
        let bytes = outputs.iter().filter_map(|fact| fact.dtype?.byte_len(fact.fixed_len()?));
        self.bytes = bytes.fold(self.bytes, usize::saturating_add);
        self.spend(products.saturating_mul(2).saturating_add(elements * OPERATIONS_PER_ELEMENT))
    }

    fn observe(&mut self, node: NodeId, outputs: &[Datum]) {
        // Otherwise all of a large model would come to be in memory.
        for &value in self.graph[node].inputs.iter().flatten() {
            let weight =
                self.graph[value].initializer.as_ref().and_then(|it| it.tensor().ok()?.bytes());
            weight
                .filter(|it| it.len() >= LARGE_WEIGHT)
                .inspect(|it| onnxsmith_graph::release_mapped(it));
        }
        if self.witness == Some(node) {
            self.witnessed.get_or_insert_with(|| outputs.to_vec());
        }
        if let Some(draws) = &mut self.draws {
            draws.extend(standard_draw(&self.graph[node], outputs));
        }
        if let Some(digest) = self.digests.get_mut(&node) {
            outputs.iter().flat_map(Datum::tensors).for_each(|it| it.bytes().hash(digest));
        }
        let Some(magnitudes) = &mut self.magnitudes else { return };
        for (value, datum) in self.graph[node].outputs.iter().zip(outputs) {
            value.iter().for_each(|&value| note_magnitude(magnitudes, value, datum));
        }
    }

    fn stand_in(
        &mut self,
        node: NodeId,
        values: &Values,
        seed: u64,
        _: Fault,
    ) -> Result<Vec<Datum>> {
        self.stand_ins.outputs(self.graph, node, values, seed)
    }
}
