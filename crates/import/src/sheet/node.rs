//! Adds one node to a sheet, or its result if that is known.

use onnxsmith_graph::{Attribute, AttributeValue, Graph, Node, NodeId, ValueId};
use onnxsmith_ops::{Fact, Fault, FaultKind, Reading};
use onnxsmith_tensor::{DType, Tensor};

use super::{OPSET, Sheet, State, Term};

/// Larger constants are left to the simplifier, which knows whether the file would grow.
const MOST_FOLDED: usize = 1 << 16;
/// A result may be this large although its operands are smaller.
const MOST_TABULATED: usize = 1 << 12;
/// A few nested formulas with large counts in a damaged file would fill any memory.
const MOST_VALUES: usize = 1 << 24;

/// A node that is not on the sheet yet.
#[must_use]
pub(crate) struct Pending<'g> {
    sheet: &'g Sheet,
    node: Node,
}

impl Sheet {
    pub(crate) fn node(&self, op_type: &str) -> Pending<'_> {
        let node = Node { op_type: op_type.to_owned(), opset: Some(OPSET), ..Node::default() };
        Pending { sheet: self, node }
    }
}

impl<'g> Pending<'g> {
    pub(crate) fn input(mut self, term: impl Into<Option<Term<'g>>>) -> Self {
        let term = term.into();
        if term.is_some_and(|term| term.value.is_none()) {
            self.sheet.refuse("an operand could not be computed");
        }
        self.node.inputs.push(term.and_then(|term| term.value));
        self
    }

    pub(crate) fn inputs(self, terms: &[Term<'g>]) -> Self {
        terms.iter().fold(self, |node, &term| node.input(term))
    }

    pub(crate) fn set(mut self, name: &str, value: impl Into<AttributeValue>) -> Self {
        self.node.attributes.push(Attribute::new(name, value));
        self
    }

    pub(crate) fn set_if(self, on: bool, name: &str, value: impl Into<AttributeValue>) -> Self {
        if on { self.set(name, value) } else { self }
    }

    pub(crate) fn one(self) -> Term<'g> {
        self.many(1)[0]
    }

    pub(crate) fn two(self) -> (Term<'g>, Term<'g>) {
        let outputs = self.many(2);
        (outputs[0], outputs[1])
    }

    /// Always gives so many terms.
    pub(crate) fn many(self, count: usize) -> Vec<Term<'g>> {
        let sheet = self.sheet;
        let failed = Term { sheet, value: None };
        if sheet.has_failed() {
            return vec![failed; count];
        }
        let mut node = self.node;
        while node.inputs.last() == Some(&None) {
            node.inputs.pop();
        }
        node.outputs = vec![Some(ValueId::new(0)); count];
        let added = sheet.state.borrow_mut().add(node.clone());
        match added {
            Ok(values) => values.into_iter().map(|value| sheet.term(value)).collect(),
            Err(fault) => (fault.kind == FaultKind::Type)
                .then(|| Pending { sheet, node: node.clone() }.in_int32())
                .flatten()
                .unwrap_or_else(|| vec![sheet.refuse(format!("{}: {fault}", node.op_type)); count]),
        }
    }

    /// The frameworks compute on booleans and short integers, where many operators take none.
    fn in_int32(mut self) -> Option<Vec<Term<'g>>> {
        let sheet = self.sheet;
        let narrow = sheet.term(self.node.input(0)?).dtype();
        if ![DType::Bool, DType::U8, DType::I8, DType::I16].contains(&narrow) {
            return None;
        }
        let recast =
            |term: Term<'g>, from, to| if term.dtype() == from { term.cast(to) } else { term };
        for input in &mut self.node.inputs {
            *input = input.and_then(|value| recast(sheet.term(value), narrow, DType::I32).value);
        }
        let count = self.node.outputs.len();
        Some(self.many(count).into_iter().map(|it| recast(it, DType::I32, narrow)).collect())
    }

    /// Adds the call of a function, and has `inline` put the function's nodes in its place.
    pub(crate) fn call(
        mut self,
        (domain, overload): (&str, &str),
        count: usize,
        inline: impl FnOnce(&mut Graph, NodeId) -> Result<(), String>,
    ) -> Vec<Term<'g>> {
        let sheet = self.sheet;
        if sheet.has_failed() {
            return vec![sheet.refuse(""); count];
        }
        (self.node.domain, self.node.overload) = (domain.to_owned(), overload.to_owned());
        let state = &mut *sheet.state.borrow_mut();
        let id = state.insert(self.node, vec![Fact::default(); count]);
        let (outputs, before) = (state.graph[id].outputs.clone(), state.graph.previous_node(id));
        if let Err(cause) = inline(&mut state.graph, id).and_then(|()| state.infer_after(before)) {
            sheet.refuse(cause);
        }
        outputs.into_iter().map(|value| Term { sheet, value }).collect()
    }
}

impl State {
    fn add(&mut self, node: Node) -> Result<Vec<ValueId>, Fault> {
        if self.graph.value_capacity() - self.first_new_value > MOST_VALUES {
            let cause = format!("the model needs more than the limit of {MOST_VALUES} values");
            return Err(Fault::new(FaultKind::TooLarge, cause));
        }
        let mut reading = self.facts.read(&node);
        if let Some(fault) = reading.fault.take() {
            return Err(fault);
        }
        if let Some(tensors) = self.known_results(&reading) {
            let named = node.input(0).and_then(|first| self.unused_constants.get(&first)?.clone());
            return Ok(tensors.into_iter().map(|it| self.constant(named.clone(), it)).collect());
        }
        let has_bodies = node.bodies().next().is_some();
        let id = self.insert(node, reading.outputs);
        if has_bodies {
            let reading = self.facts.infer(&self.graph, id);
            self.facts.record(&self.graph[id], reading.outputs);
        }
        Ok(self.graph[id].outputs.iter().flatten().copied().collect())
    }

    fn known_results(&self, reading: &Reading) -> Option<Vec<Tensor>> {
        let inferred = reading.outputs.iter().map(|fact| fact.tensor().cloned());
        inferred.collect::<Option<_>>().or_else(|| {
            let call = reading.call.as_ref().filter(|call| call.operator.may_fold())?;
            let inputs = call.tensors(|value| self.facts[value].tensor().cloned()).ok()?;
            let given: usize = inputs.iter().map(Tensor::len).sum();
            let is_small =
                |it: &Fact| it.fixed_len().is_some_and(|n| n <= given.max(MOST_TABULATED));
            let folds = given <= MOST_FOLDED && reading.outputs.iter().all(is_small);
            let results = folds.then(|| call.operator.fold(&inputs).ok())??;
            (results.len() == reading.outputs.len()).then_some(results)
        })
    }

    pub(super) fn identity(&mut self, value: ValueId) -> Option<ValueId> {
        let node = Node { op_type: "Identity".to_owned(), opset: Some(OPSET), ..Node::default() };
        let fact = self.facts[value].alike();
        let id = self.insert(Node { inputs: vec![Some(value)], ..node }, vec![fact]);
        self.graph[id].output(0)
    }

    fn insert(&mut self, mut node: Node, outputs: Vec<Fact>) -> NodeId {
        node.inputs.iter().flatten().for_each(|&input| self.store_if_constant(input));
        node.name = self.graph.fresh_name(&format!("{}/{}", self.stem, node.op_type));
        let output = |fact| {
            let name = self.graph.fresh_name(&format!("{}_output", node.name));
            Some(self.new_value(name, fact))
        };
        node.outputs = outputs.into_iter().map(output).collect();
        node.extra = self.metadata.clone();
        self.graph.insert_node(self.place.0, self.place.1, node)
    }

    fn infer_after(&mut self, node: Option<NodeId>) -> Result<(), String> {
        let graph = &self.graph;
        let first = node.map_or(graph.first_node(self.place.0), |node| graph.next_node(node));
        let following = std::iter::successors(first, |&id| graph.next_node(id));
        for id in following.take_while(|&id| Some(id) != self.place.1) {
            let reading = self.facts.infer(graph, id);
            if let Some(fault) = reading.fault {
                return Err(format!("{} in its definition: {fault}", graph[id].op_type));
            }
            self.facts.record(&graph[id], reading.outputs);
        }
        Ok(())
    }
}
