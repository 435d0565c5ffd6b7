//! The ways to combine many elements into one.

use crate::operators::prelude::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reduction {
    Sum,
    Mean,
    Max,
    Min,
    Prod,
    L1,
    L2,
    LogSum,
    LogSumExp,
    SumSquare,
}

use Reduction::*;

impl Reduction {
    /// Reduces `x` to `kept`, which is its shape with 1 on every reduced axis.
    pub(crate) fn apply(self, x: &Tensor, kept: &[usize]) -> Result<Tensor> {
        let (dtype, count) = (x.dtype(), x.len() / kept.iter().product::<usize>());
        if dtype.is_float() || matches!(self, L2 | LogSum | LogSumExp) {
            let out = self.of_floats(&(x.to_vec()?, x.shape()), kept, count);
            return walk::narrowed(kept, out, dtype);
        }
        let (lowest, highest) = dtype.integer_range().unwrap_or((0, 1));
        let (start, combine): (i128, fn(i128, i128) -> i128) = match self {
            Max => (lowest, i128::max),
            Min => (highest, i128::min),
            Prod => (1, i128::wrapping_mul),
            L1 => (0, |sum, x| sum.wrapping_add(x.abs())),
            SumSquare => (0, |sum, x| sum.wrapping_add(x.wrapping_mul(x))),
            _ => (0, i128::wrapping_add),
        };
        let divisor = if self == Mean { count.max(1) as i128 } else { 1 };
        let totals = fold(&(walk::wide_integers(x)?, x.shape()), kept, start, combine);
        walk::wrapped(kept, totals.into_iter().map(|total| total / divisor), dtype)
    }

    fn of_floats(self, x: &(Vec<f64>, &[usize]), kept: &[usize], count: usize) -> Vec<f64> {
        let then = |first: Reduction, finish: &dyn Fn(f64) -> f64| {
            first.of_floats(x, kept, count).into_iter().map(finish).collect()
        };
        match self {
            Sum => fold(x, kept, 0.0, |a, b| a + b),
            Max => fold(x, kept, f64::NEG_INFINITY, |a, b| if a > b || a.is_nan() { a } else { b }),
            Min => fold(x, kept, f64::INFINITY, |a, b| if a < b || a.is_nan() { a } else { b }),
            Prod => fold(x, kept, 1.0, |a, b| a * b),
            L1 => fold(x, kept, 0.0, |a, b| a + b.abs()),
            SumSquare => fold(x, kept, 0.0, |a, b| a + b * b),
            LogSumExp => fold(x, kept, f64::NEG_INFINITY, log_add_exp),
            Mean => then(Sum, &|sum| sum / count as f64),
            L2 => then(SumSquare, &f64::sqrt),
            LogSum => then(Sum, &f64::ln),
        }
    }
}

/// `ln(exp(a) + exp(b))`, without overflow.
pub(super) fn log_add_exp(a: f64, b: f64) -> f64 {
    // Equal infinities have no difference.
    let gap = if a == b { 0.0 } else { (a - b).abs() };
    a.max(b) + (-gap).exp().ln_1p()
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
