//! Arithmetic on shapes, as Python's integers. As tensors it would read badly, and stall a GPU.

use onnxsmith_ops::operators::{self as op, Arithmetic};
use onnxsmith_ops::{Call, Dim, Operands};
use onnxsmith_tensor::{DType, Tensor};

use super::naming::local_names;
use super::nodes::Job;
use super::term::{Term, Value};

/// The results, if they follow from sizes alone.
pub(super) fn follow(call: &Call, job: &Job) -> Option<Vec<Term>> {
    if let Some(shape) = call.get::<op::Shape>() {
        return Some(vec![of_shape(shape, job)?]);
    }
    let is_sizes = |value: &Value| matches!(value.term, Term::Sizes { .. });
    let is_long = job.outputs.iter().all(|fact| fact.dtype == Some(DType::I64));
    (is_long && job.inputs.iter().any(is_sizes)).then_some(())?;
    let single = || {
        let shape = job.outputs.first()?.fixed_shape().filter(|shape| !shape.contains(&0))?;
        Some(vec![Term::Sizes { items: computed(call, job, shape.iter().product())?, shape }])
    };
    moved(call, job).or_else(single)
}

fn of_shape(operator: &op::Shape, job: &Job) -> Option<Term> {
    let dims = job.fact(0).dims().ok()?;
    let bound = |at: i64| {
        (if at < 0 { at + dims.len() as i64 } else { at }).clamp(0, dims.len() as i64) as usize
    };
    let x = job.tensor(0).ok()?;
    let size = |axis: usize| {
        let shown = dims[axis].to_string();
        let is_word =
            dims[axis].is_named() && shown.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        let stem = local_names().fresh(if is_word { &shown } else { "" }, "size");
        dims[axis].number().map_or_else(
            || job.script.share(&stem, format!("{x}.shape[{axis}]")),
            |it| it.to_string(),
        )
    };
    let items: Vec<_> =
        (bound(operator.start)..bound(operator.end.unwrap_or(i64::MAX))).map(size).collect();
    Some(Term::Sizes { shape: vec![items.len()], items })
}

/// Runs the operator on the serial numbers of the elements that it moves.
fn moved(call: &Call, job: &Job) -> Option<Vec<Term>> {
    let (mut all, mut numbered) = (Vec::new(), Vec::new());
    for (index, value) in job.inputs.0.iter().enumerate() {
        numbered.push(match value {
            Some(value) if call.operator.moves().contains(&index) => {
                let first = all.len() as i64;
                all.extend(value.ready_items()?);
                Some(
                    Tensor::new(&value.fact.fixed_shape()?, (first..all.len() as i64).collect())
                        .ok()?,
                )
            }
            Some(value) => Some(value.fact.tensor()?.clone()),
            None => None,
        });
    }
    let is_short = job.outputs.iter().all(|fact| matches!(fact.fixed_len(), Some(1..=64)));
    (is_short && !all.is_empty()).then_some(())?;
    let look_up = |numbers: &Tensor| {
        let items = numbers.as_slice::<i64>().ok()?.iter().map(|&it| all[it as usize].clone());
        Some(Term::Sizes { items: items.collect(), shape: numbers.shape().to_vec() })
    };
    call.operator.fold(&Operands(numbered)).ok()?.iter().map(look_up).collect()
}

fn computed(call: &Call, job: &Job, len: usize) -> Option<Vec<String>> {
    if call.get::<op::Cast>().is_some() {
        return job.inputs[0].ready_items();
    }
    if call.get::<op::Where>().is_some() {
        return chosen(job, len);
    }
    if call.get::<op::Reduce>().is_some_and(|it| it.reduction == op::Reduction::Prod) && len == 1 {
        return Some(vec![job.script.share("size", job.inputs[0].ready_items()?.join(" * "))]);
    }
    let function = call
        .get::<op::Binary>()
        .map(|it| it.function)
        .or(call.get::<op::Variadic>().map(|it| it.function))?;
    let operands: Vec<_> =
        job.inputs.iter().map(|value| stretched(value, len)).collect::<Option<_>>()?;
    let [a, b] = &operands[..] else { return None };
    let known: Vec<_> = job.outputs[0].sizes().ok()?.iter().map(Dim::number).collect();
    // Python's division rounds down, and ONNX's towards zero.
    let has_no_sign = || {
        job.inputs
            .iter()
            .all(|it| it.fact.sizes().is_ok_and(|it| it.iter().all(Dim::is_non_negative)))
    };
    let item = |at: usize| {
        let (a, b) = (&a[at], &b[at]);
        // Python's integers do not wrap.
        let is_huge =
            [a, b].iter().any(|it| it.parse().is_ok_and(|it: i64| it.unsigned_abs() >> 32 > 0));
        let expression = match (function, known[at]) {
            (Arithmetic::Add | Arithmetic::Sub | Arithmetic::Mul, None) if is_huge => return None,
            (_, Some(number)) => return Some(number.to_string()),
            (Arithmetic::Mul | Arithmetic::Div, _) if b == "1" => return Some(a.clone()),
            (Arithmetic::Add, _) => format!("{a} + {b}"),
            (Arithmetic::Sub, _) => format!("{a} - {b}"),
            (Arithmetic::Mul, _) => format!("{a} * {b}"),
            (Arithmetic::Mod, _) => format!("{a} % {b}"),
            (Arithmetic::Div, _) if has_no_sign() => format!("{a} // {b}"),
            (Arithmetic::Max, _) => format!("max({a}, {b})"),
            (Arithmetic::Min, _) => format!("min({a}, {b})"),
            _ => return None,
        };
        Some(job.script.share("size", expression))
    };
    (0..len).map(item).collect()
}

/// The elements of an operand that has one, or as many as the result.
fn stretched(value: &Value, len: usize) -> Option<Vec<String>> {
    match value.ready_items()? {
        items if items.len() == len => Some(items),
        items if items.len() == 1 => Some(vec![items[0].clone(); len]),
        _ => None,
    }
}

/// Exporters replace each -1 of a shape with a Where, whose condition inference knows.
fn chosen(job: &Job, len: usize) -> Option<Vec<String>> {
    let [conditions, a, b] = [0, 1, 2].map(|index| stretched(&job.inputs[index], len));
    let choices = conditions?.into_iter().zip(a?.into_iter().zip(b?));
    Some(choices.map(|(holds, (a, b))| if holds == "True" { a } else { b }).collect())
}
