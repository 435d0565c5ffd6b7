//! Operators whose result's element depends on one element of each operand.

use onnxsmith_ops::operators::{Arithmetic, Broadcast, Granularity};

use super::prelude::*;

/// All operands broadcast to the result.
fn map(
    p: &mut Program,
    job: &Job,
    formula: impl FnOnce(&mut Routine, &[String]) -> String,
) -> Result<Vec<View>> {
    Ok(vec![p.map(job.dtype(), job.shape(), &job.operands(), formula)])
}

pub(super) fn unary(function: &op::Unary, p: &mut Program, job: &Job) -> Result<Vec<View>> {
    map(p, job, |_, v| formulas::unary(*function, job.inputs[0].dtype, &v[0]))
}

fn combine(function: Arithmetic, p: &mut Program, job: &Job) -> Result<Vec<View>> {
    let dtypes = [job.inputs[0].dtype, job.inputs[1].dtype];
    map(p, job, |f, v| formulas::binary(f, function, dtypes, &v[0], &v[1]))
}

pub(super) fn binary(operator: &op::Binary, p: &mut Program, job: &Job) -> Result<Vec<View>> {
    if let Broadcast::Legacy { .. } = operator.broadcast {
        return Err(fault!(Unsupported, "C has no form for broadcasting from an axis"));
    }
    combine(operator.function, p, job)
}

pub(super) fn shift(operator: &op::BitShift, p: &mut Program, job: &Job) -> Result<Vec<View>> {
    combine(if operator.left { Arithmetic::ShiftLeft } else { Arithmetic::ShiftRight }, p, job)
}

/// Combines the first variable with each of the others, in turn.
fn fold(
    f: &mut Routine,
    functions: impl IntoIterator<Item = Arithmetic>,
    dtype: DType,
    v: &[String],
) -> String {
    for (function, next) in functions.into_iter().zip(&v[1..]) {
        let combined = formulas::binary(f, function, [dtype; 2], &v[0], next);
        code!(f, "{} = {combined};", v[0]);
    }
    v[0].clone()
}

pub(super) fn variadic(operator: &op::Variadic, p: &mut Program, job: &Job) -> Result<Vec<View>> {
    map(p, job, |f, v| fold(f, std::iter::repeat(operator.function), job.dtype(), v))
}

pub(super) fn clip(_: &op::Clip, p: &mut Program, job: &Job) -> Result<Vec<View>> {
    let dtype = job.dtype();
    // A bound that is left out is the type's finite limit.
    let limit = if dtype == DType::F32 { f32::MAX.into() } else { f64::MAX };
    let bound = |index, limit| {
        job.inputs.get(index).map_or(View::number(dtype, limit), |it| it.permuted(&[]))
    };
    let inputs = [job.inputs[0].clone(), bound(1, -limit), bound(2, limit)];
    let formula =
        |f: &mut Routine, v: &[String]| fold(f, [Arithmetic::Max, Arithmetic::Min], dtype, v);
    Ok(vec![p.map(dtype, job.shape(), &inputs, formula)])
}

pub(super) fn prelu(operator: &op::PRelu, p: &mut Program, job: &Job) -> Result<Vec<View>> {
    let dtype = job.dtype();
    if operator.per_channel || !dtype.is_float() {
        return Err(fault!(Unsupported, "C has no form for this PRelu"));
    }
    if p.is_fast_for(dtype) {
        let formula =
            |_: &mut Routine, _: &[String]| "ox_if_less(v0, ox_splat(0), v0 * v1, v0)".to_owned();
        return Ok(vec![p.map_lanes(job.shape(), &job.operands(), formula)]);
    }
    map(p, job, |_, _| "v0 < 0 ? v0 * v1 : v0".to_owned())
}

pub(super) fn select(_: &op::Where, p: &mut Program, job: &Job) -> Result<Vec<View>> {
    map(p, job, |_, _| "v0 ? v1 : v2".to_owned())
}

pub(super) fn convert(_: &op::Cast, p: &mut Program, job: &Job) -> Result<Vec<View>> {
    match job.inputs[0].dtype {
        from if from == job.dtype() => Ok(job.operands()),
        from => map(p, job, |_, v| cast(&v[0], from, job.dtype())),
    }
}

pub(super) fn reinterpret(_: &op::BitCast, p: &mut Program, job: &Job) -> Result<Vec<View>> {
    map(p, job, |f, _| {
        if job.dtype() == DType::Bool {
            return "v0 != 0".to_owned();
        }
        code!(f, "{} same;", type_of(job.dtype()));
        f.line("memcpy(&same, &v0, sizeof same);");
        "same".to_owned()
    })
}

/// The data, the scale and the zero point, ready to broadcast.
fn quantization_operands(granularity: Granularity, job: &Job) -> Result<Vec<View>> {
    let x = &job.inputs[0];
    let spread = |parameter: &View| match granularity {
        _ if parameter.len() == 1 => Ok(parameter.permuted(&[])),
        Granularity::Slices { axis } => {
            let later = x.rank() - 1 - job.facts[0].axis(axis)?;
            Ok((0..later).fold(parameter.clone(), |view, _| view.unsqueezed(1)))
        }
        _ => Err(fault!(Unsupported, "C has no form for quantisation in blocks")),
    };
    let zero = job.inputs.get(2).cloned().unwrap_or(View::number(DType::F32, 0.0));
    Ok(vec![x.clone(), spread(&job.inputs[1])?, spread(&zero)?])
}

pub(super) fn quantize(
    operator: &op::QuantizeLinear,
    p: &mut Program,
    job: &Job,
) -> Result<Vec<View>> {
    let (to, inputs) = (job.dtype(), quantization_operands(operator.granularity, job)?);
    if operator.precision.unwrap_or(inputs[1].dtype) != DType::F32 || to.bits() > Some(16) {
        return Err(fault!(Unsupported, "C has no form for quantisation in this precision"));
    }
    let [lowest, highest] = extremes(to);
    Ok(vec![p.map(to, job.shape(), &inputs, |f, _| {
        f.line("float count = nearbyintf((float)v0 / (float)v1) + (float)v2;");
        format!(
            "({})(count > {highest} ? {highest} : count > {lowest} ? count : {lowest})",
            type_of(to)
        )
    })])
}

pub(super) fn dequantize(
    operator: &op::DequantizeLinear,
    p: &mut Program,
    job: &Job,
) -> Result<Vec<View>> {
    let inputs = quantization_operands(operator.granularity, job)?;
    let formula = |_: &mut Routine, _: &[String]| "((float)v0 - (float)v2) * v1".to_owned();
    Ok(vec![p.map(job.dtype(), job.shape(), &inputs, formula)])
}
