//! The reductions. `axes` is an attribute before opset 13 for ReduceSum, and before 18 for the rest.

use onnxsmith_tensor::Number;

use crate::Contents;
use crate::fact::chosen_axes;
use crate::operators::prelude::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reduction {
    Sum,
    Mean,
    Max,
    Min,
    Prod,
}

use Reduction::*;

const NAMES: &[(&str, Reduction)] = &[
    ("ReduceSum", Sum),
    ("ReduceMean", Mean),
    ("ReduceMax", Max),
    ("ReduceMin", Min),
    ("ReduceProd", Prod),
];

impl Reduction {
    /// Reduces `x` to `kept`, which is its shape with 1 on every reduced axis.
    pub(crate) fn apply(self, x: &Tensor, kept: &[usize]) -> Result<Tensor> {
        let (dtype, count) = (x.dtype(), x.len() / kept.iter().product::<usize>());
        if dtype.is_float() {
            let x = x.to_vec::<f64>().map(|values| (values, x.shape()))?;
            let out = match self {
                Sum => fold(&x, kept, 0.0, |a, b| a + b),
                Mean => fold(&x, kept, 0.0, |a, b| a + b)
                    .into_iter()
                    .map(|sum| sum / count as f64)
                    .collect(),
                Max => fold(
                    &x,
                    kept,
                    f64::NEG_INFINITY,
                    |a, b| if a > b || a.is_nan() { a } else { b },
                ),
                Min => {
                    fold(&x, kept, f64::INFINITY, |a, b| if a < b || a.is_nan() { a } else { b })
                }
                Prod => fold(&x, kept, 1.0, |a, b| a * b),
            };
            return walk::narrowed(kept, out, dtype);
        }
        let (lowest, highest) = dtype.integer_range().unwrap_or((0, 1));
        let (start, combine): (i128, fn(i128, i128) -> i128) = match self {
            Sum | Mean => (0, i128::wrapping_add),
            Max => (lowest, i128::max),
            Min => (highest, i128::min),
            Prod => (1, i128::wrapping_mul),
        };
        let divisor = if self == Mean { count.max(1) as i128 } else { 1 };
        dispatch!(numbers, dtype, T => {
            let wide = (x.as_slice::<T>()?.iter().map(|&x| x.to_i128()).collect(), x.shape());
            Ok(Tensor::new(kept, fold(&wide, kept, start, combine).into_iter().map(|x| T::from_i128(x / divisor)).collect())?)
        }, else Err(walk::unsupported(dtype)))
    }
}

fn fold<T: Copy>(
    (values, shape): &(Vec<T>, &[usize]),
    kept: &[usize],
    start: T,
    combine: impl Fn(T, T) -> T,
) -> Vec<T> {
    let mut out = vec![start; kept.iter().product()];
    let strides = [walk::strides(shape), walk::broadcast_strides(kept, kept.len())];
    walk::for_each_run(shape, [&strides[0], &strides[1]], &mut |[from, to], len, [_, step]| {
        let (run, out) = (&values[from as usize..][..len], &mut out[to as usize..]);
        if step == 0 {
            out[0] = run.iter().fold(out[0], |so_far, &next| combine(so_far, next));
        } else {
            out.iter_mut().zip(run).for_each(|(so_far, &next)| *so_far = combine(*so_far, next));
        }
    });
    out
}

/// The operands are the data and, optionally, the axes.
#[derive(Clone, Copy, Debug)]
pub struct Reduce {
    pub reduction: Reduction,
    pub keep_axes: bool,
    /// No axes means none, and not all.
    empty_means_none: bool,
}

impl Reduce {
    pub fn new(reduction: Reduction) -> Reduce {
        Reduce { reduction, keep_axes: true, empty_means_none: false }
    }

    /// For each axis of the data, whether it is reduced.
    pub fn reduced_axes(&self, inputs: &Operands<&Fact>) -> Result<Vec<bool>> {
        let axes = inputs.get(1).map_or(Ok(Vec::new()), |axes| axes.ints())?;
        let rank = inputs[0].rank()?;
        if axes.is_empty() {
            Ok(vec![!self.empty_means_none; rank])
        } else {
            chosen_axes(&axes, rank)
        }
    }
}

impl Operator for Reduce {
    fn read(node: &mut Reader) -> Result<Self> {
        node.ints_to_operand("axes", 1);
        Ok(Reduce {
            reduction: node.member(NAMES),
            keep_axes: node.flag("keepdims").unwrap_or(true),
            empty_means_none: node.flag("noop_with_empty_axes").unwrap_or(false),
        })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let name = word_for(self.reduction, NAMES);
        if b.opset() >= if self.reduction == Sum { 13 } else { 18 } {
            return b
                .node(name, inputs)
                .set("keepdims", self.keep_axes)
                .set_flag("noop_with_empty_axes", self.empty_means_none)
                .finish();
        }
        let axes = inputs
            .get(1)
            .map(|&axes| b.axes(axes, inputs[0]))
            .transpose()?
            .filter(|axes| !axes.is_empty());
        if axes.is_none() && self.empty_means_none {
            return Ok(vec![inputs[0]]);
        }
        b.node(name, [inputs[0]]).set_some("axes", axes).set("keepdims", self.keep_axes).finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let (x, dims) = (inputs[0], inputs[0].dims()?);
        if inputs.get(1).is_some_and(|axes| axes.tensor().is_none()) {
            return Ok(vec![Fact::new(x.dtype, self.keep_axes.then(|| unknown_shape(dims.len())))]);
        }
        let left = |(dim, reduced): (&Dim, bool)| {
            if reduced { self.keep_axes.then_some(Dim::ONE) } else { Some(dim.clone()) }
        };
        let y = x.reshaped(dims.iter().zip(self.reduced_axes(inputs)?).filter_map(left).collect());
        Ok(vec![match &x.contents {
            Contents::Sizes(sizes) if self.reduction == Prod && y.fixed_len() == Some(1) => {
                y.with_sizes(vec![Dim::product(sizes)])
            }
            _ => y,
        }])
    }

    fn eval(&self, inputs: &Operands<Tensor>, job: &Job) -> Result<Vec<Tensor>> {
        let sizes = inputs[0].shape().iter().zip(self.reduced_axes(job.inputs)?);
        let kept: Vec<usize> =
            sizes.map(|(&size, reduced)| if reduced { 1 } else { size }).collect();
        Ok(vec![self.reduction.apply(&inputs[0], &kept)?.reshape(&job.shape(0)?)?])
    }
}
