//! Builds nodes beside a graph, in the cheapest form that an opset and a toolchain take.
//!
//! Rules and expansions name operators by their version-free structs, and never ask which opset
//! they are in. [`Builder::add`] searches: it tries the operator itself and each of its
//! expansions, recursively, and keeps the cheapest attempt of which every node was accepted.

mod node;

use std::sync::LazyLock;

use onnxsmith_graph::{Graph, Node, ValueId};
use onnxsmith_tensor::{DType, Tensor};

pub(crate) use self::node::NodeBuilder;
use crate::operators::{Binary, Cast, Unsqueeze};
use crate::{
    AnyOperator, AnyToolchain, Call, Context, Fact, Facts, FaultKind, NEWEST_OPSET, Operand,
    Operands, Operator, Reading, Result, Toolchain,
};

/// Nodes and values that are not in the graph yet.
#[derive(Clone, Debug, Default)]
pub struct Draft {
    /// Numbered on from the graph's last value.
    pub values: Vec<DraftValue>,
    pub nodes: Vec<Node>,
}

#[derive(Clone, Debug)]
pub struct DraftValue {
    pub fact: Fact,
    /// The value is a new weight, and not the output of a node.
    pub is_weight: bool,
}

/// What adding an operator does.
#[derive(Clone, Copy)]
pub(crate) enum Mode<'a> {
    /// It is written as nodes.
    Write,
    /// Only the Facts of its outputs are found.
    Infer,
    /// It is computed at once.
    Eval(Context<'a>),
}

pub struct Builder<'a> {
    mode: Mode<'a>,
    first_new_value: usize,
    facts: &'a Facts,
    opset: i64,
    toolchain: &'a dyn Toolchain,
    draft: Draft,
    price: u32,
    /// The price of the best attempt so far. One that reaches it is given up, or the search would
    /// take exponential time where nodes cost more than 1.
    ceiling: Option<u32>,
    /// The expansions in progress. None is entered twice, so the search ends.
    expanding: Vec<&'static str>,
    has_expanded: bool,
}

/// The outputs of an operator, and the expansion that was taken for it, if any.
type Choice = (Vec<ValueId>, Option<&'static str>);

impl<'a> Builder<'a> {
    pub fn new(
        graph: &Graph,
        facts: &'a Facts,
        opset: i64,
        toolchain: &'a dyn Toolchain,
    ) -> Builder<'a> {
        let first_new_value = graph.value_capacity();
        Builder {
            mode: Mode::Write,
            first_new_value,
            facts,
            opset,
            toolchain,
            draft: Draft::default(),
            price: 0,
            ceiling: None,
            expanding: Vec::new(),
            has_expanded: false,
        }
    }

    /// A builder beside no graph, and its values for the given operands.
    pub(crate) fn detached(
        mode: Mode<'a>,
        inputs: &Operands<&Fact>,
    ) -> (Builder<'a>, Operands<ValueId>) {
        static NOTHING: LazyLock<(Graph, Facts)> = LazyLock::new(Default::default);
        let mut b =
            Builder { mode, ..Builder::new(&NOTHING.0, &NOTHING.1, NEWEST_OPSET, &AnyToolchain) };
        let values = inputs.map(|&fact| b.new_value(fact.clone(), false));
        (b, values)
    }

    /// Whether operators become nodes, and are not inferred or computed.
    pub(crate) fn writes(&self) -> bool {
        matches!(self.mode, Mode::Write)
    }

    /// Whether an operator was added as one of its expansions.
    pub fn has_expanded(&self) -> bool {
        self.has_expanded
    }

    pub fn finish(self) -> Draft {
        self.draft
    }

    pub fn fact(&self, value: ValueId) -> &Fact {
        match value.index().checked_sub(self.first_new_value) {
            Some(index) => &self.draft.values[index].fact,
            None => &self.facts[value],
        }
    }

    pub(crate) fn facts(&self, values: &Operands<ValueId>) -> Operands<&Fact> {
        values.map(|&value| self.fact(value))
    }

    /// Whether a node of this builder gives the value.
    pub fn is_computed_here(&self, value: ValueId) -> bool {
        value
            .index()
            .checked_sub(self.first_new_value)
            .is_some_and(|index| !self.draft.values[index].is_weight)
    }

    pub fn constant(&mut self, tensor: Tensor) -> ValueId {
        self.new_value(Fact::constant(tensor), true)
    }

    pub fn ints(&mut self, values: &[i64]) -> ValueId {
        self.constant(Tensor::vector(values.to_vec()))
    }

    /// A constant of rank 0 with the element type of `like`.
    pub fn scalar(&mut self, value: impl Into<f64>, like: ValueId) -> Result<ValueId> {
        let tensor = Tensor::scalar(value.into()).cast(self.fact(like).known_dtype()?)?;
        Ok(self.constant(tensor))
    }

    /// Adds `value + number`, `value * number` or the like.
    pub fn with_scalar(
        &mut self,
        operator: Binary,
        value: ValueId,
        number: impl Into<f64>,
    ) -> Result<ValueId> {
        let scalar = self.scalar(number, value)?;
        self.add(operator, [value, scalar])
    }

    /// The value in another element type, or the value itself if it has that type.
    pub fn cast(&mut self, value: ValueId, to: DType) -> Result<ValueId> {
        if self.fact(value).dtype == Some(to) { Ok(value) } else { self.add(Cast::to(to), [value]) }
    }

    /// The value with `count` more axes of size 1 at the end.
    pub fn append_axes(&mut self, value: ValueId, count: usize) -> Result<ValueId> {
        if count == 0 {
            return Ok(value);
        }
        let rank = self.fact(value).rank()? as i64;
        let axes = self.ints(&(rank..rank + count as i64).collect::<Vec<_>>());
        self.add(Unsqueeze, [value, axes])
    }

    /// Adds an operator, and returns its first output.
    pub fn add(
        &mut self,
        operator: impl Operator,
        inputs: impl Into<Operands<ValueId>>,
    ) -> Result<ValueId> {
        Ok(self.add_all(operator, inputs)?[0])
    }

    pub fn add_all(
        &mut self,
        operator: impl Operator,
        inputs: impl Into<Operands<ValueId>>,
    ) -> Result<Vec<ValueId>> {
        let inputs = inputs.into();
        self.add_any(&operator, &inputs)
    }

    pub fn add_any(
        &mut self,
        operator: &dyn AnyOperator,
        inputs: &Operands<ValueId>,
    ) -> Result<Vec<ValueId>> {
        let tensors = match self.mode {
            Mode::Write => match self.fold(operator, inputs) {
                Some(tensors) => tensors,
                None => return Ok(self.search(operator, inputs)?.0),
            },
            Mode::Infer => {
                let facts = operator.deduce(&self.facts(inputs))?;
                return Ok(facts.into_iter().map(|fact| self.new_value(fact, false)).collect());
            }
            Mode::Eval(context) => {
                let tensor = |&value: &ValueId| self.fact(value).tensor().cloned();
                operator
                    .run(&inputs.map(|value| tensor(value).expect("it was computed")), &context)?
            }
        };
        Ok(tensors.into_iter().map(|tensor| self.constant(tensor)).collect())
    }

    /// Adds a copy of a node that has no subgraph, at its own opset and whatever the toolchain
    /// says, for the rules to see later. It gets new outputs, or gives way to its known results.
    pub fn adopt(&mut self, mut node: Node) -> Result<Vec<Option<ValueId>>> {
        let reading = Reading::of(&node, |value| self.fact(value));
        if let Some(fault) = reading.fault.filter(|fault| fault.kind == FaultKind::Operands) {
            return Err(fault);
        }
        let is_known = reading.outputs.iter().all(|fact| fact.tensor().is_some());
        for (output, fact) in node.outputs.iter_mut().zip(reading.outputs) {
            *output = output.map(|_| self.new_value(fact, is_known));
        }
        let outputs = node.outputs.clone();
        self.draft.nodes.extend((!is_known).then_some(node));
        Ok(outputs)
    }

    /// Like `adopt`, for a node that is to have one output.
    pub fn adopt_single(&mut self, node: Node) -> Result<ValueId> {
        let outputs = self.adopt(Node { outputs: vec![Some(ValueId::new(0))], ..node })?;
        Ok(outputs[0].expect("it was given one"))
    }

    /// The operands of a node that was read, as values.
    pub fn operands(&mut self, call: &Call) -> Operands<ValueId> {
        call.operands.map(|operand| match operand {
            Operand::Value(value) => *value,
            Operand::Constant(tensor) => self.constant(tensor.clone()),
        })
    }

    /// The results for constant inputs, unless they would be larger than those.
    fn fold(&self, operator: &dyn AnyOperator, inputs: &Operands<ValueId>) -> Option<Vec<Tensor>> {
        let facts = self.facts(inputs);
        let input_len: usize =
            facts.iter().map(|fact| fact.tensor().map(Tensor::len)).sum::<Option<_>>()?;
        let output_len: usize = operator
            .output_facts(&facts)
            .ok()?
            .iter()
            .map(Fact::fixed_len)
            .try_fold(0usize, |sum, len| sum.checked_add(len?))?;
        if !operator.may_fold() || output_len > input_len {
            return None;
        }
        operator.fold(&facts.map(|fact| fact.tensor().expect("checked above").clone())).ok()
    }

    /// Adds the cheapest accepted form of an operator.
    pub fn search(
        &mut self,
        operator: &dyn AnyOperator,
        inputs: &Operands<ValueId>,
    ) -> Result<Choice> {
        let start = (self.draft.values.len(), self.draft.nodes.len(), self.price);
        let take_attempt = |b: &mut Self| {
            let attempt = Draft {
                values: b.draft.values.split_off(start.0),
                nodes: b.draft.nodes.split_off(start.1),
            };
            (attempt, std::mem::replace(&mut b.price, start.2))
        };
        let direct = operator.build(None, self, inputs);
        if self.price - start.2 <= 1 && direct.is_ok() {
            return direct.map(|outputs| (outputs, None));
        }
        let (attempt, price) = take_attempt(self);
        // Expansions rely on the shape rule, as evaluation does.
        if direct.is_err()
            && let Err(fault) = operator.output_facts(&self.facts(inputs))
            && fault.kind == FaultKind::Operands
        {
            return Err(fault);
        }
        let had_expanded = self.has_expanded;
        let mut best = direct.map(|outputs| (price, attempt, (outputs, None)));
        for (index, name) in operator.expansion_names().into_iter().enumerate() {
            if self.expanding.contains(&name) {
                continue;
            }
            self.expanding.push(name);
            let outer = self.ceiling;
            self.ceiling = best.as_ref().ok().map(|(lowest, ..)| *lowest).or(outer);
            let outcome = operator.build(Some(index), self, inputs);
            self.ceiling = outer;
            self.expanding.pop();
            let (attempt, price) = take_attempt(self);
            match (outcome, &mut best) {
                (Ok(_), Ok((lowest, ..))) if *lowest <= price => {}
                (Ok(outputs), _) => best = Ok((price, attempt, (outputs, Some(name)))),
                (Err(cause), Err(fault)) => fault.attempts.push((name, cause.message)),
                (Err(_), Ok(_)) => {}
            }
        }
        let (price, attempt, choice) = best?;
        self.draft.values.extend(attempt.values);
        self.draft.nodes.extend(attempt.nodes);
        self.price = price;
        self.has_expanded = had_expanded || choice.1.is_some();
        Ok(choice)
    }

    fn new_value(&mut self, fact: Fact, is_weight: bool) -> ValueId {
        self.draft.values.push(DraftValue { fact, is_weight });
        ValueId::new(self.first_new_value + self.draft.values.len() - 1)
    }
}
