//! MaxPool, AveragePool and their global forms.
//!
//! Only opset 22 says that no window begins in the end padding. Runtimes never let one, but ONNX's
//! inference does before 22. What overhangs the padding does not count in an average.

use super::one_row::on_one_row;
use crate::formula::{Term, Terms, formula};
use crate::operators::prelude::*;
use crate::operators::{Reduction, Window};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pooling {
    Max,
    /// The second output holds the offsets of the maxima, with the spatial axes in this order.
    MaxWithIndices {
        column_major: bool,
    },
    Average {
        count_padding: bool,
    },
}

#[derive(Clone, Debug)]
pub struct Pool {
    pub pooling: Pooling,
    pub window: Window,
}

impl Pool {
    fn with_explicit_pads(
        &self,
        b: &mut Builder,
        inputs: &Operands<ValueId>,
    ) -> Result<Vec<ValueId>> {
        let window = self.window.with_explicit_pads(
            b.fact(inputs[0]),
            true,
            self.pooling == Pooling::Average { count_padding: true },
        )?;
        b.add_all(Pool { window, ..*self }, inputs)
    }

    fn of_one_row(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        on_one_row(b, inputs, 1, Pool { window: self.window.on_one_row(), ..*self })
    }

    fn after_a_pad<'f>(&self, inputs: &Terms<'f>) -> Result<Vec<Term<'f>>> {
        let window = &self.window;
        let counts = self.pooling == Pooling::Average { count_padding: true };
        let is_plain = window.has_pads() && !window.rounds_up();
        ensure!(counts && is_plain, Unsupported, "it has no pads that count in every window");
        let pool = Pool { window: window.with_pads(|_| (0, 0)), ..*self };
        Ok(vec![window.pad(inputs[0], 0.0).apply(pool, &[])])
    }

    fn as_slices<'f>(&self, inputs: &Terms<'f>) -> Result<Vec<Term<'f>>> {
        Ok(vec![self.window.maxima(inputs[0])?])
    }

    fn as_convolution<'f>(&self, inputs: &Terms<'f>) -> Result<Vec<Term<'f>>> {
        let (x, count_padding) =
            (inputs[0].widened(), self.pooling == Pooling::Average { count_padding: true });
        Ok(vec![
            (self.window.sums(x)? / self.window.counts(x, count_padding)?).cast_like(inputs[0]),
        ])
    }
}

impl Operator for Pool {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        const EXPLICIT: Expansion<Pool> =
            Expansion { name: "a pool with its pads written out", build: Pool::with_explicit_pads };
        const ONE_ROW: Expansion<Pool> =
            Expansion { name: "a pool of an image of one row", build: Pool::of_one_row };
        match self.pooling {
            Pooling::Average { .. } => &[
                EXPLICIT,
                formula!("a Pad and a pool without pads", after_a_pad),
                formula!("a Conv that sums each window, and a division", as_convolution),
                ONE_ROW,
            ],
            Pooling::Max => {
                &[EXPLICIT, ONE_ROW, formula!("the Max of a Slice for each tap", as_slices)]
            }
            Pooling::MaxWithIndices { .. } => &[EXPLICIT],
        }
    }

    fn read(node: &mut Reader) -> Result<Self> {
        let column_major = node.flag("storage_order").unwrap_or(false);
        let pooling = match node.op_type() {
            "AveragePool" => {
                Pooling::Average { count_padding: node.flag("count_include_pad").unwrap_or(false) }
            }
            _ if node.output_count() > 1 => Pooling::MaxWithIndices { column_major },
            _ => Pooling::Max,
        };
        Ok(Pool { pooling, window: Window::read(node)? })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        self.window.check_pool_opset(b, inputs[0])?;
        let node = match self.pooling {
            Pooling::Max => b.node("MaxPool", inputs),
            Pooling::MaxWithIndices { column_major } => {
                b.node("MaxPool", inputs).set_flag("storage_order", column_major).outputs(2)
            }
            Pooling::Average { count_padding } => {
                b.node("AveragePool", inputs).set_flag("count_include_pad", count_padding)
            }
        };
        self.window.write(node).finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let shape = self.window.output_shape(inputs[0], Dim::clone)?;
        let indices = matches!(self.pooling, Pooling::MaxWithIndices { .. })
            .then(|| Fact::new(DType::I64, shape.clone()));
        Ok(std::iter::once(inputs[0].reshaped(shape)).chain(indices).collect())
    }

    fn eval(&self, inputs: &Operands<Tensor>, job: &Job) -> Result<Vec<Tensor>> {
        let (x, shape) = (&inputs[0], job.shape(0)?);
        let geometry = self.window.over(&x.shape()[2..])?;
        let (plane, out_plane): (usize, usize) =
            (geometry.input.iter().product(), geometry.output.iter().product());
        let (values, images) = (x.to_vec::<f64>()?, shape[0] * shape[1]);
        let (mut out, mut winners) =
            (vec![0.0; images * out_plane], vec![None; images * out_plane]);
        for position in 0..out_plane {
            let window = geometry.footprint(position);
            for image in 0..images {
                let (taps, at) = (
                    window.inside.iter().map(|offset| image * plane + offset),
                    image * out_plane + position,
                );
                if let Pooling::Average { count_padding } = self.pooling {
                    let count = if count_padding {
                        window.with_padding
                    } else {
                        window.inside.len() as f64
                    };
                    out[at] = taps.fold(0.0, |sum, tap| sum + values[tap]) / count;
                } else {
                    winners[at] = taps.reduce(|best, tap| {
                        if values[tap] > values[best] || values[tap].is_nan() { tap } else { best }
                    });
                    out[at] = winners[at].map_or(f64::NEG_INFINITY, |winner| values[winner]);
                }
            }
        }
        let mut outputs = vec![walk::narrowed(&shape, out, x.dtype())?];
        if let Pooling::MaxWithIndices { column_major } = self.pooling {
            let reordered =
                |at: usize| at - at % plane + to_column_major(at % plane, &geometry.input);
            let index = |winner: Option<usize>| {
                winner.map_or(-1, |at| (if column_major { reordered(at) } else { at }) as i64)
            };
            outputs.push(Tensor::new(&shape, winners.into_iter().map(index).collect())?);
        }
        Ok(outputs)
    }

    fn dispute(&self, inputs: &Operands<&Fact>) -> Option<&'static str> {
        self.window.dispute(inputs[0], true)
    }
}

fn to_column_major(mut offset: usize, sizes: &[usize]) -> usize {
    sizes.iter().rev().fold(0, |reordered, &size| {
        let coordinate = offset % size;
        offset /= size;
        reordered * size + coordinate
    })
}

const GLOBAL_NAMES: &[(&str, Reduction)] =
    &[("GlobalAveragePool", Reduction::Mean), ("GlobalMaxPool", Reduction::Max)];

#[derive(Clone, Copy, Debug)]
pub struct GlobalPool {
    pub reduction: Reduction,
}

impl GlobalPool {
    fn as_reduction<'f>(&self, inputs: &Terms<'f>) -> Result<Vec<Term<'f>>> {
        let (x, axes) = (inputs[0], Vec::from_iter(2..inputs[0].rank()? as i64));
        Ok(vec![if axes.is_empty() { x } else { x.reduce(self.reduction, &axes) }])
    }
}

impl Operator for GlobalPool {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[formula!("a reduction over the spatial axes", as_reduction)]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        Ok(GlobalPool { reduction: node.member(GLOBAL_NAMES) })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        b.node(word_for(self.reduction, GLOBAL_NAMES), inputs).finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let mut shape = inputs[0].dims()?.to_vec();
        shape
            .get_mut(2..)
            .ok_or_else(|| {
                fault!(Operands, "a pool needs a batch axis and a channel axis").at_input(0, "")
            })?
            .fill(Dim::ONE);
        Ok(vec![inputs[0].reshaped(shape)])
    }

    fn eval(&self, inputs: &Operands<Tensor>, job: &Job) -> Result<Vec<Tensor>> {
        Ok(vec![self.reduction.apply(&inputs[0], &job.shape(0)?)?])
    }
}
