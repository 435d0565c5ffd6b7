//! Softmax and layer normalisation.

use super::prelude::*;

#[derive(Clone)]
pub struct Softmax {
    pub input: Operand,
    pub operator: operators::Softmax,
    pub zeroes_nan: bool,
}

impl Softmax {
    pub(super) fn plan(site: Site) -> Option<Found<Work>> {
        let operator = *site.call.get()?;
        site.alone(Work::Softmax(Softmax { input: site.operand(0)?, operator, zeroes_nan: false }))
    }

    pub(super) fn plan_guarded(site: Site) -> Option<Found<Work>> {
        site.call.get::<operators::Where>()?;
        let Found { operator: found, nodes } =
            recognise::RowSoftmax::ending_at(site.graph, site.facts, site.node)?;
        let operator = operators::Softmax { axis: -1, flatten: false };
        let softmax = Softmax {
            input: site.operand_for(found.input),
            operator,
            zeroes_nan: found.zeroes_nan,
        };
        Some(Found { operator: Work::Softmax(softmax), nodes })
    }
}

impl Kernel for Softmax {
    fn run(&self, job: &Job) -> Option<Outputs> {
        let input = job.input(&self.input)?;
        let axis = input.axis(self.operator.axis);
        let row = axis..if self.operator.flatten { input.rank() } else { axis + 1 };
        let row_len = input.shape[row.clone()].iter().product();
        let order: Axes = (0..axis).chain(row.end..input.rank()).chain(row).collect();
        let rows = job.dense(input.permuted(&order));
        let output = job.make(&rows.shape, |out| {
            kernels::softmax(job.cpu, rows.values(), row_len, out);
            if self.zeroes_nan {
                zero_nan_rows(out, row_len);
            }
        });
        Some(smallvec![output.unpermuted(&order).reshaped(job.shape()?)?])
    }
}

/// A row of a softmax is NaN throughout or nowhere, so its first element tells.
fn zero_nan_rows(rows: &mut [f32], row_len: usize) {
    rows.chunks_exact_mut(row_len).filter(|row| row[0].is_nan()).for_each(|row| row.fill(0.0));
}

#[derive(Clone)]
pub struct LayerNorm {
    pub input: Operand,
    /// The first of the axes that make a row.
    pub axis: i64,
    pub epsilon: f32,
    pub scale: Option<Operand>,
    pub bias: Option<Operand>,
}

impl LayerNorm {
    pub(super) fn plan(site: Site) -> Option<Found<Work>> {
        let &operators::LayerNormalization { axis, epsilon, outputs: 1, .. } = site.call.get()?
        else {
            return None;
        };
        let (input, scale, bias) = (site.operand(0)?, site.operand(1), site.operand(2));
        site.alone(Work::LayerNorm(LayerNorm { input, axis, epsilon, scale, bias }))
    }

    pub(super) fn plan_spelled_out(site: Site) -> Option<Found<Work>> {
        site.call.get::<operators::Binary>()?;
        let Found { operator: found, nodes } =
            recognise::LayerNorm::ending_at(site.graph, site.facts, site.node)?;
        let [scale, bias] = [found.scale, found.bias].map(|value| Some(site.operand_for(value?)));
        let input = site.operand_for(found.input);
        let operator =
            Work::LayerNorm(LayerNorm { input, axis: -1, epsilon: found.epsilon, scale, bias });
        Some(Found { operator, nodes })
    }
}

impl Kernel for LayerNorm {
    fn run(&self, job: &Job) -> Option<Outputs> {
        let (input, shape) = (job.input(&self.input)?, job.shape()?);
        let row = &input.shape[input.axis(self.axis)..];
        let as_row = |parameter: View| Some(job.dense(parameter.broadcast(row)?));
        let scale = job.optional(self.scale.as_ref(), as_row)?;
        let scale = scale.unwrap_or_else(|| job.make(row, |ones| ones.fill(1.0)));
        let bias = job.optional(self.bias.as_ref(), as_row)?;
        let (rows, bias) = (job.dense(input), bias.as_ref().map(View::values));
        Some(smallvec![job.make(shape, |out| {
            kernels::layer_norm(
                job.cpu,
                rows.values(),
                scale.len(),
                scale.values(),
                bias,
                self.epsilon,
                out,
            );
        })])
    }
}
