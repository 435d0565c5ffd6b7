//! Softmax, LogSoftmax and Hardmax.
//!
//! Before opset 13, all axes from `axis` on form one row. From 13, only `axis` does.

use onnxsmith_kernels::Cpu;
use onnxsmith_tensor::Number;

use crate::operators::prelude::*;
use crate::operators::{
    ArgExtreme, Binary, Flatten, Identity, Reduce, Reduction, Reshape, Shape, Transpose, Unary,
    compose, ranks,
};

/// What the three have in common, which is all but the function of a row.
trait OfRows: Operator + Copy {
    const NAME: &str;

    fn new(axis: i64, flatten: bool) -> Self;

    fn rows(&self) -> Softmax;

    fn apply(row: &mut [f64]);

    fn over_flattened_rows(
        &self,
        b: &mut Builder,
        inputs: &Operands<ValueId>,
    ) -> Result<Vec<ValueId>> {
        // The Reshape would read a size of 0 as "copy".
        if b.fact(inputs[0]).fixed_len() == Some(0) {
            return b.add_all(Identity, inputs);
        }
        let rows = b.add(Flatten { axis: self.rows().axis }, inputs)?;
        let normalised = b.add(Self::new(-1, false), [rows])?;
        let shape = Shape::of(b, inputs[0])?;
        b.add_all(Reshape::default(), [normalised, shape])
    }

    fn over_last_axis(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        ensure!(self.rows().ends_the_shape(b.fact(inputs[0])), Unsupported, "a row has more axes");
        b.add_all(Self::new(self.rows().axis, false), inputs)
    }

    fn of_one_row(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        ranks::on_one_row(b, self, inputs, |b, row| b.add(Self::new(-1, false), row))
    }

    fn over_transposed_axis(
        &self,
        b: &mut Builder,
        inputs: &Operands<ValueId>,
    ) -> Result<Vec<ValueId>> {
        let x = b.fact(inputs[0]);
        let swap = Transpose::swapping(x.rank()?, x.axis(self.rows().axis)?, x.rank()? - 1);
        let moved = b.add(swap.clone(), inputs)?;
        let normalised = b.add(Self::new(-1, false), [moved])?;
        b.add_all(swap, [normalised])
    }
}

macro_rules! operators_of_rows {
    ($($name:ident: $apply:expr $(, $formula:expr)?;)*) => {$(
        #[derive(Clone, Copy, Debug)]
        pub struct $name {
            pub axis: i64,
            /// The later axes belong to the row too.
            pub flatten: bool,
        }

        impl OfRows for $name {
            const NAME: &str = stringify!($name);

            fn new(axis: i64, flatten: bool) -> Self {
                Self { axis, flatten }
            }

            fn rows(&self) -> Softmax {
                Softmax { axis: self.axis, flatten: self.flatten }
            }

            fn apply(row: &mut [f64]) {
                $apply(row)
            }
        }

        impl Operator for $name {
            fn expansions(&self) -> &'static [Expansion<Self>] {
                const ONE_ROW: Expansion<$name> = Expansion {
                    name: concat!("a ", stringify!($name), " of one row"),
                    build: $name::of_one_row,
                };
                if self.flatten {
                    &[
                        Expansion {
                            name: concat!("a ", stringify!($name), " of flattened rows"),
                            build: Self::over_flattened_rows,
                        },
                        ONE_ROW,
                        Expansion {
                            name: concat!("a ", stringify!($name), " of the last axis"),
                            build: Self::over_last_axis,
                        },
                    ]
                } else {
                    &[
                        Expansion {
                            name: concat!("a ", stringify!($name), " between two transposes"),
                            build: Self::over_transposed_axis,
                        },
                        ONE_ROW,
                        $($formula)?
                    ]
                }
            }

            fn read(node: &mut Reader) -> Result<Self> {
                let flatten = node.opset < 13;
                Ok(Self::new(node.int("axis").unwrap_or(if flatten { 1 } else { -1 }), flatten))
            }

            fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
                self.rows().write_as(Self::NAME, b, inputs[0])
            }

            fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
                inputs[0].axis(self.axis)?;
                Ok(vec![inputs[0].alike()])
            }

            fn eval(&self, inputs: &Operands<Tensor>, job: &Job) -> Result<Vec<Tensor>> {
                Ok(vec![self.rows().map_rows(&inputs[0], job.context.cpu, Self::apply)?])
            }
        }
    )*};
}

operators_of_rows! {
    Softmax: softmax;
    LogSoftmax: log_softmax, Expansion { name: "the distance from the largest, less the logarithm of a sum", build: Self::as_difference };
    Hardmax: hardmax, Expansion { name: "a comparison with the ArgMax", build: Self::as_comparison };
}

impl LogSoftmax {
    fn as_difference(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let axes = b.ints(&[self.axis]);
        let largest = b.add(Reduce::new(Reduction::Max), [inputs[0], axes])?;
        let shifted = b.add(Binary::SUB, [inputs[0], largest])?;
        let terms = b.add(Unary::Exp, [shifted])?;
        let sum = b.add(Reduce::new(Reduction::Sum), [terms, axes])?;
        let logarithm = b.add(Unary::Log, [sum])?;
        // OpenCV would fuse a Sub back into its own LogSoftmax.
        let negated = b.add(Unary::Neg, [logarithm])?;
        b.add_all(Binary::ADD, [shifted, negated])
    }
}

impl Hardmax {
    fn as_comparison(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let (x, dtype) = (inputs[0], b.fact(inputs[0]).known_dtype()?);
        if b.fact(x).fixed_len() == Some(0) {
            return Ok(vec![x]);
        }
        let later_axes = b.fact(x).rank()? - 1 - b.fact(x).axis(self.axis)?;
        let (winner, places) =
            (b.add(ArgExtreme::max(self.axis), [x])?, compose::positions(b, x, self.axis)?);
        let places = b.append_axes(places, later_axes)?;
        let wins = b.add(Binary::EQUAL, [winner, places])?;
        Ok(vec![b.cast(wins, dtype)?])
    }
}

impl Softmax {
    /// Whether both meanings agree, since no later axis has more than one element.
    pub fn ends_the_shape(&self, x: &Fact) -> bool {
        let later_axes = x.axis(self.axis).and_then(|axis| Ok(&x.dims()?[axis + 1..]));
        self.axis == -1 || later_axes.is_ok_and(|dims| dims.iter().all(|dim| *dim == Dim::ONE))
    }

    fn write_as(&self, name: &str, b: &mut Builder, x: ValueId) -> Result<Vec<ValueId>> {
        let means_the_same = self.flatten == (b.opset() < 13) || self.ends_the_shape(b.fact(x));
        ensure!(
            means_the_same,
            Unsupported,
            "{name} at opset {} normalises over other axes",
            b.opset()
        );
        let axis = b.axis(self.axis, x)?;
        b.node(name, [x]).set("axis", axis).finish()
    }

    fn map_rows(&self, x: &Tensor, cpu: &Cpu, apply: fn(&mut [f64])) -> Result<Tensor> {
        let (_, len, inner) = walk::around(x.shape(), normalize_axis(self.axis, x.rank())?);
        let sizes = if self.flatten { (len * inner, 1) } else { (len, inner) };
        match x.dtype() {
            DType::F32 => map_rows_as::<f32>(x, sizes, cpu, apply),
            _ => map_rows_as::<f64>(x, sizes, cpu, apply),
        }
    }
}

/// A row has `len` elements that lie `step` apart, and is computed in double precision.
fn map_rows_as<T: Number>(
    x: &Tensor,
    (len, step): (usize, usize),
    cpu: &Cpu,
    apply: fn(&mut [f64]),
) -> Result<Tensor> {
    let (mut values, block) = (x.to_vec::<T>()?, len * step);
    cpu.for_each_chunk(
        &mut values,
        walk::ELEMENTS_PER_TASK.next_multiple_of(block.max(1)),
        |_, blocks| {
            let mut row = Vec::new();
            for block in blocks.chunks_exact_mut(block) {
                for first in 0..step {
                    row.extend(block[first..].iter().step_by(step).map(|x| x.to_f64()));
                    apply(&mut row);
                    let places = block[first..].iter_mut().step_by(step);
                    places.zip(row.drain(..)).for_each(|(x, y)| *x = T::from_f64(y));
                }
            }
        },
    );
    Ok(Tensor::new(x.shape(), values)?.cast(x.dtype())?)
}

fn largest(row: &[f64]) -> f64 {
    row.iter().copied().fold(f64::NEG_INFINITY, f64::max)
}

fn softmax(row: &mut [f64]) {
    let largest = largest(row);
    row.iter_mut().for_each(|x| *x = (*x - largest).exp());
    let sum: f64 = row.iter().sum();
    row.iter_mut().for_each(|x| *x /= sum);
}

fn log_softmax(row: &mut [f64]) {
    let largest = largest(row);
    // The 1 that the largest element adds to the sum would swallow tiny terms.
    let winner = row.iter().position(|&x| x - largest == 0.0);
    let others = row.iter().enumerate().filter(|&(at, _)| Some(at) != winner);
    let log_sum = others.map(|(_, x)| (x - largest).exp()).sum::<f64>().ln_1p();
    row.iter_mut().for_each(|x| *x = *x - largest - log_sum);
}

/// NaN wins, as it does in ArgMax.
fn hardmax(row: &mut [f64]) {
    let largest = largest(row);
    let winner =
        row.iter().position(|x| x.is_nan()).or_else(|| row.iter().position(|&x| x == largest));
    row.iter_mut().enumerate().for_each(|(at, x)| *x = (Some(at) == winner).into());
}
