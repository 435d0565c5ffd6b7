//! MaxPool, AveragePool and their global forms.
//!
//! Only opset 22 says that no window begins in the end padding. Runtimes never let one, but ONNX's
//! inference does before 22. What overhangs the padding does not count in an average.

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
            self.pooling == Pooling::Average { count_padding: true },
        )?;
        b.add_all(Pool { window, ..*self }, inputs)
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
        let all: &[_] = &[
            Expansion { name: "a pool with its pads written out", build: Self::with_explicit_pads },
            formula!("a Conv that sums each window, and a division", as_convolution),
        ];
        if matches!(self.pooling, Pooling::Average { .. }) { all } else { &all[..1] }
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
        if self.window.drops_a_window(b.fact(inputs[0])) {
            b.require_opset(22, "dropping a window that begins in the padding")?;
        }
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

impl Operator for GlobalPool {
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
