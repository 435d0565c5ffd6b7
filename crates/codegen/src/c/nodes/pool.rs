//! Maxima, means and norms over windows.

use onnxsmith_ops::operators::{Geometry, Pooling, Reduction};

use super::convolution::{each_tap, overhangs};
use super::prelude::*;
use super::reduction::{over, sum_type};

pub(super) fn pool(operator: &op::Pool, p: &mut Program, job: &Job) -> Result<Vec<View>> {
    let input = &job.inputs[0];
    let geometry = operator.window.over(&input.shape[2..])?;
    let out = p.make_in(job.dtype(), job.shape(), &input.order());
    let is_fast = p.is_fast_for(out.dtype) && input.strides[1] == 1 && out.strides[1] == 1;
    match operator.pooling {
        Pooling::Max if is_fast => steps::pool(p, input, &geometry, None, &out),
        Pooling::Max => maxima(p, input, &geometry, None, &out),
        Pooling::MaxWithIndices { column_major } => {
            let indices = p.make(DType::I64, job.shape());
            maxima(p, input, &geometry, Some((&indices, column_major)), &out);
            return Ok(vec![out, indices]);
        }
        Pooling::Average { count_padding } => {
            let divisor = |output: &[String]| divisor(&geometry, count_padding, output);
            match is_fast {
                true => steps::pool(p, input, &geometry, Some(&divisor), &out),
                false => sums(p, input, &geometry, &out, str::to_owned, |i| {
                    format!("sum / {}", divisor(i))
                }),
            }
        }
    }
    Ok(vec![out])
}

/// The number of taps that an output's mean is taken over.
fn divisor(geometry: &Geometry, count_padding: bool, output: &[String]) -> String {
    let along = |axis: usize| {
        let (taps, dilation) = (geometry.kernel[axis], geometry.dilations[axis]);
        let (before, size) = (geometry.pads_begin[axis], geometry.input[axis] as i64);
        let start = offset(&output[axis..=axis], &[geometry.strides[axis] as isize]);
        match (overhangs(geometry, axis), count_padding) {
            (false, _) => taps.to_string(),
            (true, false) => {
                format!("ox_taps_within({}, {taps}, {dilation}, {size})", shifted(&start, -before))
            }
            (true, true) => {
                let size = before.saturating_add(size).saturating_add(geometry.pads_end[axis]);
                format!("ox_taps_within({start}, {taps}, {dilation}, {size})")
            }
        }
    };
    format!("(float)({})", (0..output.len()).map(along).collect::<Vec<_>>().join(" * "))
}

/// `result` finishes the variable `sum` for an output's spatial indices.
fn sums(
    p: &mut Program,
    input: &View,
    geometry: &Geometry,
    out: &View,
    term: impl Fn(&str) -> String,
    result: impl Fn(&[String]) -> String,
) {
    let taps = geometry.kernel.iter().fold(1, |taps, &size| size.saturating_mul(taps));
    let mut f = Routine::default();
    let (x, y) = (f.read("x", input), f.write("y", out));
    f.each_of(out, |f, i| {
        code!(f, "{} sum = 0;", type_of(sum_type(out.dtype, taps)));
        each_tap(f, geometry, &i[2..], |f, _, pixels| {
            code!(f, "sum += {};", term(&x.at(&[&i[..2], pixels].concat())));
        });
        code!(f, "{} = ({})({});", y.at(i), type_of(out.dtype), result(&i[2..]));
    });
    p.call(f);
}

fn maxima(
    p: &mut Program,
    input: &View,
    geometry: &Geometry,
    indices: Option<(&View, bool)>,
    out: &View,
) {
    let (own, mut f) = (type_of(out.dtype), Routine::default());
    let (x, y) = (f.read("x", input), f.write("y", out));
    let indices = indices.map(|(view, column_major)| {
        let mut order = row_major(input.rank());
        if column_major {
            order[2..].reverse();
        }
        (
            f.write("indices", view),
            View::dense(input.source.clone(), input.dtype, &input.shape, &order),
        )
    });
    let or_nan = if out.dtype.is_float() { " || isnan(v)" } else { "" };
    f.each_of(out, |f, i| {
        code!(f, "{own} best = {};", extremes(out.dtype)[0]);
        indices.iter().for_each(|_| f.line("int64_t winner = -1;"));
        each_tap(f, geometry, &i[2..], |f, _, pixels| {
            let at = [&i[..2], pixels].concat();
            code!(f, "{own} v = {};", x.at(&at));
            match &indices {
                None => code!(f, "if (v > best{or_nan}) best = v;"),
                Some((_, numbered)) => f.when(&[format!("winner < 0 || v > best{or_nan}")], |f| {
                    f.line("best = v;");
                    code!(f, "winner = {};", offset(&at, &numbered.strides));
                }),
            }
        });
        code!(f, "{} = best;", y.at(i));
        indices.iter().for_each(|(places, _)| code!(f, "{} = winner;", places.at(i)));
    });
    p.call(f);
}

pub(super) fn norm(operator: &op::LpPool, p: &mut Program, job: &Job) -> Result<Vec<View>> {
    let (input, out) = (&job.inputs[0], p.make(job.dtype(), job.shape()));
    let [power, root] = [operator.p, operator.p.recip()].map(|it| real(it, DType::F64));
    let geometry = operator.window.over(&input.shape[2..])?;
    sums(
        p,
        input,
        &geometry,
        &out,
        |x| format!("pow(fabs({x}), {power})"),
        |_| format!("pow(sum, {root})"),
    );
    Ok(vec![out])
}

pub(super) fn global_norm(
    operator: &op::GlobalLpPool,
    p: &mut Program,
    job: &Job,
) -> Result<Vec<View>> {
    let [power, root] = [operator.p, operator.p.recip()].map(|it| real(it, DType::F64));
    let powers = p.map(DType::F64, &job.inputs[0].shape, &job.operands(), |_, _| {
        format!("pow(fabs(v0), {power})")
    });
    let is_reduced: Vec<_> = (0..powers.rank()).map(|axis| axis >= 2).collect();
    let sums = over(p, Reduction::Sum, &powers, &is_reduced);
    let formula =
        |_: &mut Routine, _: &[String]| cast(&format!("pow(v0, {root})"), DType::F64, job.dtype());
    Ok(vec![p.map(job.dtype(), job.shape(), &[sums], formula)])
}
