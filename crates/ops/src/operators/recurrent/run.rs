//! Computes a recurrent layer whose time axis comes first.

use onnxsmith_kernels::{Cpu, Epilogue, Matrix, PackedMatrix, matmul_packed};

use super::layer::*;
use crate::operators::conversion::round_to_bytes;
use crate::operators::prelude::*;

/// Rows of a weight tensor, ready to multiply many vectors.
enum Weights {
    Packed(PackedMatrix),
    Plain { values: Vec<f64>, rows: usize, depth: usize },
}

impl Weights {
    fn new(cpu: &Cpu, all: &Tensor, pass: usize, rows: Positions<usize>) -> Result<Weights> {
        let depth = all.shape()[2];
        let (first, rows) = ((pass * all.shape()[1] + rows.start) * depth, rows.len());
        let part = walk::take_blocks(all, &[rows, depth], &[first], rows * depth)?;
        if all.dtype() == DType::F64 || part.is_empty() {
            return Ok(Weights::Plain { values: part.to_vec()?, rows, depth });
        }
        let part = part.cast(DType::F32)?;
        let matrix = Matrix::new(part.as_slice()?, rows, depth).transposed();
        Ok(Weights::Packed(PackedMatrix::new(cpu, matrix)))
    }

    /// The products with `count` vectors, each plus the bias.
    fn apply(&self, cpu: &Cpu, vectors: &[f64], count: usize, bias: &[f64]) -> Vec<f64> {
        let mut sums = bias.repeat(count);
        match self {
            Weights::Packed(matrix) => {
                let vectors: Vec<f32> = vectors.iter().map(|&x| x as f32).collect();
                let (vectors, mut out) =
                    (Matrix::new(&vectors, count, matrix.rows()), vec![0.0; sums.len()]);
                matmul_packed(cpu, vectors, matrix, &mut out, &Epilogue::default());
                sums.iter_mut().zip(out).for_each(|(sum, product)| *sum += f64::from(product));
            }
            Weights::Plain { values, rows, depth } => {
                for (index, sum) in sums.iter_mut().enumerate() {
                    let vector = &vectors[index / rows * depth..][..*depth];
                    *sum += vector
                        .iter()
                        .zip(&values[index % rows * depth..])
                        .map(|(x, w)| x * w)
                        .sum::<f64>();
                }
            }
        }
        sums
    }
}

/// What one direction needs to go from step to step.
struct Pass<'a> {
    layer: &'a Recurrent,
    cpu: &'a Cpu,
    index: usize,
    batch: usize,
    hidden: usize,
    recurrence: Weights,
    /// A GRU's last gate, if it multiplies the state only after the reset.
    after_reset: Option<Weights>,
    bias: Vec<f64>,
    peepholes: Option<Vec<f64>>,
}

impl Pass<'_> {
    /// The next hidden state and cell state. `driven` is the input's share of each gate.
    fn step(&self, driven: &[f64], [h, c]: &[Vec<f64>; 2]) -> [Vec<f64>; 2] {
        let (n, functions) = (self.hidden, self.layer.activations_of(self.index));
        let clip = self.layer.clip.map_or(f64::INFINITY, f64::from);
        let activate = |function: usize, x: f64| functions[function].of(x.clamp(-clip, clip));
        let gates = self.layer.cell.gates();
        let early = if self.after_reset.is_some() { gates - 1 } else { gates };
        let rounded = self.layer.rounds_state.then(|| round_to_bytes(h));
        let fed_back = self.recurrence.apply(
            self.cpu,
            rounded.as_ref().unwrap_or(h),
            self.batch,
            &self.bias[..early * n],
        );
        // The units of all sequences, each with its position in a state.
        let units =
            || (0..self.batch).flat_map(|row| (0..n).map(move |unit| (row, unit, row * n + unit)));
        let from_input =
            |gate: usize, row: usize, unit: usize| driven[(row * gates + gate) * n + unit];
        let from_state =
            |gate: usize, row: usize, unit: usize| fed_back[(row * early + gate) * n + unit];
        let sum = |gate, row, unit| from_input(gate, row, unit) + from_state(gate, row, unit);
        match self.layer.cell {
            Cell::Simple => {
                [units().map(|(row, unit, _)| activate(0, sum(0, row, unit))).collect(), Vec::new()]
            }
            Cell::Gru { .. } => {
                let reset = |row, unit| activate(0, sum(1, row, unit));
                let recalled: Vec<f64> = match &self.after_reset {
                    Some(weights) => {
                        let kept: Vec<_> =
                            units().map(|(row, unit, at)| reset(row, unit) * h[at]).collect();
                        weights.apply(self.cpu, &kept, self.batch, &self.bias[2 * n..])
                    }
                    None => units()
                        .map(|(row, unit, _)| reset(row, unit) * from_state(2, row, unit))
                        .collect(),
                };
                let next = |(row, unit, at): (usize, usize, usize)| {
                    let update = activate(0, sum(0, row, unit));
                    (1.0 - update) * activate(1, from_input(2, row, unit) + recalled[at])
                        + update * h[at]
                };
                [units().map(next).collect(), Vec::new()]
            }
            Cell::Lstm { coupled_gates } => {
                let next = |(row, unit, at): (usize, usize, usize)| {
                    let gate = |gate: usize, cell: f64| {
                        let seen =
                            self.peepholes.as_ref().map_or(0.0, |p| p[gate * n + unit] * cell);
                        activate(0, sum(gate, row, unit) + seen)
                    };
                    let input = gate(0, c[at]);
                    let forget = if coupled_gates { 1.0 - input } else { gate(2, c[at]) };
                    let cell = forget * c[at] + input * activate(1, sum(3, row, unit));
                    (gate(1, cell) * functions[2].of(cell), cell)
                };
                let (h, c) = units().map(next).unzip();
                [h, c]
            }
        }
    }
}

fn lengths(inputs: &Operands<Tensor>, steps: usize, batch: usize) -> Result<Vec<usize>> {
    let Some(lengths) = inputs.get(LENGTHS) else { return Ok(vec![steps; batch]) };
    lengths.to_vec()?.into_iter().map(|length| sequence_length(length, steps, LENGTHS)).collect()
}

impl Recurrent {
    pub(super) fn run_passes(&self, inputs: &Operands<Tensor>, cpu: &Cpu) -> Result<Vec<Tensor>> {
        let (x, passes) = (&inputs[0], self.direction.passes());
        let (steps, batch, hidden) = (x.shape()[0], x.shape()[1], inputs[RECURRENCE].shape()[2]);
        let (width, state_len) = (self.cell.gates() * hidden, batch * hidden);
        let (lengths, values) = (lengths(inputs, steps, batch)?, x.to_vec::<f64>()?);
        let mut all = vec![0.0; steps * passes.len() * state_len];
        let mut last = [Vec::new(), Vec::new()];
        for (index, &backwards) in passes.iter().enumerate() {
            // This pass's part of an operand, which is zeros if that is left out.
            let part = |operand: usize, len: usize| -> Result<Vec<f64>> {
                let Some(tensor) = inputs.get(operand) else { return Ok(vec![0.0; len]) };
                Ok(walk::take_blocks(tensor, &[len], &[index * len], len)?.to_vec()?)
            };
            let mut input_bias = part(BIAS, 2 * width)?;
            let resets_first = self.cell == Cell::Gru { linear_before_reset: false };
            let early = if resets_first { width - hidden } else { width };
            let recurrence = |rows| Weights::new(cpu, &inputs[RECURRENCE], index, rows);
            let pass = Pass {
                layer: self,
                cpu,
                index,
                batch,
                hidden,
                recurrence: recurrence(0..early)?,
                after_reset: resets_first.then(|| recurrence(early..width)).transpose()?,
                bias: input_bias.split_off(width),
                peepholes: inputs
                    .get(PEEPHOLES)
                    .map(|_| part(PEEPHOLES, 3 * hidden))
                    .transpose()?,
            };
            let driven = Weights::new(cpu, &inputs[WEIGHTS], index, 0..width)?.apply(
                cpu,
                &values,
                steps * batch,
                &input_bias,
            );
            let mut states =
                [part(INITIAL_STATES[0], state_len)?, part(INITIAL_STATES[1], state_len)?];
            for step in (0..steps).map(|step| if backwards { steps - 1 - step } else { step }) {
                let next = pass.step(&driven[step * batch * width..], &states);
                let out = &mut all[(step * passes.len() + index) * state_len..];
                for row in (0..batch).filter(|&row| step < lengths[row]) {
                    let span = row * hidden..(row + 1) * hidden;
                    out[span.clone()].copy_from_slice(&next[0][span.clone()]);
                    for (state, next) in states.iter_mut().zip(&next).take(self.cell.states()) {
                        state[span.clone()].copy_from_slice(&next[span.clone()]);
                    }
                }
            }
            for (last, state) in last.iter_mut().zip(states) {
                let ended = |(at, value)| if lengths[at / hidden] == 0 { 0.0 } else { value };
                last.extend(state.into_iter().enumerate().map(ended));
            }
        }
        let all = walk::narrowed(&[steps, passes.len(), batch, hidden], all, x.dtype());
        let last = last
            .into_iter()
            .map(|state| walk::narrowed(&[passes.len(), batch, hidden], state, x.dtype()));
        std::iter::once(all).chain(last).take(self.outputs).collect()
    }
}
