//! Operators that move elements to places that do not depend on data.

use super::prelude::*;

/// At level 0 each node leaves its result in row-major order, where a debugger can show it.
fn settle(p: &mut Program, views: impl IntoIterator<Item = View>) -> Result<Vec<View>> {
    Ok(views.into_iter().map(|view| if p.level == 0 { p.dense(&view) } else { view }).collect())
}

pub(super) fn reshape<O>(_: &O, p: &mut Program, job: &Job) -> Result<Vec<View>> {
    Ok(vec![p.reshape(&job.inputs[0], job.shape())])
}

pub(super) fn transpose(operator: &op::Transpose, p: &mut Program, job: &Job) -> Result<Vec<View>> {
    settle(p, [job.inputs[0].permuted(&operator.order_for(job.shape().len())?)])
}

pub(super) fn slice(_: &op::Slice, p: &mut Program, job: &Job) -> Result<Vec<View>> {
    let mut view = job.inputs[0].clone();
    for (axis, (first, step)) in op::Slice::starts_and_steps(job.facts)?.into_iter().enumerate() {
        view = view.sliced(axis, first as usize, job.shape()[axis]);
        // A step that is never taken may be huge.
        view.strides[axis] *= if view.shape[axis] == 1 { 1 } else { step as isize };
    }
    settle(p, [view])
}

/// Consecutive parts of a view.
fn parts(whole: &View, axis: usize, sizes: impl Iterator<Item = usize>) -> Vec<View> {
    let part = |end: &mut usize, size| {
        *end += size;
        Some(whole.sliced(axis, *end - size, size))
    };
    sizes.scan(0, part).collect()
}

pub(super) fn split(operator: &op::Split, p: &mut Program, job: &Job) -> Result<Vec<View>> {
    let axis = job.facts[0].axis(operator.axis)?;
    settle(p, parts(&job.inputs[0], axis, job.outputs.iter().map(|(_, shape)| shape[axis])))
}

pub(super) fn expand(_: &op::Expand, p: &mut Program, job: &Job) -> Result<Vec<View>> {
    let view = job.inputs[0].broadcast(job.shape());
    settle(p, [view.ok_or_else(|| fault!(Operands, "the input does not stretch to the shape"))?])
}

pub(super) fn tile(_: &op::Tile, p: &mut Program, job: &Job) -> Result<Vec<View>> {
    let x = &job.inputs[0];
    let repeat =
        |((size, stride), full): ((usize, isize), &usize)| [(full / size, 0), (size, stride)];
    let repeated = x.with_axes(x.axes().into_iter().zip(job.shape()).flat_map(repeat));
    let view = p.reshape(&repeated, job.shape());
    settle(p, [view])
}

pub(super) fn concat(operator: &op::Concat, p: &mut Program, job: &Job) -> Result<Vec<View>> {
    let axis = job.facts[0].axis(operator.axis)?;
    let largest = job.inputs.iter().max_by_key(|view| view.len()).unwrap_or(&job.inputs[0]);
    let out = p.make_in(job.dtype(), job.shape(), &largest.order());
    let places = parts(&out, axis, job.inputs.iter().map(|view| view.shape[axis]));
    places.iter().zip(job.inputs.iter()).for_each(|(place, part)| p.copy_into(place, part));
    Ok(vec![out])
}

pub(super) fn pad(operator: &op::Pad, p: &mut Program, job: &Job) -> Result<Vec<View>> {
    let (mut x, mut added) = (job.inputs[0].clone(), Vec::new());
    for (axis, (before, after)) in op::Pad::fixed_amounts(job.facts)?.into_iter().enumerate() {
        let [front, back] = [before, after].map(|amount| amount.min(0).unsigned_abs() as usize);
        x = x.sliced(axis, front, x.shape[axis].saturating_sub(front).saturating_sub(back));
        added.push(before.max(0) as usize);
    }
    let filler = job.inputs.get(2).map_or(View::number(x.dtype, 0.0), |it| it.permuted(&[]));
    let out = p.make_in(job.dtype(), job.shape(), &x.order());
    match x.len() {
        0 => p.copy_into(&out, &filler),
        _ => p.pad_into(&out, &x, &added, operator.mode, &filler),
    }
    Ok(vec![out])
}

pub(super) fn triangle(operator: &op::Trilu, p: &mut Program, job: &Job) -> Result<Vec<View>> {
    let (out, mut f) = (p.make(job.dtype(), job.shape()), Routine::default());
    let diagonal = job.inputs.get(1).cloned().unwrap_or(View::number(DType::I64, 0.0));
    let (x, k, y) = (f.read("x", &job.inputs[0]), f.read("k", &diagonal), f.write("y", &out));
    code!(f, "int64_t last = {};", k.at(&["0"]));
    f.each_of(&out, |f, i| {
        let (row, column) = (&i[i.len() - 2], &i[i.len() - 1]);
        let relation = if operator.upper { ">=" } else { "<=" };
        code!(f, "{} = {column} - {row} {relation} last ? {} : 0;", y.at(i), x.at(i));
    });
    p.call(f);
    Ok(vec![out])
}
