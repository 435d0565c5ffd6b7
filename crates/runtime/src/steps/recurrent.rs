//! LSTM and GRU in their usual forms, on packed weights.

use onnxsmith_kernels::{Activation, Cpu, Epilogue, Matrix, PackedMatrix, activate, matmul_packed};
use onnxsmith_ops::operators::Cell;
use onnxsmith_tensor::Tensor;

use super::prelude::*;

pub(crate) struct Recurrent {
    operands: Operands,
    cell: Cell,
    runs_back: &'static [bool],
    /// For the input, and for the state.
    weights: [Tensor; 2],
    bias: Option<Tensor>,
}

#[derive(Clone)]
struct Operands {
    input: Operand,
    lengths: Option<Operand>,
    states: [Option<Operand>; 2],
}

pub(super) struct PackedRecurrent {
    operands: Operands,
    passes: Vec<Pass>,
}

/// One direction.
struct Pass {
    cell: Cell,
    runs_back: bool,
    from_input: PackedMatrix,
    from_state: PackedMatrix,
    /// A GRU's last gate, if it multiplies the state only after the reset.
    after_reset: Option<PackedMatrix>,
    /// The input's, and then the state's.
    bias: Vec<f32>,
}

impl Recurrent {
    pub(super) fn plan(site: Site) -> Option<Found<Work>> {
        let layer = site.call.get::<operators::Recurrent>()?;
        let usual =
            layer.cell.default_activations().iter().map(|&it| operators::Activation::Plain(it));
        let is_plain = matches!(layer.cell, Cell::Gru { .. } | Cell::Lstm { coupled_gates: false })
            && layer.activations.iter().zip(usual.cycle()).all(|(own, usual)| *own == usual)
            && !(layer.clip.is_some() || layer.batch_first || layer.rounds_state)
            && site.operand(7).is_none();
        let weights = [site.weights(1).filter(|_| is_plain)?.clone(), site.weights(2)?.clone()];
        let bias = match site.operand(3) {
            Some(_) => Some(site.weights(3)?.clone()),
            None => None,
        };
        let states = [site.operand(5), site.operand(6)];
        let operands = Operands { input: site.operand(0)?, lengths: site.operand(4), states };
        let (cell, runs_back) = (layer.cell, layer.direction.passes());
        site.alone(Work::Recurrent(Recurrent { operands, cell, runs_back, weights, bias }))
    }

    pub(super) fn pack(&self, cpu: &Cpu) -> Option<PackedRecurrent> {
        let (&[_, _, inputs], &[_, _, hidden]) = (self.weights[0].shape(), self.weights[1].shape())
        else {
            return None;
        };
        let (cell, width) = (self.cell, self.cell.gates() * hidden);
        let [for_input, for_state] = self.weights.each_ref().map(|it| it.read_once::<f32>().ok());
        let (for_input, for_state) = (for_input?, for_state?);
        let zeros = || Some(vec![0.0; self.runs_back.len() * 2 * width]);
        let bias = self.bias.as_ref().map_or_else(zeros, |bias| bias.to_vec().ok())?;
        let early =
            if cell == (Cell::Gru { linear_before_reset: false }) { 2 * hidden } else { width };
        let pass = |(index, &runs_back): (usize, &bool)| {
            let pack = |all: &[f32], depth: usize, first: usize, rows: usize| {
                let part = all.get((index * width + first) * depth..)?.get(..rows * depth)?;
                Some(PackedMatrix::new(cpu, Matrix::new(part, rows, depth).transposed()))
            };
            Some(Pass {
                cell,
                runs_back,
                from_input: pack(&for_input, inputs, 0, width)?,
                from_state: pack(&for_state, hidden, 0, early)?,
                after_reset: if early < width {
                    Some(pack(&for_state, hidden, early, hidden)?)
                } else {
                    None
                },
                bias: bias.get(index * 2 * width..(index + 1) * 2 * width)?.to_vec(),
            })
        };
        let passes = self.runs_back.iter().enumerate().map(pass).collect::<Option<_>>()?;
        self.weights.iter().for_each(release);
        Some(PackedRecurrent { operands: self.operands.clone(), passes })
    }
}

/// The state of one pass, with a row for each sequence, and every hidden state so far.
struct State {
    hidden: Vec<f32>,
    cell: Vec<f32>,
    history: Vec<f32>,
}

fn biased(bias: &[f32]) -> Epilogue<'_> {
    Epilogue { bias: Some(bias), ..Epilogue::default() }
}

impl Pass {
    fn run(&self, cpu: &Cpu, input: Matrix, state: &mut State) {
        let (width, n) = (self.from_input.cols(), self.from_state.rows());
        let (batch, early) = (state.hidden.len() / n, self.from_state.cols());
        let mut driven = vec![0.0; input.rows() * width];
        matmul_packed(cpu, input, &self.from_input, &mut driven, &biased(&self.bias[..width]));
        let (steps, bias) = (input.rows() / batch, &self.bias[width..]);
        let (mut fed_back, mut gates) = (vec![0.0; batch * early], vec![0.0; width]);
        for step in (0..steps).map(|step| if self.runs_back { steps - 1 - step } else { step }) {
            let hidden = Matrix::new(&state.hidden, batch, n);
            matmul_packed(cpu, hidden, &self.from_state, &mut fed_back, &biased(&bias[..early]));
            let driven = driven[step * batch * width..].chunks_exact_mut(width);
            for (row, (driven, fed_back)) in
                driven.zip(fed_back.chunks_exact_mut(early)).enumerate()
            {
                let (h, c) = (&mut state.hidden[row * n..][..n], &mut state.cell[row * n..][..n]);
                match self.cell {
                    Cell::Gru { .. } => self.gru(cpu, [driven, fed_back, &mut gates], h, c),
                    _ => lstm(cpu, [driven, fed_back, &mut gates], h, c),
                }
            }
            state.history[step * batch * n..][..batch * n].copy_from_slice(&state.hidden);
        }
    }

    fn gru(
        &self,
        cpu: &Cpu,
        [sums, fed_back, gates]: [&mut [f32]; 3],
        h: &mut [f32],
        spare: &mut [f32],
    ) {
        let n = h.len();
        let ((sums, last_sum), (gates, candidate)) =
            (sums.split_at_mut(2 * n), gates.split_at_mut(2 * n));
        update(sums, fed_back, |sum, part| sum + part);
        activate(cpu, Activation::Sigmoid, sums, gates);
        let (keep, reset) = gates.split_at_mut(n);
        let recalled = match &self.after_reset {
            Some(weights) => {
                update(reset, h, |reset, h| reset * h);
                matmul_packed(
                    cpu,
                    Matrix::new(reset, 1, n),
                    weights,
                    spare,
                    &biased(&self.bias[5 * n..]),
                );
                spare
            }
            None => {
                update(reset, &fed_back[2 * n..], |reset, part| reset * part);
                reset
            }
        };
        update(last_sum, recalled, |sum, part| sum + part);
        activate(cpu, Activation::Tanh, last_sum, candidate);
        for ((h, &keep), &candidate) in h.iter_mut().zip(&*keep).zip(&*candidate) {
            *h = (1.0 - keep) * candidate + keep * *h;
        }
    }
}

fn lstm(cpu: &Cpu, [sums, fed_back, gates]: [&mut [f32]; 3], h: &mut [f32], c: &mut [f32]) {
    let n = h.len();
    update(sums, fed_back, |sum, part| sum + part);
    activate(cpu, Activation::Sigmoid, &sums[..3 * n], &mut gates[..3 * n]);
    activate(cpu, Activation::Tanh, &sums[3 * n..], &mut gates[3 * n..]);
    let [input, output, forget, candidate] = [0, 1, 2, 3].map(|gate| &gates[gate * n..][..n]);
    for (((c, forget), input), candidate) in c.iter_mut().zip(forget).zip(input).zip(candidate) {
        *c = forget * *c + input * candidate;
    }
    activate(cpu, Activation::Tanh, c, h);
    update(h, output, |h, output| h * output);
}

fn update(values: &mut [f32], others: &[f32], function: impl Fn(f32, f32) -> f32) {
    values.iter_mut().zip(others).for_each(|(value, &other)| *value = function(*value, other));
}

impl Kernel for PackedRecurrent {
    fn run(&self, job: &Job) -> Option<Outputs> {
        let (Operands { input, lengths, states }, cpu) = (&self.operands, job.cpu);
        let (input, &[steps, passes, batch, hidden]) = (job.input(input)?, job.shape()?) else {
            return None;
        };
        if let Some(lengths) = lengths {
            let lengths = job.operand(lengths)?.as_tensor()?.to_vec::<i64>().ok()?;
            lengths.iter().all(|&length| length == steps as i64).then_some(())?;
        }
        let [first, second] =
            states.each_ref().map(|it| job.optional(it.as_ref(), |it| Some(job.dense(it))));
        let (initial, len) = ([first?, second?], batch * hidden);
        let start = |pass: usize| {
            let part = |state: &Option<View>| {
                state
                    .as_ref()
                    .map_or(vec![0.0; len], |it| it.values()[pass * len..][..len].to_vec())
            };
            State {
                hidden: part(&initial[0]),
                cell: part(&initial[1]),
                history: vec![0.0; steps * len],
            }
        };
        let mut states: Vec<_> = (0..passes).map(start).collect();
        let rows = job.reshape(&input, &[steps * batch, input.shape[2]])?;
        cpu.for_each_chunk(&mut states, 1, |pass, state| {
            self.passes[pass].run(cpu, rows.matrix(), &mut state[0])
        });
        let all = job.make(&[steps, passes, batch, hidden], |out| {
            for (index, out) in out.chunks_exact_mut(len).enumerate() {
                out.copy_from_slice(&states[index % passes].history[index / passes * len..][..len]);
            }
        });
        let last = |of: fn(&State) -> &[f32]| {
            job.make(&[passes, batch, hidden], |out| {
                out.chunks_exact_mut(len)
                    .zip(&states)
                    .for_each(|(out, state)| out.copy_from_slice(of(state)));
            })
        };
        Some(smallvec![all, last(|state| &state.hidden), last(|state| &state.cell)])
    }
}
