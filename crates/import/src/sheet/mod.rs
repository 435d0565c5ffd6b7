//! Writes formulas into a graph: `(x - mean) / (variance + 1e-5).sqrt()`.
//!
//! Nodes are written at one opset, [`OPSET`]. Any other is reached by the conversion that every
//! model goes through, which is verified. Steps on small constants are computed at once, so one
//! formula gives numbers where sizes are fixed, and Shape arithmetic where they are not.
//!
//! No step panics or returns an error. One that fails leaves a [`Term`] without a value and a fault
//! on the sheet, and the steps after it do nothing until that fault is taken.

mod arithmetic;
mod control;
mod layout;
mod node;
mod term;

use std::cell::RefCell;
use std::collections::HashMap;

use onnxsmith_graph::{
    Annotation, BodyId, DeclaredSize, Extra, Graph, Model, NodeId, Origin, Port, StoredTensor,
    ValueId,
};
use onnxsmith_ops::{Dim, Fact, Facts};
use onnxsmith_tensor::{DType, Tensor};

pub(crate) use arithmetic::Operand;
pub(crate) use term::Term;

const OPSET: i64 = 29;

pub(crate) struct Sheet {
    state: RefCell<State>,
    fault: RefCell<Option<String>>,
    /// Whether the user says that nothing is NaN, so that no node need be spent on it.
    pub(crate) assumes_no_nan: bool,
}

struct State {
    graph: Graph,
    facts: Facts,
    /// New nodes go into this body, before that node or else at the end.
    place: (BodyId, Option<NodeId>),
    /// What new nodes and values are named after, and the nodes' metadata.
    stem: String,
    metadata: Extra,
    /// A constant gets its name, and becomes a weight, only once a node reads it.
    unused_constants: HashMap<ValueId, Option<String>>,
    first_new_value: usize,
}

impl Default for Sheet {
    fn default() -> Sheet {
        Sheet::on(Graph::default(), Facts::default())
    }
}

impl Sheet {
    pub(crate) fn on(graph: Graph, facts: Facts) -> Sheet {
        let state = State {
            first_new_value: graph.value_capacity(),
            graph,
            facts,
            place: (BodyId::MAIN, None),
            stem: String::new(),
            metadata: Extra::default(),
            unused_constants: HashMap::new(),
        };
        Sheet { state: state.into(), fault: RefCell::default(), assumes_no_nan: false }
    }

    /// Says what the next nodes stand for.
    pub(crate) fn begin(&self, stem: &str, metadata: Extra) {
        let state = &mut *self.state.borrow_mut();
        (state.stem, state.metadata) = (stem.to_owned(), metadata);
    }

    pub(crate) fn move_before(&self, node: NodeId) {
        let state = &mut *self.state.borrow_mut();
        state.place = (state.graph.body_of(node), Some(node));
    }

    pub(crate) fn edit<T>(&self, change: impl FnOnce(&mut Graph, &mut Facts) -> T) -> T {
        let state = &mut *self.state.borrow_mut();
        change(&mut state.graph, &mut state.facts)
    }

    /// Records a fault, unless there is one already.
    pub(crate) fn refuse(&self, cause: impl Into<String>) -> Term<'_> {
        self.fault.borrow_mut().get_or_insert_with(|| cause.into());
        Term { sheet: self, value: None }
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.fault.borrow().is_some()
    }

    pub(crate) fn take_fault(&self) -> Option<String> {
        self.fault.take()
    }

    pub(crate) fn term(&self, value: ValueId) -> Term<'_> {
        Term { sheet: self, value: Some(value) }
    }

    /// A value that nothing computes. It stands for the result of a node that failed.
    pub(crate) fn placeholder(&self, fact: Fact) -> Term<'_> {
        self.term(self.state.borrow_mut().new_value(String::new(), fact))
    }

    pub(crate) fn constant(&self, tensor: Tensor) -> Term<'_> {
        self.term(self.state.borrow_mut().constant(None, tensor))
    }

    pub(crate) fn weight(&self, name: &str, tensor: Tensor) -> Term<'_> {
        self.term(self.state.borrow_mut().constant(Some(name.to_owned()), tensor))
    }

    pub(crate) fn ints(&self, values: &[i64]) -> Term<'_> {
        self.constant(Tensor::vector(values.to_vec()))
    }

    pub(crate) fn int(&self, value: i64) -> Term<'_> {
        self.constant(Tensor::scalar(value))
    }

    pub(crate) fn number(&self, value: f64, dtype: DType) -> Term<'_> {
        self.constant(Tensor::scalar(value)).cast(dtype)
    }

    /// Keeps a name for an input or an output, so that nothing else gets it.
    pub(crate) fn reserve(&self, name: &str) {
        self.state.borrow_mut().graph.fresh_name(name);
    }

    /// Adds an input to the body that is being written.
    pub(crate) fn input(&self, name: &str, fact: Fact) -> Term<'_> {
        let state = &mut *self.state.borrow_mut();
        let annotation = annotation(&fact);
        let value = state.new_value(name.to_owned(), fact);
        state.graph.add_input(Port { value, annotation });
        self.term(value)
    }

    /// Adds an output to the body that is being written.
    pub(crate) fn output(&self, name: &str, term: Term) {
        let Some(value) = term.own_copy().value else { return };
        let state = &mut *self.state.borrow_mut();
        state.graph.rename_value(value, name.to_owned());
        let annotation = annotation(&state.facts[value]);
        state.graph.add_body_output(state.place.0, Port { value, annotation });
    }

    /// Gives a term the name and the readers of a value whose node is about to be removed.
    pub(crate) fn succeed(&self, old: ValueId, term: Term) {
        let first_new_value = self.state.borrow().first_new_value;
        let is_new = term.value.is_some_and(|value| value.index() >= first_new_value);
        let is_unread =
            term.value.is_some_and(|value| self.edit(|graph, _| graph[value].uses.is_empty()));
        let Some(own) = term.own_copy().value else { return };
        let state = &mut *self.state.borrow_mut();
        let is_free = is_new && is_unread || Some(own) != term.value;
        let Some(new) = (if is_free { Some(own) } else { state.identity(own) }) else { return };
        state.graph.rename_value(new, state.graph[old].name.clone());
        state.graph.replace_uses(old, new);
    }

    pub(crate) fn take_graph(&self) -> Graph {
        let state = &mut *self.state.borrow_mut();
        let mut graph = std::mem::take(&mut state.graph);
        for value in (state.first_new_value..graph.value_capacity()).map(ValueId::new) {
            if graph[value].origin == Origin::Undefined {
                graph.remove_value(value);
            }
        }
        graph
    }

    pub(crate) fn take_model(&self) -> Model {
        let mut graph = self.take_graph();
        graph.rename_body(BodyId::MAIN, "main");
        onnxsmith_rewrite::prune(&mut graph);
        let mut model = Model {
            producer_name: Some("onnxsmith".to_owned()),
            producer_version: Some(env!("CARGO_PKG_VERSION").to_owned()),
            ..Model::default()
        };
        // The nodes of a user's definitions keep their own opsets, so the graph is not stamped.
        model.set_opset(OPSET);
        Model { graph, ..model }
    }
}

impl State {
    fn new_value(&mut self, name: String, fact: Fact) -> ValueId {
        let value = self.graph.add_value(self.place.0, name);
        self.facts.set(value, fact);
        value
    }

    fn constant(&mut self, name: Option<String>, tensor: Tensor) -> ValueId {
        let value = self.graph.add_value(BodyId::MAIN, String::new());
        self.facts.set(value, Fact::constant(tensor));
        self.unused_constants.insert(value, name);
        value
    }

    fn store_if_constant(&mut self, value: ValueId) {
        if let (Some(name), Some(tensor)) =
            (self.unused_constants.remove(&value), self.facts[value].tensor())
        {
            self.graph.set_initializer(value, StoredTensor::new(tensor.clone()));
            let name = name.unwrap_or_else(|| format!("{}_constant", self.stem));
            self.graph.rename_value_apart(value, &name);
        }
    }
}

fn annotation(fact: &Fact) -> Annotation {
    let mut size = |dim: &Dim| match dim.number() {
        Some(number) => DeclaredSize::Fixed(number),
        None if dim.is_named() => DeclaredSize::Named(dim.to_string()),
        None => DeclaredSize::Unknown,
    };
    Annotation { declared: fact.to_type(&mut size), ..Annotation::default() }
}
