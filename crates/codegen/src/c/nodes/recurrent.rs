//! RNN, GRU and LSTM as a loop over time.

use onnxsmith_ops::operators::{Activation, Cell, Recurrent};

use super::linear::{Sum, multiply};
use super::prelude::*;

const BIAS: usize = 3;
const LENGTHS: usize = 4;
const INITIAL_STATES: usize = 5;
const PEEPHOLES: usize = 7;

/// One direction of a layer.
struct Pass<'a> {
    layer: &'a Recurrent,
    job: &'a Job<'a>,
    index: usize,
    dtype: DType,
    batch: usize,
    hidden: usize,
}

pub(super) fn layer(layer: &Recurrent, p: &mut Program, job: &Job) -> Result<Vec<View>> {
    let (x, dtype, passes) = (&job.inputs[0], job.inputs[0].dtype, layer.direction.passes());
    if layer.batch_first || layer.rounds_state || x.len() == 0 {
        return Err(fault!(Unsupported, "C has no form for a recurrent layer of this layout"));
    }
    let (steps, batch, hidden) = (x.shape[0], x.shape[1], job.inputs[2].shape[2]);
    let (all, zero) =
        (p.make(dtype, &[steps, passes.len(), batch, hidden]), View::number(dtype, 0.0));
    p.copy_into(&all, &zero);
    let state = |index| {
        let state = p.make(dtype, &[passes.len(), batch, hidden]);
        p.copy_into(&state, job.inputs.get(INITIAL_STATES + index).unwrap_or(&zero));
        state
    };
    let states: Vec<_> =
        (0..1 + usize::from(matches!(layer.cell, Cell::Lstm { .. }))).map(state).collect();
    for (index, &backwards) in passes.iter().enumerate() {
        let own: Vec<_> = states.iter().map(|state| state.item(index)).collect();
        let all = all.permuted(&[1, 0, 2, 3]).item(index);
        Pass { layer, job, index, dtype, batch, hidden }.print(p, backwards, &own, &all);
    }
    Ok([all].into_iter().chain(states).take(layer.outputs).collect())
}

impl Pass<'_> {
    /// This pass's part of an operand, with a row for each gate. It is zeros if that is left out.
    fn by_gate(&self, p: &mut Program, operand: usize, gates: usize) -> View {
        match self.job.inputs.get(operand) {
            Some(view) => p.reshape(&view.item(self.index), &[gates, self.hidden]),
            None => View::number(self.dtype, 0.0).with_axes([(gates, 0), (self.hidden, 0)]),
        }
    }

    /// Declares `name` as an activation of a value.
    fn activate(&self, f: &mut Routine, name: &str, function: usize, value: &str, clips: bool) {
        let count = self.layer.cell.default_activations().len();
        let number = |it: f32| real(it, self.dtype);
        code!(f, "{} {name} = {value};", type_of(self.dtype));
        if let Some(clip) = self.layer.clip.filter(|_| clips) {
            let (low, high) = (number(-clip), number(clip));
            code!(f, "{name} = {name} < {low} ? {low} : {name} > {high} ? {high} : {name};");
        }
        let result = match self.layer.activations[self.index * count + function] {
            Activation::Plain(function) => formulas::of_real(function, self.dtype, name),
            Activation::Affine { alpha, beta } => {
                format!("{} * {name} + {}", number(alpha), number(beta))
            }
            Activation::Scaled { function, alpha, beta } => {
                code!(f, "{name} *= {};", number(beta));
                format!("{} * ({})", number(alpha), formulas::of_real(function, self.dtype, name))
            }
        };
        code!(f, "{name} = {result};");
    }

    /// Prepares a product of each row of a state with some gates' recurrent weights. The closure prints it.
    fn feedback(
        &self,
        p: &mut Program,
        f: &mut Routine,
        name: &'static str,
        gates: std::ops::Range<usize>,
    ) -> (Array, impl Fn(&mut Routine, &Array) + use<>) {
        let (dtype, batch, hidden, columns) =
            (self.dtype, self.batch, self.hidden, gates.len() * self.hidden);
        let weights = self.job.inputs[2]
            .item(self.index)
            .sliced(0, gates.start * hidden, columns)
            .transposed();
        let is_fast = p.is_fast_for(dtype);
        let weights = if is_fast { steps::packed(p, &weights) } else { weights };
        let w = f.read(&format!("{name}_weights"), &weights);
        let sums = f.write(name, &p.make(dtype, &[batch, gates.len(), hidden]));
        let print = move |f: &mut Routine, state: &Array| match is_fast {
            true => f.block("", |f| {
                steps::Layout::of_rows(batch, hidden as isize, [hidden, columns])
                    .declare(f, "layout");
                code!(
                    f,
                    "ox_product(&layout, {batch}, {}, {}, NULL, NULL, {name});",
                    state.name,
                    w.name
                );
            }),
            false => f.each("j", &[batch, columns], |f, j| {
                f.block("", |f| {
                    let sum = Sum::declare(f, dtype, "0");
                    f.each("k", &[hidden], |f, k| {
                        sum.add(f, &state.at(&[&j[0], &k[0]]), &w.at(&[&k[0], &j[1]]))
                    });
                    sum.store(f, &format!("{name}[{}]", offset(j, &[columns as isize, 1])), dtype);
                });
            }),
        };
        (sums, print)
    }

    fn print(&self, p: &mut Program, backwards: bool, states: &[View], all: &View) {
        let (x, cell, gates) = (&self.job.inputs[0], self.layer.cell, self.layer.cell.gates());
        let (steps, batch, hidden) = (x.shape[0], self.batch, self.hidden);
        let weights = self.job.inputs[1].item(self.index).transposed();
        let driven = multiply(p, x, &weights, self.dtype, &[steps, batch, gates * hidden]);
        let mut f = Routine::default();
        let driven = f.read("driven", &p.reshape(&driven, &[steps, batch, gates, hidden]));
        let bias = f.read("bias", &self.by_gate(p, BIAS, 2 * gates));
        let peepholes = self
            .job
            .inputs
            .get(PEEPHOLES)
            .map(|_| f.read("peepholes", &self.by_gate(p, PEEPHOLES, 3)));
        let lengths = self.job.inputs.get(LENGTHS).map(|view| f.read("lengths", view));
        let states: Vec<_> =
            ["h", "c"].iter().zip(states).map(|(name, view)| f.write(name, view)).collect();
        let (y, h) = (f.write("y", all), &states[0]);
        let resets_first = cell == Cell::Gru { linear_before_reset: false };
        let (fed, feed) = self.feedback(p, &mut f, "fed", 0..gates - usize::from(resets_first));
        let recall = resets_first.then(|| {
            (
                f.write("kept", &p.make(self.dtype, &[batch, hidden])),
                self.feedback(p, &mut f, "recalled", 2..3),
            )
        });
        if let Some(lengths) = &lengths {
            f.each("i", &[batch, hidden], |f, i| {
                code!(f, "int32_t length = {};", lengths.at(&i[..1]));
                f.fail_if(&format!("length < 0 || length > {steps}"), "BAD_INDEX");
                states.iter().for_each(|state| code!(f, "if (length == 0) {} = 0;", state.at(i)));
            });
        }
        let time = match backwards {
            true => format!("for (ptrdiff_t t = {}; t >= 0; t--)", steps - 1),
            false => format!("for (ptrdiff_t t = 0; t < {steps}; t++)"),
        };
        f.block(&time, |f| {
            let from_input = |i: &[String], gate: usize| {
                let gate = gate.to_string();
                format!("{} + {}", driven.at(&["t", &i[0], &gate, &i[1]]), bias.at(&[&gate, &i[1]]))
            };
            let from_state = |i: &[String], sums: &Array, row: usize, gate: usize| {
                let bias = bias.at(&[&(gates + gate).to_string(), &i[1]]);
                format!("({} + {bias})", sums.at(&[&i[0], &row.to_string(), &i[1]]))
            };
            let sum = |i: &[String], gate| {
                format!("{} + {}", from_input(i, gate), from_state(i, &fed, gate, gate))
            };
            feed(f, h);
            if let Some((kept, (_, feed))) = &recall {
                f.each("i", &[batch, hidden], |f, i| {
                    self.activate(f, "reset", 0, &sum(i, 1), true);
                    code!(f, "{} = reset * {};", kept.at(i), h.at(i));
                });
                feed(f, kept);
            }
            f.each("i", &[batch, hidden], |f, i| {
                let is_running: Vec<_> =
                    lengths.iter().map(|it| format!("t < {}", it.at(&i[..1]))).collect();
                f.when(&is_running, |f| {
                    let next = match cell {
                        Cell::Simple => {
                            self.activate(f, "next", 0, &sum(i, 0), true);
                            "next".to_owned()
                        }
                        Cell::Gru { .. } => {
                            self.activate(f, "update", 0, &sum(i, 0), true);
                            let recalled = match &recall {
                                Some((_, (recalled, _))) => from_state(i, recalled, 0, 2),
                                None => {
                                    self.activate(f, "reset", 0, &sum(i, 1), true);
                                    format!("reset * {}", from_state(i, &fed, 2, 2))
                                }
                            };
                            self.activate(
                                f,
                                "fresh",
                                1,
                                &format!("{} + {recalled}", from_input(i, 2)),
                                true,
                            );
                            format!("(1 - update) * fresh + update * {}", h.at(i))
                        }
                        Cell::Lstm { coupled_gates } => {
                            let peephole = |gate: usize| {
                                Some(peepholes.as_ref()?.at(&[&gate.to_string(), &i[1]]))
                            };
                            self.long_memory(
                                f,
                                coupled_gates,
                                &states[1].at(i),
                                |gate| sum(i, gate),
                                peephole,
                            )
                        }
                    };
                    code!(f, "{} = {next};", h.at(i));
                    code!(f, "{} = {};", y.at(&["t", &i[0], &i[1]]), h.at(i));
                });
            });
        });
        p.call(f);
    }

    /// Updates an LSTM's cell, and gives the next hidden state.
    fn long_memory(
        &self,
        f: &mut Routine,
        coupled_gates: bool,
        cell: &str,
        sum: impl Fn(usize) -> String,
        peephole: impl Fn(usize) -> Option<String>,
    ) -> String {
        let gate = |f: &mut Routine, name: &str, gate: usize| {
            let seen =
                peephole(gate).map_or(String::new(), |weight| format!(" + {weight} * {cell}"));
            self.activate(f, name, 0, &(sum(gate) + &seen), true);
        };
        gate(f, "input", 0);
        match coupled_gates {
            true => code!(f, "{} forget = 1 - input;", type_of(self.dtype)),
            false => gate(f, "forget", 2),
        }
        self.activate(f, "fresh", 1, &sum(3), true);
        code!(f, "{cell} = forget * {cell} + input * fresh;");
        gate(f, "output", 1);
        self.activate(f, "shown", 2, cell, false);
        "output * shown".to_owned()
    }
}
