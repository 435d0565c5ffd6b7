//! Operators that pick or replace elements.

use onnxsmith_ops::operators::Update;

use super::prelude::*;

/// Exporters write "to the end" as a number at least so large.
const ENDLESS: i64 = i32::MAX as i64;

/// The subscript that applies each index to its axis. The axes are all counted from one end.
fn subscript(mut indices: Vec<(i64, String)>) -> String {
    indices.sort();
    let (first, last) = (indices[0].0, indices[indices.len() - 1].0);
    let index = |axis| indices.iter().find(|it| it.0 == axis).map_or(":", |it| it.1.as_str());
    match first < 0 {
        true => list(["..."].into_iter().chain((first..0).map(index))),
        false => list((0..=last).map(index)),
    }
}

pub(super) fn slice(_: &op::Slice, job: &Job) -> Terms {
    let x = job.tensor(0)?;
    if let Some(text) = python_slices(job, &x)? {
        return job.give(text);
    }
    let [dims, steps] = [("dims", 3), ("steps", 4)]
        .map(|(name, at)| job.or(at, "None", Job::list).map(|it| unless("None", name, it)));
    job.give(format!("_slice({x}, {}, {}{}{})", job.list(1)?, job.list(2)?, dims?, steps?))
}

fn python_slices(job: &Job, x: &str) -> Result<Option<String>> {
    let Some(count @ 1..=16) = job.fact(1).fixed_len() else { return Ok(None) };
    let constants = |operand, default: Vec<i64>| {
        job.inputs.get(operand).map_or(Some(default), |it| it.fact.ints().ok())
    };
    let (Some(mut axes), Some(steps)) =
        (constants(3, (0..count as i64).collect()), constants(4, vec![1; count]))
    else {
        return Ok(None);
    };
    if axes.iter().any(|&axis| axis < 0) && axes.iter().any(|&axis| axis >= 0) {
        let Ok(rank) = job.fact(0).rank() else { return Ok(None) };
        axes.iter_mut().for_each(|axis| *axis = axis.rem_euclid(rank as i64));
    }
    if steps.iter().any(|&step| step < 0) {
        let all = |operand: usize, holds: fn(&i64) -> bool| {
            job.fact(operand).ints().is_ok_and(|it| it.iter().all(holds))
        };
        let is_flip = steps.iter().all(|&step| step == -1)
            && all(1, |&start| start == -1 || start >= ENDLESS)
            && all(2, |&end| end <= -ENDLESS);
        return Ok(is_flip.then(|| format!("{x}.flip({})", joined(axes))));
    }
    let (Some(starts), Some(ends)) = (job.items(1)?, job.items(2)?) else { return Ok(None) };
    let range = |at: usize| {
        let start = if starts[at] == "0" { "" } else { &starts[at] };
        let end =
            if ends[at].parse().is_ok_and(|end: i64| end >= ENDLESS) { "" } else { &ends[at] };
        // PyTorch multiplies the step with a stride.
        let step =
            if steps[at] == 1 { String::new() } else { format!(":{}", steps[at].min(ENDLESS)) };
        (axes[at], format!("{start}:{end}{step}"))
    };
    Ok(Some(x.to_owned() + &subscript((0..count).map(range).collect())))
}

pub(super) fn gather(operator: &op::Gather, job: &Job) -> Terms {
    let ready = job.inputs[1].ready_items().filter(|_| job.fact(1).rank() == Ok(0));
    let index = ready.map_or_else(|| job.tensor(1), |mut items| Ok(items.remove(0)))?;
    job.give(job.tensor(0)? + &subscript(vec![(operator.axis, index)]))
}

pub(super) fn gather_elements(operator: &op::GatherElements, job: &Job) -> Terms {
    let (x, indices, axis) = (job.tensor(0)?, job.tensor(1)?, operator.axis);
    job.give(
        match job.dtype(1)? == DType::I64 && job.fact(1).range().is_some_and(|it| it.min >= 0.0) {
            true => format!("{x}.gather({axis}, {indices})"),
            false => format!("_gather({x}, {axis}, {indices})"),
        },
    )
}

pub(super) fn gather_blocks(operator: &op::GatherND, job: &Job) -> Terms {
    job.give(format!(
        "_gather_nd({}, {}{})",
        job.tensor(0)?,
        job.tensor(1)?,
        unless("0", "batch_dims", operator.batch_axes)
    ))
}

fn reduction(update: Update) -> &'static str {
    match update {
        Update::Replace => "",
        Update::Add => ", \"sum\"",
        Update::Mul => ", \"prod\"",
        Update::Max => ", \"amax\"",
        Update::Min => ", \"amin\"",
        Update::Mean => ", \"mean\"",
    }
}

pub(super) fn scatter_elements(operator: &op::ScatterElements, job: &Job) -> Terms {
    let (x, indices, updates) = (job.tensor(0)?, job.tensor(1)?, job.tensor(2)?);
    job.give(format!(
        "_scatter({x}, {}, {indices}, {updates}{})",
        operator.axis,
        reduction(operator.update)
    ))
}

pub(super) fn scatter_blocks(operator: &op::ScatterND, job: &Job) -> Terms {
    job.give(format!(
        "_scatter_nd({}, {}, {}{})",
        job.tensor(0)?,
        job.tensor(1)?,
        job.tensor(2)?,
        reduction(operator.update)
    ))
}

pub(super) fn non_zero(_: &op::NonZero, job: &Job) -> Terms {
    job.require(job.fact(0).rank()? > 0, "of a scalar")?;
    job.give(job.tensor(0)? + ".nonzero().T")
}

/// The data and the axis, which is that of the flattened data if there is none.
fn along(job: &Job, axis: Option<i64>) -> Result<(String, i64)> {
    Ok((job.tensor(0)? + if axis.is_some() { "" } else { ".flatten()" }, axis.unwrap_or(0)))
}

pub(super) fn compress(operator: &op::Compress, job: &Job) -> Terms {
    let (x, axis) = along(job, operator.axis)?;
    job.give(format!("{x}.index_select({axis}, {}.nonzero().flatten())", job.tensor(1)?))
}

pub(super) fn unique(operator: &op::Unique, job: &Job) -> Terms {
    let (x, axis) = along(job, operator.axis)?;
    job.give_all(4, format!("_unique({x}, {axis}, ascending={})", flag(operator.sorted)))
}
