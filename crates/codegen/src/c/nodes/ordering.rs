//! Operators that rank the elements along an axis.

use super::prelude::*;

/// Whether `a` comes strictly before `b`. NaN comes first or last.
fn precedes(dtype: DType, largest: bool, nan_first: bool, a: &str, b: &str) -> String {
    let by_size = format!("{a} {} {b}", if largest { ">" } else { "<" });
    let (nan, number) = if nan_first { (a, b) } else { (b, a) };
    if dtype.is_float() {
        format!("{by_size} || (isnan({nan}) && !isnan({number}))")
    } else {
        by_size
    }
}

pub(super) fn position(operator: &op::ArgExtreme, p: &mut Program, job: &Job) -> Result<Vec<View>> {
    let (input, axis) = (&job.inputs[0], job.facts[0].axis(operator.axis)?);
    let (out, mut f) = (p.make(DType::I64, &input.sliced(axis, 0, 1).shape), Routine::default());
    let (x, y, own) = (f.read("x", input), f.write("y", &out), type_of(input.dtype));
    let wins = match operator.last {
        true => format!("!({})", precedes(input.dtype, operator.largest, true, "best", "v")),
        false => precedes(input.dtype, operator.largest, true, "v", "best"),
    };
    f.each_of(&out, |f, i| {
        code!(f, "{own} best = {};", x.at(i));
        f.line("ptrdiff_t winner = 0;");
        f.each("k", &[input.shape[axis]], |f, k| {
            code!(f, "{own} v = {};", x.at(&replaced(i, axis, &k[0])));
            f.when(&[wins], |f| {
                f.line("best = v;");
                code!(f, "winner = {};", k[0]);
            });
        });
        code!(f, "{} = winner;", y.at(i));
    });
    p.call(f);
    Ok(vec![p.reshape(&out, job.shape())])
}

/// Inserts each element into the sorted result, so it needs no other memory.
pub(super) fn top(operator: &op::TopK, p: &mut Program, job: &Job) -> Result<Vec<View>> {
    let (input, axis) = (&job.inputs[0], job.facts[0].axis(operator.axis)?);
    let (values, indices) = (p.make(input.dtype, job.shape()), p.make(DType::I64, job.shape()));
    let (count, mut f) = (job.shape()[axis], Routine::default());
    let (x, y, places) = (f.read("x", input), f.write("y", &values), f.write("indices", &indices));
    f.each_of(&values.sliced(axis, 0, 1), |f, i| {
        f.each("k", &[input.shape[axis]], |f, k| {
            let [from, here, above] =
                [&*k[0], "at", "at - 1"].map(|index| replaced(i, axis, index));
            code!(f, "{} v = {};", type_of(input.dtype), x.at(&from));
            code!(f, "ptrdiff_t at = {0} < {count} ? {0} : {count};", k[0]);
            let rises =
                precedes(input.dtype, operator.largest, operator.largest, "v", &y.at(&above));
            let store = |f: &mut Routine, value: &str, index: &str| {
                f.when(&[format!("at < {count}")], |f| {
                    code!(f, "{} = {value};", y.at(&here));
                    code!(f, "{} = {index};", places.at(&here));
                });
            };
            f.block(&format!("for (; at > 0 && ({rises}); at--)"), |f| {
                store(f, &y.at(&above), &places.at(&above))
            });
            store(f, "v", &k[0]);
        });
    });
    p.call(f);
    Ok(vec![values, indices])
}
