//! Builds nodes beside a graph, in the cheapest form that an opset and a toolchain take.
//!
//! Rules and expansions name operators by their version-free structs, and never ask which opset
//! they are in. [`Builder::add`] searches: it tries the operator itself and each of its
//! expansions, recursively, and keeps the cheapest attempt of which every node was accepted.

use std::sync::LazyLock;

use onnxsmith_graph::{Attribute, AttributeValue, Graph, Node, ValueId};
use onnxsmith_tensor::{DType, Tensor};

use crate::operators::{Binary, Cast, Unsqueeze};
use crate::{
    AnyOperator, Call, Context, Fact, Facts, Fault, FaultKind, NEWEST_OPSET, Operand, Operands,
    Operator, Reading, Result, Signature, ensure, widen,
};

/// Judges single nodes.
pub trait Toolchain {
    /// The price of a valid node, 1 at best, or why the toolchain refuses it.
    fn price(&self, written: &Written) -> Result<u32>;
}

/// A node as it stands in a file, with the Facts of its inputs and outputs.
pub struct Written<'a> {
    pub node: &'a Node,
    pub inputs: Operands<&'a Fact>,
    pub outputs: &'a [Fact],
}

/// Takes every valid node.
pub struct AnyToolchain;

impl Toolchain for AnyToolchain {
    fn price(&self, _: &Written) -> Result<u32> {
        Ok(1)
    }
}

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
                let facts = operator.deduce(&inputs.map(|&value| self.fact(value)))?;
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
        let facts = inputs.map(|&value| self.fact(value));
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
            && let Err(fault) = operator.output_facts(&inputs.map(|&value| self.fact(value)))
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

/// What only an operator's `write` may use.
impl<'a> Builder<'a> {
    pub(crate) fn opset(&self) -> i64 {
        self.opset
    }

    /// Starts one node, exactly as it will stand in the file.
    pub(crate) fn node(
        &mut self,
        op_type: &str,
        inputs: impl Into<Operands<ValueId>>,
    ) -> NodeBuilder<'_, 'a> {
        let node = Node {
            op_type: op_type.to_owned(),
            opset: Some(self.opset),
            inputs: inputs.into().0,
            ..Node::default()
        };
        NodeBuilder { builder: self, node, fewest_inputs: 0, output_count: 1 }
    }

    /// An axis of a value, counted from the front where possible: negative axes came with opset 11.
    pub(crate) fn axis(&self, axis: i64, of: ValueId) -> Result<i64> {
        match self.fact(of).axis(axis) {
            Err(fault) if fault.kind == FaultKind::Undecided && (axis >= 0 || self.opset >= 11) => {
                Ok(axis)
            }
            known => Ok(known? as i64),
        }
    }

    /// A constant list of axes of `of`, for an opset that has it as an attribute.
    pub(crate) fn axes(&self, axes: ValueId, of: ValueId) -> Result<Vec<i64>> {
        self.fact(axes).ints()?.into_iter().map(|axis| self.axis(axis, of)).collect()
    }

    /// An optional scalar operand, for an opset that has it as a float attribute.
    pub(crate) fn float_attribute(&self, operand: Option<&ValueId>) -> Result<Option<f32>> {
        let Some(&operand) = operand else { return Ok(None) };
        let exact = self.fact(operand).scalar().filter(|&value| f64::from(value as f32) == value);
        ensure!(
            exact.is_some(),
            Unsupported,
            "opset {} needs a float constant for this operand",
            self.opset
        );
        Ok(exact.map(|value| value as f32))
    }

    /// An optional operand that may have been a float attribute, in the element type of `like`.
    pub(crate) fn cast_like(
        &mut self,
        operand: Option<&ValueId>,
        like: ValueId,
    ) -> Result<Option<ValueId>> {
        operand.map(|&operand| self.cast(operand, self.fact(like).known_dtype()?)).transpose()
    }

    pub(crate) fn require_opset(&self, opset: i64, feature: &str) -> Result<()> {
        ensure!(self.opset >= opset, Unsupported, "{feature} needs opset {opset}");
        Ok(())
    }
}

pub(crate) struct NodeBuilder<'b, 'a> {
    builder: &'b mut Builder<'a>,
    node: Node,
    fewest_inputs: usize,
    output_count: usize,
}

impl NodeBuilder<'_, '_> {
    pub(crate) fn set(self, name: &str, value: impl Into<AttributeValue>) -> Self {
        self.set_some(name, Some(value))
    }

    pub(crate) fn set_some(mut self, name: &str, value: Option<impl Into<AttributeValue>>) -> Self {
        self.node.attributes.extend(value.map(|value| Attribute::new(name, value)));
        self
    }

    /// Sets a flag only when it is on, so that opsets from before the flag can do without it.
    pub(crate) fn set_flag(self, name: &str, on: bool) -> Self {
        self.set_some(name, on.then_some(true))
    }

    /// Lists so many inputs even if the last ones are left out.
    pub(crate) fn fewest_inputs(self, fewest_inputs: usize) -> Self {
        Self { fewest_inputs, ..self }
    }

    pub(crate) fn outputs(self, output_count: usize) -> Self {
        Self { output_count, ..self }
    }

    /// Adds the node if it reads back as valid at the opset, and the toolchain takes it. Operands
    /// of a type that either lacks here are cast, if that changes no result.
    pub(crate) fn finish(self) -> Result<Vec<ValueId>> {
        let NodeBuilder { builder: b, mut node, fewest_inputs, output_count } = self;
        while node.inputs.len() > fewest_inputs && node.inputs.last() == Some(&None) {
            node.inputs.pop();
        }
        let unsupported = |fault: Fault| Fault::new(FaultKind::Unsupported, fault.message);
        let signature = Signature::at(&node, b.opset).map_err(unsupported)?;
        node.outputs =
            (0..output_count).map(|_| Some(b.new_value(Fact::default(), false))).collect();
        let reading = Reading::of(&node, |value| b.fact(value));
        let Some(fault) = reading.fault else {
            return b.push_or_retype(node, signature, reading.outputs);
        };
        let inputs = Operands(node.inputs.clone()).map(|&value| b.fact(value));
        let wider =
            (fault.kind == FaultKind::Type).then(|| widen::types(&node, signature, &inputs));
        let widened =
            wider.flatten().and_then(|wider| b.push_widened(node, &wider, &reading.outputs).ok());
        widened.ok_or(unsupported(fault))
    }
}

impl Builder<'_> {
    fn push(&mut self, node: Node, facts: Vec<Fact>) -> Result<Vec<ValueId>> {
        let inputs = Operands(node.inputs.clone()).map(|&value| self.fact(value));
        let price = self.toolchain.price(&Written { node: &node, inputs, outputs: &facts })?;
        let price = self.price.saturating_add(price);
        ensure!(self.ceiling.is_none_or(|it| price < it), Unsupported, "another form is cheaper");
        self.price = price;
        let outputs: Vec<_> = node.outputs.iter().flatten().copied().collect();
        for (value, fact) in outputs.iter().zip(facts) {
            self.draft.values[value.index() - self.first_new_value].fact = fact;
        }
        self.draft.nodes.push(node);
        Ok(outputs)
    }

    /// Adds a valid node. Operands that the toolchain blames get another type, if it then takes it.
    fn push_or_retype(
        &mut self,
        node: Node,
        signature: &Signature,
        facts: Vec<Fact>,
    ) -> Result<Vec<ValueId>> {
        let inputs = Operands(node.inputs.clone()).map(|&value| self.fact(value));
        let written = Written { node: &node, inputs, outputs: &facts };
        let Err(refusal) = self.toolchain.price(&written) else { return self.push(node, facts) };

        let casts = widen::accepted_types(&written, signature, self.toolchain);
        casts.and_then(|casts| self.push_widened(node, &casts, &facts).ok()).ok_or(refusal)
    }

    /// Casts the inputs to the `wider` types, and the outputs back to those that are `wanted`.
    fn push_widened(
        &mut self,
        mut node: Node,
        wider: &[(usize, DType)],
        wanted: &[Fact],
    ) -> Result<Vec<ValueId>> {
        for &(index, dtype) in wider {
            node.inputs[index] =
                node.inputs[index].map(|input| self.cast(input, dtype)).transpose()?;
        }
        let reading = Reading::of(&node, |value| self.fact(value));
        reading.fault.map_or(Ok(()), Err)?;
        let outputs = self.push(node, reading.outputs)?.into_iter().zip(wanted);
        outputs.map(|(output, wanted)| self.cast(output, wanted.known_dtype()?)).collect()
    }
}
