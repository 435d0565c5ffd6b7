//! Sums, products and extremes over axes, and their running forms.

use onnxsmith_ops::operators::{Arithmetic, Reduction, Unary};

use super::prelude::*;

/// Longer sums of floats are taken in double precision, which a microcontroller may lack.
const LONGEST_FLOAT_SUM: usize = 1024;

/// The type in which so many reals are summed.
pub(super) fn sum_type(dtype: DType, count: usize) -> DType {
    if dtype == DType::F32 && count <= LONGEST_FLOAT_SUM { dtype } else { DType::F64 }
}

pub(super) fn reduce(operator: &op::Reduce, p: &mut Program, job: &Job) -> Result<Vec<View>> {
    let kept = over(p, operator.reduction, &job.inputs[0], &operator.reduced_axes(job.facts)?);
    Ok(vec![p.reshape(&kept, job.shape())])
}

pub(super) fn global_pool(
    operator: &op::GlobalPool,
    p: &mut Program,
    job: &Job,
) -> Result<Vec<View>> {
    let is_reduced: Vec<_> = (0..job.shape().len()).map(|axis| axis >= 2).collect();
    Ok(vec![over(p, operator.reduction, &job.inputs[0], &is_reduced)])
}

/// The reduced axes stay, with size 1.
pub(super) fn over(
    p: &mut Program,
    reduction: Reduction,
    input: &View,
    is_reduced: &[bool],
) -> View {
    use Reduction::*;
    let sizes = |reduced: bool| -> Vec<usize> {
        input
            .shape
            .iter()
            .zip(is_reduced)
            .map(|(&size, &it)| if it == reduced { size } else { 1 })
            .collect()
    };
    let (dtype, order, window) = (input.dtype, input.order(), sizes(true));
    let (out, count) = (p.make_in(dtype, &sizes(false), &order), window.iter().product::<usize>());
    if p.is_fast_for(dtype) && reduction == Mean && steps::mean(p, input, &window, &out).is_some() {
        return out;
    }
    let wide = match reduction {
        Max | Min => dtype,
        L2 | LogSum | LogSumExp | Prod if dtype.is_float() => DType::F64,
        L2 | LogSum | LogSumExp => DType::F64,
        _ if dtype.is_float() => sum_type(dtype, count),
        _ if dtype == DType::U64 => dtype,
        _ => DType::I64,
    };
    let (mut f, [lowest, highest]) = (Routine::default(), extremes(wide));
    let (x, y) = (f.read("x", input), f.write("y", &out));
    let (start, function) = match reduction {
        Max | LogSumExp => (lowest, Arithmetic::Max),
        Min => (highest, Arithmetic::Min),
        Prod => ("1".to_owned(), Arithmetic::Mul),
        _ => ("0".to_owned(), Arithmetic::Add),
    };
    f.each_of(&out, |f, i| {
        code!(f, "{} total = {start};", type_of(wide));
        f.each_in("k", &window, &order, |f, k| {
            let at: Vec<_> = (0..i.len())
                .map(|axis| if is_reduced[axis] { &k[axis] } else { &i[axis] })
                .collect();
            code!(f, "{} v = {};", type_of(wide), cast(&x.at(&at), dtype, wide));
            let term = match reduction {
                L1 => Some(formulas::unary(Unary::Abs, wide, "v")),
                L2 | SumSquare => Some(formulas::binary(f, Arithmetic::Mul, [wide; 2], "v", "v")),
                _ => None,
            };
            term.filter(|term| term != "v").into_iter().for_each(|term| code!(f, "v = {term};"));
            let next = match reduction {
                LogSumExp => "ox_log_add_exp(total, v)".to_owned(),
                _ => formulas::binary(f, function, [wide; 2], "total", "v"),
            };
            code!(f, "total = {next};");
        });
        let result = match reduction {
            Mean if wide.is_float() => format!("(total / {})", real(count as f64, wide)),
            Mean => format!("(total / {})", count.max(1)),
            L2 => "sqrt(total)".to_owned(),
            LogSum => "log(total)".to_owned(),
            _ => "total".to_owned(),
        };
        code!(f, "{} = {};", y.at(i), cast(&result, wide, dtype));
    });
    p.call(f);
    out
}

pub(super) fn running_sum(operator: &op::CumSum, p: &mut Program, job: &Job) -> Result<Vec<View>> {
    running(Arithmetic::Add, [operator.exclusive, operator.reverse], p, job)
}

pub(super) fn running_product(
    operator: &op::CumProd,
    p: &mut Program,
    job: &Job,
) -> Result<Vec<View>> {
    running(Arithmetic::Mul, [operator.exclusive, operator.reverse], p, job)
}

fn running(
    function: Arithmetic,
    [exclusive, reverse]: [bool; 2],
    p: &mut Program,
    job: &Job,
) -> Result<Vec<View>> {
    let (dtype, axis) = (job.dtype(), job.facts[0].axis(job.facts[1].ints()?[0])?);
    let (out, len, mut f) = (p.make(dtype, job.shape()), job.shape()[axis], Routine::default());
    let wide = if dtype.is_float() { DType::F64 } else { dtype };
    let (x, y) = (f.read("x", &job.inputs[0]), f.write("y", &out));
    f.each_of(&out.sliced(axis, 0, 1), |f, i| {
        code!(f, "{} total = {};", type_of(wide), u8::from(function == Arithmetic::Mul));
        f.each("k", &[len], |f, k| {
            let at = replaced(
                i,
                axis,
                &if reverse { format!("{} - {}", len - 1, k[0]) } else { k[0].clone() },
            );
            code!(f, "{} v = {};", type_of(wide), cast(&x.at(&at), dtype, wide));
            let step =
                format!("total = {};", formulas::binary(f, function, [wide; 2], "total", "v"));
            let store = format!("{} = {};", y.at(&at), cast("total", wide, dtype));
            let lines = if exclusive { [store, step] } else { [step, store] };
            lines.iter().for_each(|line| f.line(line));
        });
    });
    p.call(f);
    Ok(vec![out])
}
