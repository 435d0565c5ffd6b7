//! Writes single nodes at the builder's opset.

use onnxsmith_graph::{Attribute, AttributeValue, Node, ValueId};
use onnxsmith_tensor::DType;

use super::Builder;
use crate::{Fact, Fault, FaultKind, Operands, Reading, Result, Signature, Written, ensure, widen};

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
