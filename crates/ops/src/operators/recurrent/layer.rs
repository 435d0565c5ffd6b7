//! RNN, GRU and LSTM. `layout` came with opset 14.
//!
//! Where the standard is silent, they do as ONNX Runtime does: `clip` bounds the gates' inputs but
//! not the cell state, coupled gates forget `1 - i`, and a sequence of no steps ends in zeros.

use onnxsmith_graph::{Attribute, AttributeValue};

use super::Activation;
use crate::operators::Unary;
use crate::operators::prelude::*;
use crate::operators::steps::transpose;

pub(super) const WEIGHTS: usize = 1;
pub(super) const RECURRENCE: usize = 2;
pub(super) const BIAS: usize = 3;
pub(super) const LENGTHS: usize = 4;
pub(super) const INITIAL_STATES: [usize; 2] = [5, 6];
pub(super) const PEEPHOLES: usize = 7;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cell {
    Simple,
    Gru { linear_before_reset: bool },
    Lstm { coupled_gates: bool },
}

impl Cell {
    pub fn gates(self) -> usize {
        match self {
            Cell::Simple => 1,
            Cell::Gru { .. } => 3,
            Cell::Lstm { .. } => 4,
        }
    }

    pub(super) fn states(self) -> usize {
        if matches!(self, Cell::Lstm { .. }) { 2 } else { 1 }
    }

    pub fn default_activations(self) -> &'static [Unary] {
        match self {
            Cell::Simple => &[Unary::Tanh],
            Cell::Gru { .. } => &[Unary::Sigmoid, Unary::Tanh],
            Cell::Lstm { .. } => &[Unary::Sigmoid, Unary::Tanh, Unary::Tanh],
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Direction {
    Forward,
    Reverse,
    Both,
}

const DIRECTIONS: &[(&str, Direction)] = &[
    ("forward", Direction::Forward),
    ("reverse", Direction::Reverse),
    ("bidirectional", Direction::Both),
];

impl Direction {
    /// For each pass, whether it runs backwards.
    pub fn passes(self) -> &'static [bool] {
        match self {
            Direction::Forward => &[false],
            Direction::Reverse => &[true],
            Direction::Both => &[false, true],
        }
    }
}

#[derive(Clone, Debug)]
pub struct Recurrent {
    pub cell: Cell,
    pub direction: Direction,
    pub hidden_size: Option<i64>,
    /// The cell's functions, for one pass after the other.
    pub activations: Vec<Activation>,
    /// The attributes that say the same. Runtimes differ in how they read them, so they are kept.
    pub activation_attributes: Vec<Attribute>,
    pub clip: Option<f32>,
    pub batch_first: bool,
    /// The hidden state is rounded to 8 bits for the recurrence, as in a quantised LSTM.
    pub rounds_state: bool,
    pub outputs: usize,
}

fn read_activations(node: &Reader, cell: Cell, passes: usize) -> Result<Vec<Activation>> {
    let defaults = cell.default_activations().repeat(passes);
    let Some(names) = node.texts("activations").filter(|names| !names.is_empty()) else {
        return Ok(defaults.into_iter().map(Activation::Plain).collect());
    };
    // The default list of an RNN has two entries, whatever the direction.
    if names.len() != defaults.len() && (cell, names.len()) != (Cell::Simple, 2) {
        return Err(fault!(Form, "this {} needs {} activations", node.op_type(), defaults.len())
            .at_attribute("activations", format!("has {}", names.len())));
    }
    let [mut alphas, mut betas] = ["activation_alpha", "activation_beta"]
        .map(|name| node.floats(name).unwrap_or_default().into_iter());
    let read = |name: &onnxsmith_tensor::Text| {
        Activation::named(&String::from_utf8_lossy(name), &mut alphas, &mut betas)
            .map_err(|fault| fault.at_attribute("activations", ""))
    };
    names[..defaults.len()].iter().map(read).collect()
}

impl Recurrent {
    pub(super) fn activations_of(&self, pass: usize) -> &[Activation] {
        let count = self.cell.default_activations().len();
        &self.activations[pass * count..][..count]
    }

    fn between_transposes(
        &self,
        b: &mut Builder,
        inputs: &Operands<ValueId>,
    ) -> Result<Vec<ValueId>> {
        let mut moved = inputs.clone();
        for index in [0, INITIAL_STATES[0], INITIAL_STATES[1]] {
            if let Some(&operand) = inputs.get(index) {
                moved = moved.with(index, Some(transpose(b, operand, &[1, 0, 2])?));
            }
        }
        let outputs = b.add_all(Recurrent { batch_first: false, ..self.clone() }, moved)?;
        let back = |(index, output)| {
            transpose(b, output, if index == 0 { &[2, 0, 1, 3] } else { &[1, 0, 2] })
        };
        outputs.into_iter().enumerate().map(back).collect()
    }
}

impl Operator for Recurrent {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        if self.batch_first {
            &[Expansion {
                name: "a recurrent layer between transposes",
                build: Self::between_transposes,
            }]
        } else {
            &[Expansion { name: "a recurrent cell for each step", build: Self::unrolled }]
        }
    }

    fn read(node: &mut Reader) -> Result<Self> {
        // It only said whether the first output may be left out.
        node.ignore("output_sequence");
        let flag = |name| node.flag(name).unwrap_or(false);
        let cell = match node.op_type() {
            "RNN" => Cell::Simple,
            "GRU" => Cell::Gru { linear_before_reset: flag("linear_before_reset") },
            _ => Cell::Lstm { coupled_gates: flag("input_forget") },
        };
        let (direction, clip) = (node.choice("direction", DIRECTIONS)?, node.float("clip"));
        if clip.is_some_and(|clip| clip.is_nan() || clip < 0.0) {
            return Err(fault!(Operands, "`clip` cannot be negative").at_attribute("clip", ""));
        }
        if !matches!(node.int("layout"), None | Some(0 | 1)) {
            return Err(fault!(Form, "`layout` must be 0 or 1").at_attribute("layout", ""));
        }
        let kept = |name| Some(Attribute::new(name, AttributeValue::clone(node.attribute(name)?)));
        let activation_attributes = ["activation_alpha", "activation_beta", "activations"];
        Ok(Recurrent {
            cell,
            direction,
            hidden_size: node.count("hidden_size", 0)?,
            activations: read_activations(node, cell, direction.passes().len())?,
            activation_attributes: activation_attributes.into_iter().filter_map(kept).collect(),
            clip,
            batch_first: flag("layout"),
            rounds_state: false,
            outputs: node.output_count().max(1),
        })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        ensure!(!self.rounds_state, Unsupported, "no standard layer quantises its state");
        let mut node = match self.cell {
            Cell::Simple => b.node("RNN", inputs),
            Cell::Gru { linear_before_reset } => {
                b.node("GRU", inputs).set_flag("linear_before_reset", linear_before_reset)
            }
            Cell::Lstm { coupled_gates } => {
                b.node("LSTM", inputs).set_flag("input_forget", coupled_gates)
            }
        };
        for attribute in &self.activation_attributes {
            node = node.set(&attribute.name, attribute.value.clone());
        }
        node.set_some("clip", self.clip)
            .set("direction", word_for(self.direction, DIRECTIONS))
            .set_some("hidden_size", self.hidden_size)
            .set_flag("layout", self.batch_first)
            .outputs(self.outputs)
            .finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let ([mut steps, mut batch, width], [_, _, hidden]) =
            (axes_of(inputs, 0)?, axes_of(inputs, RECURRENCE)?);
        if self.batch_first {
            std::mem::swap(&mut steps, &mut batch);
        }
        let hidden = self.hidden_size.map_or(hidden, Dim::from);
        let (passes, gates) =
            (Dim::from(self.direction.passes().len()), &hidden * self.cell.gates());
        expect_shape(inputs, WEIGHTS, &[&passes, &gates, &width])?;
        expect_shape(inputs, RECURRENCE, &[&passes, &gates, &hidden])?;
        expect_shape(inputs, BIAS, &[&passes, &(&gates * 2)])?;
        expect_shape(inputs, LENGTHS, &[&batch])?;
        expect_shape(inputs, PEEPHOLES, &[&passes, &(&hidden * 3)])?;
        let (all, state) = if self.batch_first {
            ([&batch, &steps, &passes, &hidden], [&batch, &passes, &hidden])
        } else {
            ([&steps, &passes, &batch, &hidden], [&passes, &batch, &hidden])
        };
        INITIAL_STATES.into_iter().try_for_each(|index| expect_shape(inputs, index, &state))?;
        let fact = |dims: &[&Dim]| inputs[0].reshaped(dims.iter().copied().cloned().collect());
        Ok([fact(&all), fact(&state), fact(&state)].into_iter().take(self.outputs).collect())
    }

    fn eval(&self, inputs: &Operands<Tensor>, job: &Job) -> Result<Vec<Tensor>> {
        if self.batch_first {
            return crate::derive::eval(self, job.inputs, job.context);
        }
        self.run_passes(inputs, job.context.cpu)
    }

    fn multiply_adds(&self, inputs: &Operands<&Fact>, _: &Fact) -> Result<Dim> {
        let weights =
            Dim::product(inputs[WEIGHTS].dims()?) + Dim::product(inputs[RECURRENCE].dims()?);
        Ok(weights * Dim::product(inputs[0].dims()?.iter().take(2)))
    }
}
