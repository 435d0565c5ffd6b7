//! LinearAttention, which exists from opset 27. Opset 29 adds `v_num_heads`, and the output of
//! every state.

use onnxsmith_kernels::Cpu;

use super::heads::{merge_heads, repeat_heads, scale_factor, split_heads};
use crate::operators::linear::product::Accumulator;
use crate::operators::prelude::*;
use crate::operators::recurrent::unroll::steps_to_unroll;
use crate::operators::steps::*;
use crate::operators::{Binary, MatMul, Unary};

const PAST: usize = 3;
const DECAY: usize = 4;
const RATE: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct UpdateRule {
    /// The state decays before each token.
    pub gated: bool,
    /// What the state already recalls for a key is taken from its value.
    pub delta: bool,
}

const RULES: &[(&str, UpdateRule)] = &[
    ("gated_delta", UpdateRule { gated: true, delta: true }),
    ("linear", UpdateRule { gated: false, delta: false }),
    ("gated", UpdateRule { gated: true, delta: false }),
    ("delta", UpdateRule { gated: false, delta: true }),
];

#[derive(Clone, Copy, Debug)]
pub struct LinearAttention {
    pub query_heads: i64,
    pub key_heads: i64,
    /// The heads of the values and the state.
    pub value_heads: i64,
    pub rule: UpdateRule,
    pub scale: Option<f32>,
    /// A hint for runtimes, without effect on the result.
    pub chunk_size: Option<i64>,
    pub outputs: usize,
}

impl LinearAttention {
    fn output_heads(&self) -> i64 {
        self.query_heads.max(self.value_heads)
    }

    fn unrolled(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let steps = steps_to_unroll(b, inputs[0], 1)?;
        let output_type = b.fact(inputs[0]).known_dtype()?;
        let state_type = b.fact(*inputs.get(PAST).unwrap_or(&inputs[0])).known_dtype()?;
        let by_head = |b: &mut Builder, x: ValueId, heads: i64| {
            let wide = widened(b, x)?;
            split_heads(b, wide, heads)
        };
        let (query, key) =
            (by_head(b, inputs[0], self.query_heads)?, by_head(b, inputs[1], self.key_heads)?);
        let value = by_head(b, inputs[2], self.value_heads)?;
        let key = repeat_heads(b, key, value)?;
        let query = if self.query_heads < self.value_heads {
            repeat_heads(b, query, value)?
        } else {
            query
        };
        // Tokens are columns here, and scale the rows of the state.
        let key_columns = transpose(b, key, &[0, 1, 3, 2])?;
        let decay = inputs.get(DECAY).map(|&decay| {
            let rows = by_head(b, decay, self.value_heads)?;
            let columns = transpose(b, rows, &[0, 1, 3, 2])?;
            b.add(Unary::Exp, [columns])
        });
        let rate = inputs.get(RATE).map(|&rate| {
            let wide = widened(b, rate)?;
            let moved = transpose(b, wide, &[0, 2, 1])?;
            unsqueeze(b, moved, &[3])
        });
        let (decay, rate) = (decay.transpose()?, rate.transpose()?);
        let sizes =
            [size(b, value, 0)?, b.ints(&[self.value_heads]), size(b, key, 3)?, size(b, value, 3)?];
        let mut state = match inputs.get(PAST) {
            Some(&past) => widened(b, past)?,
            None => zeros(b, &sizes, value)?,
        };

        let (mut answers, mut states) = (Vec::new(), Vec::new());
        for step in 0..steps {
            let bounds = [b.ints(&[step]), b.ints(&[step + 1])];
            let now = |b: &mut Builder, x, axis| {
                if steps == 1 { Ok(x) } else { slice(b, x, axis, bounds) }
            };
            if let Some(decay) = decay {
                let decay = now(b, decay, 3)?;
                state = b.add(Binary::MUL, [state, decay])?;
            }
            let mut written = now(b, value, 2)?;
            if let Some(rate) = rate {
                let key = now(b, key, 2)?;
                let recalled = b.add(MatMul, [key, state])?;
                let factors = [b.add(Binary::SUB, [written, recalled])?, now(b, rate, 2)?];
                written = b.add(Binary::MUL, factors)?;
            }
            let key = now(b, key_columns, 3)?;
            let update = b.add(Binary::MUL, [key, written])?;
            state = b.add(Binary::ADD, [state, update])?;
            let is_shared = self.query_heads > self.value_heads;
            let read = if is_shared { repeat_heads(b, state, query)? } else { state };
            let factors = [now(b, query, 2)?, read];
            answers.push(b.add(MatMul, factors)?);
            states.push(state);
        }

        let nothing = b.ints(&[0]);
        let answers = match steps {
            0 => {
                let heads = b.ints(&[self.output_heads()]);
                zeros(b, &[sizes[0], heads, nothing, sizes[3]], value)?
            }
            _ => concat(b, &answers, 2)?,
        };
        let factors = [merge_heads(b, answers)?, scale_factor(b, query, self.scale)?];
        let y = b.add(Binary::MUL, factors)?;
        let mut outputs = vec![b.cast(y, output_type)?, b.cast(state, state_type)?];
        if self.outputs > 2 {
            let all = match steps {
                0 => zeros(b, &[sizes[0], nothing, sizes[1], sizes[2], sizes[3]], value)?,
                _ => stack(b, &states, 1)?,
            };
            outputs.push(b.cast(all, state_type)?);
        }
        Ok(outputs)
    }
}

impl Operator for LinearAttention {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[Expansion { name: "an update of the state for each token", build: Self::unrolled }]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        let rule = node.choice("update_rule", RULES)?;
        for (index, name, is_needed) in [(DECAY, "decay", rule.gated), (RATE, "beta", rule.delta)] {
            let verb = if is_needed { "needs" } else { "takes no" };
            ensure!(
                node.operands.get(index).is_some() == is_needed,
                Form,
                "the rule {:?} {verb} `{name}`",
                word_for(rule, RULES)
            );
        }
        let (query_heads, key_heads) =
            (node.required_count("q_num_heads")?, node.required_count("kv_num_heads")?);
        let value_heads = node.count("v_num_heads", 0)?.filter(|&heads| heads > 0);
        let fits = match value_heads {
            Some(heads) => query_heads == key_heads && heads % key_heads == 0,
            None => query_heads % key_heads == 0,
        };
        ensure!(
            fits,
            Operands,
            "the heads of the queries or of the values must be a multiple of those of the keys, and the others as many"
        );
        Ok(LinearAttention {
            query_heads,
            key_heads,
            value_heads: value_heads.unwrap_or(key_heads),
            rule,
            scale: node.float("scale").filter(|&scale| scale != 0.0),
            chunk_size: node.int("chunk_size"),
            outputs: node.output_count(),
        })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        b.node("LinearAttention", inputs)
            .set_some("chunk_size", self.chunk_size)
            .set("kv_num_heads", self.key_heads)
            .set("q_num_heads", self.query_heads)
            .set_some("scale", self.scale)
            .set("update_rule", word_for(self.rule, RULES))
            .set_some(
                "v_num_heads",
                Some(self.value_heads).filter(|&heads| heads != self.key_heads),
            )
            .outputs(self.outputs)
            .finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let ([batch, tokens, hidden], [_, _, value_width]) =
            (axes_of(inputs, 0)?, axes_of(inputs, 2)?);
        let (rows, columns) = (
            equal_part(&hidden, self.query_heads, 0)?,
            equal_part(&value_width, self.value_heads, 2)?,
        );
        ensure!(rows != Dim::ZERO && columns != Dim::ZERO, Operands, "a head has no features");
        let heads = Dim::from(self.value_heads);
        expect_shape(inputs, 1, &[&batch, &tokens, &(&rows * self.key_heads)])?;
        expect_shape(inputs, 2, &[&batch, &tokens, &value_width])?;
        expect_shape(inputs, PAST, &[&batch, &heads, &rows, &columns])?;
        for (index, other_width) in [(DECAY, &heads * &rows), (RATE, Dim::ONE)] {
            expect_shape(inputs, index, &[&batch, &tokens, &other_width])
                .or_else(|_| expect_shape(inputs, index, &[&batch, &tokens, &heads]))?;
        }
        let y =
            inputs[0].reshaped(vec![batch.clone(), tokens.clone(), &columns * self.output_heads()]);
        let like = inputs.get(PAST).unwrap_or(&inputs[0]);
        let last = like.reshaped(vec![batch.clone(), heads.clone(), rows.clone(), columns.clone()]);
        Ok([y, last, like.reshaped(vec![batch, tokens, heads, rows, columns])]
            .into_iter()
            .take(self.outputs)
            .collect())
    }

    fn eval(&self, inputs: &Operands<Tensor>, job: &Job) -> Result<Vec<Tensor>> {
        let (tokens, state_shape) = (inputs[0].shape()[1], job.shape(1)?);
        let (heads, rows, columns) = (state_shape[1], state_shape[2], state_shape[3]);
        let (area, output_heads) = (rows * columns, self.output_heads() as usize);
        let values = Operands(
            inputs
                .0
                .iter()
                .map(|x| x.as_ref().map(Tensor::to_vec::<f32>).transpose())
                .collect::<Result<_, _>>()?,
        );
        let mut states =
            values.get(PAST).cloned().unwrap_or_else(|| vec![0.0; state_shape.iter().product()]);
        let mut y = vec![0.0; state_shape[0] * tokens * output_heads * columns];
        let mut all = vec![0.0; if self.outputs > 2 { states.len() * tokens } else { 0 }];
        let (cpu, scale) =
            (job.context.cpu, self.scale.unwrap_or((rows as f64).sqrt().recip() as f32));
        for (index, state) in states.chunks_exact_mut(area).enumerate() {
            let (sequence, head) = (index / heads, index % heads);
            for token in (0..tokens).map(|token| sequence * tokens + token) {
                // The features of one of the `count` heads of an operand.
                let part = |operand: usize, head: usize, count: usize| {
                    let width = inputs[operand].shape()[2] / count;
                    &values[operand][(token * count + head) * width..][..width]
                };
                let serving = |operand, count: usize| part(operand, head / (heads / count), count);
                if self.rule.gated {
                    let factors =
                        serving(DECAY, heads).iter().map(|&x| f64::from(x).exp() as f32).cycle();
                    for (row, factor) in state.chunks_exact_mut(columns).zip(factors) {
                        row.iter_mut().for_each(|x| *x *= factor);
                    }
                }
                let (key, mut written) =
                    (serving(1, self.key_heads as usize), serving(2, heads).to_vec());
                if self.rule.delta {
                    let rate = serving(RATE, inputs[RATE].shape()[2])[0];
                    for (x, recalled) in written.iter_mut().zip(recall(cpu, state, key)) {
                        *x = rate * (*x - recalled);
                    }
                }
                for (row, key) in state.chunks_exact_mut(columns).zip(key) {
                    row.iter_mut().zip(&written).for_each(|(x, value)| *x += key * value);
                }
                if self.outputs > 2 {
                    all[(token * heads + head) * area..][..area].copy_from_slice(state);
                }
                let (group, query_heads) = (output_heads / heads, self.query_heads as usize);
                for reader in head * group..(head + 1) * group {
                    let query = part(0, reader / (output_heads / query_heads), query_heads);
                    let out = &mut y[(token * output_heads + reader) * columns..];
                    out.iter_mut()
                        .zip(recall(cpu, state, query))
                        .for_each(|(y, sum)| *y = scale * sum);
                }
            }
        }
        let tensor = |(index, values)| {
            Ok(Tensor::new(&job.shape(index)?, values)?.cast(job.outputs[index].known_dtype()?)?)
        };
        [y, states, all].into_iter().take(self.outputs).enumerate().map(tensor).collect()
    }
}

/// The product of a vector and a state.
fn recall(cpu: &Cpu, state: &[f32], vector: &[f32]) -> Vec<f32> {
    let mut sums = vec![0.0; state.len() / vector.len()];
    f32::product(cpu, vector, state, [1, vector.len(), sums.len()], &mut sums);
    sums
}
