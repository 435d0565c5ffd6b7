//! Softmax and layer normalisation in plain loops.

use onnxsmith_ops::operators::Arithmetic;

use super::prelude::*;
use super::reduction::sum_type;

pub(super) fn softmax(operator: &op::Softmax, p: &mut Program, job: &Job) -> Result<Vec<View>> {
    if operator.flatten {
        return Err(fault!(Unsupported, "C has no form for a Softmax over several axes"));
    }
    let (input, dtype, axis) = (&job.inputs[0], job.dtype(), job.facts[0].axis(operator.axis)?);
    let (out, len, mut f) = (p.make(dtype, job.shape()), job.shape()[axis], Routine::default());
    let (x, y, own, wide) =
        (f.read("x", input), f.write("y", &out), type_of(dtype), sum_type(dtype, len));
    f.each_of(&out.sliced(axis, 0, 1), |f, i| {
        let along = |f: &mut Routine, body: &dyn Fn(&mut Routine, String, String)| {
            f.each("k", &[len], |f, k| {
                let at = replaced(i, axis, &k[0]);
                body(f, x.at(&at), y.at(&at));
            });
        };
        code!(f, "{own} largest = -INFINITY;");
        code!(f, "{} sum = 0;", type_of(wide));
        along(f, &|f, x, _| {
            let larger = formulas::binary(f, Arithmetic::Max, [dtype; 2], "largest", &x);
            code!(f, "largest = {larger};");
        });
        along(f, &|f, x, y| {
            code!(f, "{y} = {}({x} - largest);", libm("exp", dtype));
            code!(f, "sum += {};", cast(&y, dtype, wide));
        });
        along(f, &|f, _, y| code!(f, "{y} /= {};", cast("sum", wide, dtype)));
    });
    p.call(f);
    Ok(vec![out])
}

pub(super) fn layer(
    operator: &op::LayerNormalization,
    p: &mut Program,
    job: &Job,
) -> Result<Vec<View>> {
    let (input, dtype, axis) = (&job.inputs[0], job.dtype(), job.facts[0].axis(operator.axis)?);
    let stretched = |index, absent| {
        job.inputs.get(index).unwrap_or(&View::number(dtype, absent)).broadcast(job.shape())
    };
    let (Some(scale), Some(bias), 1) = (stretched(1, 1.0), stretched(2, 0.0), operator.outputs)
    else {
        return Err(fault!(
            Unsupported,
            "C has no form for a normalisation that gives its statistics"
        ));
    };
    let (out, (rows, row), mut f) =
        (p.make(dtype, job.shape()), job.shape().split_at(axis), Routine::default());
    let (x, scale, bias) = (f.read("x", input), f.read("scale", &scale), f.read("bias", &bias));
    let (y, len) = (f.write("y", &out), row.iter().product::<usize>());
    let wide = sum_type(dtype, len);
    let (count, epsilon) = (real(len as f64, wide), real(operator.epsilon, wide));
    f.each("i", rows, |f, i| {
        let value = |k: &[String]| cast(&x.at(&[i, k].concat()), dtype, wide);
        code!(f, "{} mean = 0, squares = 0;", type_of(wide));
        f.each("k", row, |f, k| code!(f, "mean += {};", value(k)));
        code!(f, "mean /= {count};");
        f.each("k", row, |f, k| code!(f, "squares += ({0} - mean) * ({0} - mean);", value(k)));
        code!(
            f,
            "{} factor = 1 / {}(squares / {count} + {epsilon});",
            type_of(wide),
            libm("sqrt", wide)
        );
        f.each("k", row, |f, k| {
            let (at, standard) =
                ([i, k].concat(), cast(&format!("(({} - mean) * factor)", value(k)), wide, dtype));
            code!(f, "{} = {standard} * {} + {};", y.at(&at), scale.at(&at), bias.at(&at));
        });
    });
    p.call(f);
    Ok(vec![out])
}
