//! Finds the nodes that are one of `torch.nn`'s layers: those whose weights nothing else reads.

use std::collections::{HashMap, HashSet};

use onnxsmith_graph::{BodyId, Graph, Node, NodeId, Spill, ValueId, release};
use onnxsmith_ops::operators::{self as op, Cell, Direction};
use onnxsmith_ops::{Call, Fact, Facts, Operands, Result};
use onnxsmith_tensor::Tensor;

use super::literal::{flag, per_axis, real, typed, unless};
use super::nodes::{Job, convolution, normalization, recurrent};
use super::term::Term;
use super::weights::Stored;

pub(super) struct Layer {
    name: String,
    class: String,
    arguments: String,
    tensors: Vec<(String, Tensor)>,
    pub(super) outputs: Vec<Option<ValueId>>,
    recurrence: Option<op::Recurrent>,
}

impl Layer {
    pub(super) fn apply(&self, job: &Job) -> Result<Vec<Term>> {
        let constructor =
            format!("nn.{}({}{})", self.class, self.arguments, typed(self.tensors[0].1.dtype())?);
        let layer = job.script.weights.borrow_mut().layer(
            &self.name,
            &self.class.to_lowercase(),
            &constructor,
            &self.tensors,
        );
        match &self.recurrence {
            Some(operator) => recurrent::through_layer(operator, &layer, job),
            None => job.give(format!("{layer}({})", job.tensor(0)?)),
        }
    }
}

#[derive(Default)]
pub(super) struct Layers {
    layers: HashMap<NodeId, Layer>,
    absorbed: HashSet<NodeId>,
}

impl Layers {
    pub(super) fn find(graph: &Graph, facts: &Facts, weight_names: &HashSet<String>) -> Layers {
        let (mut found, mut spill) = (Layers::default(), Spill::default());
        for id in graph.nodes_within(BodyId::MAIN) {
            let Ok(call) = Call::read(&graph[id]) else { continue };
            let mut finder = Finder {
                graph,
                facts,
                weight_names,
                node: &graph[id],
                call: &call,
                absorbed: Vec::new(),
                spill: &mut spill,
            };
            if let Some(layer) =
                call.with_facts(|value| &facts[value], |inputs| finder.layer(inputs))
            {
                found.layers.insert(id, layer);
                found.absorbed.extend(finder.absorbed);
            }
        }
        found
    }

    pub(super) fn at(&self, node: NodeId) -> Option<&Layer> {
        self.layers.get(&node)
    }

    pub(super) fn absorbs(&self, node: NodeId) -> bool {
        self.absorbed.contains(&node)
    }
}

struct Finder<'a> {
    graph: &'a Graph,
    facts: &'a Facts,
    weight_names: &'a HashSet<String>,
    node: &'a Node,
    call: &'a Call,
    absorbed: Vec<NodeId>,
    spill: &'a mut Spill,
}

type Inputs<'a> = Operands<&'a Fact>;

impl Finder<'_> {
    fn layer(&mut self, inputs: &Inputs) -> Option<Layer> {
        let call = self.call;
        (call.get().and_then(|it| self.convolution(it, inputs)))
            .or_else(|| self.transposed(call.get()?, inputs))
            .or_else(|| self.gemm(call.get()?))
            .or_else(|| call.get::<op::MatMul>().and_then(|_| self.linear(false, None)))
            .or_else(|| self.batch_norm(call.get()?, inputs))
            .or_else(|| self.layer_norm(call.get()?, inputs))
            .or_else(|| self.recurrent(call.get()?))
    }

    /// A constant that one node alone reads.
    fn own(&self, value: ValueId) -> Option<Stored> {
        (self.graph[value].uses.len() == 1)
            .then(|| Stored::of(self.graph, value, self.weight_names))?
    }

    fn parameter(&self, operand: usize) -> Option<Stored> {
        self.own(self.call.value(operand)?).filter(|it| it.is_parameter)
    }

    /// Nothing if the operand is there and cannot be taken.
    fn optional_parameter(&self, operand: usize) -> Option<Option<Stored>> {
        self.call.operands.get(operand).map_or(Some(None), |_| self.parameter(operand).map(Some))
    }

    /// It is named as its tensors are without their last word, or else as its node is.
    fn make(
        &self,
        class: String,
        arguments: String,
        weight: Stored,
        bias: Option<Stored>,
    ) -> Layer {
        let owner = |stored: &Stored| {
            ["weight", "bias", "gamma", "beta"]
                .iter()
                .find_map(|it| Some(stored.name.strip_suffix(it)?.to_owned()))
        };
        let of_node = || {
            self.node
                .name
                .strip_suffix(&format!("/{}", self.node.op_type))
                .unwrap_or(&self.node.name)
                .to_owned()
        };
        let name = owner(&weight).or(bias.as_ref().and_then(owner)).unwrap_or_else(of_node);
        let arguments = arguments + &unless("True", "bias", flag(bias.is_some()));
        let tensors = [("weight", Some(weight)), ("bias", bias)]
            .into_iter()
            .filter_map(|(key, it)| Some((key.to_owned(), it?.tensor)));
        Layer {
            name,
            class,
            arguments,
            tensors: tensors.collect(),
            outputs: self.node.outputs.clone(),
            recurrence: None,
        }
    }

    fn convolution(&self, operator: &op::Conv, inputs: &Inputs) -> Option<Layer> {
        let (weight, bias) = (self.parameter(1)?, self.optional_parameter(2)?);
        let (window, shape) =
            (operator.window.with_kernel_of(inputs[1]).ok()?, weight.tensor.shape());
        let pads = convolution::even(&convolution::pads(&window, inputs[0])?)?;
        let settings = convolution::settings(&window, &pads, operator.groups).ok()?;
        let arguments = format!(
            "{}, {}, {}{settings}",
            shape[1] * operator.groups,
            shape[0],
            per_axis(window.kernel())
        );
        Some(self.make(format!("Conv{}d", pads.len()), arguments, weight, bias))
    }

    fn transposed(&self, operator: &op::ConvTranspose, inputs: &Inputs) -> Option<Layer> {
        let (weight, bias) = (self.parameter(1)?, self.optional_parameter(2)?);
        let (window, shape) = (operator.window(inputs[1]).ok()?, weight.tensor.shape());
        let settings = convolution::transposed_settings(operator, &window, inputs[0])?;
        let arguments = format!(
            "{}, {}, {}{settings}",
            shape[0],
            shape[1] * operator.groups(),
            per_axis(window.kernel())
        );
        Some(self.make(format!("ConvTranspose{}d", window.kernel().len()), arguments, weight, bias))
    }

    fn gemm(&mut self, operator: &op::Gemm) -> Option<Layer> {
        (operator.alpha == 1.0 && operator.beta == 1.0 && !operator.transpose_a).then_some(())?;
        self.linear(operator.transpose_b, self.optional_parameter(2)?)
    }

    /// With `has_rows`, the second operand has a row for each output.
    fn linear(&mut self, mut has_rows: bool, mut bias: Option<Stored>) -> Option<Layer> {
        let (graph, mut matrix, mut outputs) =
            (self.graph, self.call.value(1)?, self.node.outputs.clone());
        if let Some(id) = graph.producer(matrix).filter(|_| graph[matrix].uses.len() == 1) {
            (Call::read(&graph[id]).ok()?.get::<op::Transpose>()?.order_for(2).ok()? == [1, 0])
                .then_some(())?;
            (matrix, has_rows) = (graph[id].input(0)?, !has_rows);
            self.absorbed.push(id);
        }
        let mut weight = self.own(matrix).filter(|it| it.is_parameter && it.tensor.rank() == 2)?;
        if !has_rows {
            let turned = op::Transpose::swapping(2, 0, 1).apply(&weight.tensor.for_one_use());
            release(&weight.tensor);
            weight.tensor = self.spill.keep(turned.ok()?);
        }
        let (rows, columns) = (weight.tensor.shape()[0], weight.tensor.shape()[1]);
        if let (None, Some((id, addend))) = (&bias, self.bias_after(rows)) {
            (bias, outputs) = (Some(addend), graph[id].outputs.clone());
            self.absorbed.push(id);
        }
        bias.as_ref().is_none_or(|it| it.tensor.shape() == [rows]).then_some(())?;
        Some(Layer {
            outputs,
            ..self.make("Linear".to_owned(), format!("{columns}, {rows}"), weight, bias)
        })
    }

    fn bias_after(&self, len: usize) -> Option<(NodeId, Stored)> {
        let product = self.node.output(0).filter(|&it| self.graph[it].uses.len() == 1)?;
        let id = self.graph.sole_consumer(product).filter(|&id| {
            self.graph[id].is("Add") && self.graph.body_of(id) == self.graph[product].body
        })?;
        let addend = self.graph[id].inputs.iter().flatten().find_map(|&value| self.own(value))?;
        (addend.is_parameter && addend.tensor.shape() == [len]).then_some((id, addend))
    }

    fn batch_norm(&self, operator: &op::BatchNormalization, inputs: &Inputs) -> Option<Layer> {
        let axes = inputs[0]
            .rank()
            .ok()
            .filter(|&rank| rank <= 5 && normalization::is_plain_batch(operator, inputs))?;
        let (weight, bias) = (self.parameter(1)?, self.parameter(2)?);
        let arguments =
            weight.tensor.len().to_string() + &unless("1e-5", "eps", real(operator.epsilon));
        let mut layer =
            self.make(format!("BatchNorm{}d", axes.max(3) - 2), arguments, weight, Some(bias));
        for (operand, key) in [(3, "running_mean"), (4, "running_var")] {
            let value = self.call.value(operand)?;
            layer.tensors.push((key.to_owned(), self.facts[value].tensor()?.clone()));
        }
        layer.tensors.push(("num_batches_tracked".to_owned(), Tensor::scalar(0i64)));
        Some(layer)
    }

    fn layer_norm(&self, operator: &op::LayerNormalization, inputs: &Inputs) -> Option<Layer> {
        let shape = normalization::row_shape(operator.axis, inputs, self.node).ok()?;
        let arguments =
            if let [len] = shape[..] { len.to_string() } else { super::literal::list(shape) };
        let arguments = arguments + &unless("1e-5", "eps", real(operator.epsilon));
        Some(self.make(
            "LayerNorm".to_owned(),
            arguments,
            self.parameter(1)?,
            self.optional_parameter(2)?,
        ))
    }

    fn recurrent(&self, operator: &op::Recurrent) -> Option<Layer> {
        // Where each of PyTorch's gates is in ONNX's order.
        let (class, gates): (_, &[usize]) = match operator.cell {
            Cell::Simple => ("RNN", &[0]),
            Cell::Gru { linear_before_reset: true } => ("GRU", &[1, 0, 2]),
            Cell::Lstm { coupled_gates: false } => ("LSTM", &[0, 2, 3, 1]),
            _ => return None,
        };
        let has_extras = operator.clip.is_some()
            || [4, 7].iter().any(|&it| self.call.operands.get(it).is_some());
        (recurrent::is_plain(operator) && !has_extras && operator.direction != Direction::Reverse)
            .then_some(())?;
        let (input, state, bias) =
            (self.parameter(1)?, self.parameter(2)?, self.optional_parameter(3)?);
        let (width, hidden) = (*input.tensor.shape().get(2)?, *state.tensor.shape().get(2)?);
        let block = |all: &Tensor, index: usize, shape: &[usize]| {
            let gate_bytes = all.dtype().byte_len(shape.iter().product())? / gates.len();
            let bytes = all.bytes()?.chunks_exact(gate_bytes * gates.len()).nth(index)?;
            let ordered: Vec<u8> = gates
                .iter()
                .flat_map(|gate| &bytes[gate * gate_bytes..][..gate_bytes])
                .copied()
                .collect();
            Tensor::from_bytes(all.dtype(), shape, ordered).ok()
        };
        let (rows, mut tensors) = (gates.len() * hidden, Vec::new());
        for (pass, &is_reversed) in operator.direction.passes().iter().enumerate() {
            let suffix = if is_reversed { "_l0_reverse" } else { "_l0" };
            tensors
                .push((format!("weight_ih{suffix}"), block(&input.tensor, pass, &[rows, width])?));
            tensors
                .push((format!("weight_hh{suffix}"), block(&state.tensor, pass, &[rows, hidden])?));
            for (half, key) in
                ["bias_ih", "bias_hh"].into_iter().enumerate().filter(|_| bias.is_some())
            {
                tensors.push((
                    format!("{key}{suffix}"),
                    block(&bias.as_ref()?.tensor, 2 * pass + half, &[rows])?,
                ));
            }
        }
        let both = unless("False", "bidirectional", flag(operator.direction == Direction::Both));
        let layer = self.make(class.to_owned(), format!("{width}, {hidden}{both}"), input, bias);
        Some(Layer { tensors, recurrence: Some(operator.clone()), ..layer })
    }
}
