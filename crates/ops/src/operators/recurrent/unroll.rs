//! A recurrent layer of a fixed number of steps, spelled out.

use onnxsmith_ambient::limits::UNROLLED_STEPS;

use super::layer::*;
use crate::operators::conversion::rounded_to_bytes;
use crate::operators::prelude::*;
use crate::operators::steps::*;
use crate::operators::{Binary, Clip, MatMul, Where};

/// The length of an axis of time that is short enough to be unrolled.
pub(crate) fn steps_to_unroll(b: &Builder, x: ValueId, axis: i64) -> Result<i64> {
    fixed_size(b, x, axis)
        .filter(|&steps| steps <= UNROLLED_STEPS.get() as i64)
        .ok_or_else(|| fault!(Unsupported, "it needs a fixed length within {UNROLLED_STEPS}"))
}

/// `x * weights + bias`.
#[derive(Clone, Copy)]
struct Projection {
    weights: ValueId,
    bias: Option<ValueId>,
}

impl Projection {
    fn apply(self, b: &mut Builder, x: ValueId) -> Result<ValueId> {
        let product = b.add(MatMul, [x, self.weights])?;
        plus(b, product, self.bias.as_ref())
    }

    fn split(self, b: &mut Builder, widths: [ValueId; 2]) -> Result<[Projection; 2]> {
        let weights = parts(b, self.weights, 1, widths)?;
        let bias = self.bias.map(|bias| parts(b, bias, 0, widths)).transpose()?;
        Ok([0, 1]
            .map(|side| Projection { weights: weights[side], bias: bias.map(|bias| bias[side]) }))
    }
}

/// The parameters of one direction.
struct Pass<'a> {
    layer: &'a Recurrent,
    index: usize,
    hidden: ValueId,
    recurrence: Projection,
    /// A GRU's last gate, which the reset gate comes between.
    candidate: Projection,
    peepholes: Option<[ValueId; 3]>,
}

impl Pass<'_> {
    fn activate(&self, b: &mut Builder, function: usize, mut x: ValueId) -> Result<ValueId> {
        if let Some(clip) = self.layer.clip {
            let operands = [x, b.scalar(-clip, x)?, b.scalar(clip, x)?];
            x = b.add(Clip, operands)?;
        }
        self.layer.activations_of(self.index)[function].add_to(b, x)
    }

    /// A weighted sum of two values. The second weight defaults to the complement of the first.
    fn blend(
        b: &mut Builder,
        [weight, x]: [ValueId; 2],
        other_weight: Option<ValueId>,
        other: ValueId,
    ) -> Result<ValueId> {
        let one = b.scalar(1, weight)?;
        let other_weight = other_weight.map_or_else(|| b.add(Binary::SUB, [one, weight]), Ok)?;
        let terms = [b.add(Binary::MUL, [weight, x])?, b.add(Binary::MUL, [other_weight, other])?];
        b.add(Binary::ADD, terms)
    }

    /// The next states. `driven` is the input's share of each gate.
    fn step(&self, b: &mut Builder, driven: ValueId, states: &[ValueId]) -> Result<Vec<ValueId>> {
        let h = states[0];
        let rounded = if self.layer.rounds_state { rounded_to_bytes(b, h)? } else { h };
        let fed_back = self.recurrence.apply(b, rounded)?;
        match self.layer.cell {
            Cell::Simple => {
                let sum = b.add(Binary::ADD, [driven, fed_back])?;
                Ok(vec![self.activate(b, 0, sum)?])
            }
            Cell::Gru { linear_before_reset } => {
                let both = b.with_scalar(Binary::MUL, self.hidden, 2)?;
                let [for_gates, for_candidate] = parts(b, driven, 1, [both, self.hidden])?;
                let sums = b.add(Binary::ADD, [for_gates, fed_back])?;
                let gates = self.activate(b, 0, sums)?;
                let [update, reset] = chunks(b, gates, 1, self.hidden)?;
                let recalled = if linear_before_reset {
                    let projected = self.candidate.apply(b, h)?;
                    b.add(Binary::MUL, [reset, projected])?
                } else {
                    let kept = b.add(Binary::MUL, [reset, h])?;
                    self.candidate.apply(b, kept)?
                };
                let sum = b.add(Binary::ADD, [for_candidate, recalled])?;
                let candidate = self.activate(b, 1, sum)?;
                Ok(vec![Self::blend(b, [update, h], None, candidate)?])
            }
            Cell::Lstm { coupled_gates } => {
                let sums = b.add(Binary::ADD, [driven, fed_back])?;
                let sums: [_; 4] = chunks(b, sums, 1, self.hidden)?;
                let gate = |b: &mut Builder, gate: usize, cell: ValueId| {
                    let seen =
                        self.peepholes.map(|p| b.add(Binary::MUL, [p[gate], cell])).transpose()?;
                    let sum = plus(b, sums[gate], seen.as_ref())?;
                    self.activate(b, 0, sum)
                };
                let admitted = [gate(b, 0, states[1])?, self.activate(b, 1, sums[3])?];
                let forget = (!coupled_gates).then(|| gate(b, 2, states[1])).transpose()?;
                let cell = Self::blend(b, admitted, forget, states[1])?;
                let shown =
                    [gate(b, 1, cell)?, self.layer.activations_of(self.index)[2].add_to(b, cell)?];
                Ok(vec![b.add(Binary::MUL, shown)?, cell])
            }
        }
    }
}

impl Recurrent {
    pub(super) fn unrolled(
        &self,
        b: &mut Builder,
        inputs: &Operands<ValueId>,
    ) -> Result<Vec<ValueId>> {
        let steps = steps_to_unroll(b, inputs[0], 0)?;
        ensure!(steps > 0, Unsupported, "it needs at least one step");
        let mut by_output = vec![Vec::new(); self.outputs];
        for index in 0..self.direction.passes().len() {
            let outputs = self.unrolled_pass(b, inputs, index, steps)?;
            by_output.iter_mut().zip(outputs).for_each(|(passes, output)| passes.push(output));
        }
        let join = |(index, passes): (usize, &Vec<_>)| stack(b, passes, i64::from(index == 0));
        by_output.iter().enumerate().map(join).collect()
    }

    /// The hidden states of all steps, and the last of each state.
    fn unrolled_pass(
        &self,
        b: &mut Builder,
        inputs: &Operands<ValueId>,
        index: usize,
        steps: i64,
    ) -> Result<Vec<ValueId>> {
        let own = |b: &mut Builder, operand| {
            inputs.get(operand).map(|&all| pick(b, all, 0, index as i64)).transpose()
        };
        let (hidden, width) = (size(b, inputs[RECURRENCE], 2)?, size(b, inputs[RECURRENCE], 1)?);
        let bias = own(b, BIAS)?.map(|bias| chunks::<2>(b, bias, 0, width)).transpose()?;
        let projection = |b: &mut Builder, operand: usize, side: usize| -> Result<Projection> {
            let weights = pick(b, inputs[operand], 0, index as i64)?;
            Ok(Projection {
                weights: transpose(b, weights, &[1, 0])?,
                bias: bias.map(|bias| bias[side]),
            })
        };
        let driven = projection(b, WEIGHTS, 0)?.apply(b, inputs[0])?;
        let [recurrence, candidate] = match (projection(b, RECURRENCE, 1)?, self.cell) {
            (whole, Cell::Gru { .. }) => {
                let both = b.with_scalar(Binary::MUL, hidden, 2)?;
                whole.split(b, [both, hidden])?
            }
            (whole, _) => [whole; 2],
        };
        let peepholes = own(b, PEEPHOLES)?.map(|all| chunks(b, all, 0, hidden)).transpose()?;
        let pass = Pass { layer: self, index, hidden, recurrence, candidate, peepholes };

        let zero = b.scalar(0, inputs[0])?;
        let mut states = Vec::new();
        for &operand in &INITIAL_STATES[..self.cell.states()] {
            states.push(match own(b, operand)? {
                Some(state) => state,
                None => {
                    let sizes = [b.ints(&[1]), hidden];
                    zeros(b, &sizes, inputs[0])?
                }
            });
        }
        let lengths =
            inputs.get(LENGTHS).map(|&lengths| unsqueeze(b, lengths, &[1])).transpose()?;
        let lasts_beyond = |b: &mut Builder, step: i64| {
            let Some(lengths) = lengths else { return Ok(None) };
            let step = b.scalar(step as f64, lengths)?;
            b.add(Binary::GREATER, [lengths, step]).map(Some)
        };
        let choose = |b: &mut Builder, condition: Option<ValueId>, value, otherwise| {
            condition.map_or(Ok(value), |condition| b.add(Where, [condition, value, otherwise]))
        };
        let mut all = vec![zero; steps as usize];
        let backwards = self.direction.passes()[index];
        for step in (0..steps).map(|step| if backwards { steps - 1 - step } else { step }) {
            let (driven, is_running) = (pick(b, driven, 0, step)?, lasts_beyond(b, step)?);
            let next = pass.step(b, driven, &states)?;
            all[step as usize] = choose(b, is_running, next[0], zero)?;
            for (state, next) in states.iter_mut().zip(next) {
                *state = choose(b, is_running, next, *state)?;
            }
        }
        let (mut outputs, has_run) = (vec![stack(b, &all, 0)?], lasts_beyond(b, 0)?);
        for state in states {
            outputs.push(choose(b, has_run, state, zero)?);
        }
        Ok(outputs)
    }
}
