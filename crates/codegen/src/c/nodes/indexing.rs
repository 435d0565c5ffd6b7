//! Operators that read or write where indices say. The code checks each index.

use onnxsmith_ops::operators::{Arithmetic, Update};

use super::prelude::*;

/// Declares `name` as an index from the front, for one that may count from the back.
fn position(f: &mut Routine, name: &str, index: &str, size: usize) -> String {
    code!(f, "ptrdiff_t {name} = ox_position({index}, {size});");
    f.fail_if(&format!("{name} < 0"), "BAD_INDEX");
    name.to_owned()
}

pub(super) fn gather(operator: &op::Gather, p: &mut Program, job: &Job) -> Result<Vec<View>> {
    let (data, indices, axis) = (&job.inputs[0], &job.inputs[1], job.facts[0].axis(operator.axis)?);
    let (size, end) = (data.shape[axis] as i64, axis + indices.rank());
    let only =
        job.facts[1].ints().ok().filter(|it| it.len() == 1 && (-size..size).contains(&it[0]));
    if let Some(index) = only.filter(|_| p.level > 0) {
        let part = data.sliced(axis, index[0].rem_euclid(size) as usize, 1);
        return Ok(vec![p.reshape(&part, job.shape())]);
    }
    let order = if indices.rank() == 1 { data.order() } else { row_major(job.shape().len()) };
    let (out, mut f) = (p.make_in(job.dtype(), job.shape(), &order), Routine::default());
    let (x, places, y) = (f.read("x", data), f.read("indices", indices), f.write("y", &out));
    let last_listed = order.iter().rposition(|it| (axis..end).contains(it));
    let (outer, inner) = order.split_at(last_listed.map_or(0, |place| place + 1));
    f.each_in("i", &out.shape, outer, |f, i| {
        let at = position(f, "at", &places.at(&i[axis..end]), size as usize);
        f.each_in("j", &out.shape, inner, |f, j| {
            let either =
                |axis| if inner.contains(&axis) { j[axis].clone() } else { i[axis].clone() };
            let i: Vec<_> = (0..i.len()).map(either).collect();
            code!(f, "{} = {};", y.at(&i), x.at(&[&i[..axis], &[at], &i[end..]].concat()));
        });
    });
    p.call(f);
    Ok(vec![out])
}

/// Calls `visit` with each place in the indices, and the place in the data that it names.
fn each_element(
    f: &mut Routine,
    job: &Job,
    axis: usize,
    visit: impl FnOnce(&mut Routine, &[String], &[String]),
) {
    let places = f.read("indices", &job.inputs[1]);
    f.each("i", &job.inputs[1].shape, |f, i| {
        let at = position(f, "at", &places.at(i), job.inputs[0].shape[axis]);
        visit(f, i, &replaced(i, axis, &at));
    });
}

/// Like `each_element`, where the last axis of the indices holds the coordinates of a block.
fn each_block(
    f: &mut Routine,
    job: &Job,
    batch: usize,
    visit: impl FnOnce(&mut Routine, &[String], &[String]),
) {
    let (data, indices) = (&job.inputs[0], &job.inputs[1]);
    let (lists, depth) = (&indices.shape[..indices.rank() - 1], indices.shape[indices.rank() - 1]);
    let places = f.read("indices", indices);
    f.each("i", lists, |f, i| {
        let mut block = i[..batch].to_vec();
        for axis in 0..depth {
            let index = places.at(&[i, &[axis.to_string()]].concat());
            block.push(position(f, &format!("at{axis}"), &index, data.shape[batch + axis]));
        }
        f.each("j", &data.shape[batch + depth..], |f, j| {
            visit(f, &[i, j].concat(), &[&block, j].concat())
        });
    });
}

pub(super) fn gather_elements(
    operator: &op::GatherElements,
    p: &mut Program,
    job: &Job,
) -> Result<Vec<View>> {
    let (out, mut f) = (p.make(job.dtype(), job.shape()), Routine::default());
    let (x, y) = (f.read("x", &job.inputs[0]), f.write("y", &out));
    let axis = job.facts[0].axis(operator.axis)?;
    each_element(&mut f, job, axis, |f, i, at| code!(f, "{} = {};", y.at(i), x.at(at)));
    p.call(f);
    Ok(vec![out])
}

pub(super) fn gather_blocks(
    operator: &op::GatherND,
    p: &mut Program,
    job: &Job,
) -> Result<Vec<View>> {
    let (out, mut f) = (p.make(job.dtype(), job.shape()), Routine::default());
    let (x, y) = (f.read("x", &job.inputs[0]), f.write("y", &out));
    each_block(&mut f, job, operator.batch_axes, |f, i, at| {
        code!(f, "{} = {};", y.at(i), x.at(at))
    });
    p.call(f);
    Ok(vec![out])
}

type Visit<'a> = &'a dyn Fn(&mut Routine, &[String], &[String]);

fn scatter(
    update: Update,
    p: &mut Program,
    job: &Job,
    walk: impl FnOnce(&mut Routine, Visit),
) -> Result<Vec<View>> {
    let dtype = job.dtype();
    let function = match update {
        Update::Replace => None,
        Update::Add | Update::Max if dtype == DType::Bool => Some(Arithmetic::Or),
        Update::Mul | Update::Min if dtype == DType::Bool => Some(Arithmetic::And),
        Update::Add => Some(Arithmetic::Add),
        Update::Mul => Some(Arithmetic::Mul),
        Update::Max => Some(Arithmetic::Max),
        Update::Min => Some(Arithmetic::Min),
        Update::Mean => return Err(fault!(Unsupported, "C has no form for a scattered mean")),
    };
    let (out, mut f) =
        (p.copied(&job.inputs[0], &row_major(job.shape().len())), Routine::default());
    let (updates, y) = (f.read("updates", &job.inputs[2]), f.write("y", &out));
    walk(&mut f, &|f, i, at| {
        let value = function.map_or(updates.at(i), |function| {
            code!(f, "{} old = {}, given = {};", type_of(dtype), y.at(at), updates.at(i));
            formulas::binary(f, function, [dtype; 2], "old", "given")
        });
        code!(f, "{} = {value};", y.at(at));
    });
    p.call(f);
    Ok(vec![out])
}

pub(super) fn scatter_elements(
    operator: &op::ScatterElements,
    p: &mut Program,
    job: &Job,
) -> Result<Vec<View>> {
    let axis = job.facts[0].axis(operator.axis)?;
    scatter(operator.update, p, job, |f, visit| each_element(f, job, axis, visit))
}

pub(super) fn scatter_blocks(
    operator: &op::ScatterND,
    p: &mut Program,
    job: &Job,
) -> Result<Vec<View>> {
    scatter(operator.update, p, job, |f, visit| each_block(f, job, 0, visit))
}

pub(super) fn unpool(_: &op::MaxUnpool, p: &mut Program, job: &Job) -> Result<Vec<View>> {
    let (out, mut f) = (p.make(job.dtype(), job.shape()), Routine::default());
    p.copy_into(&out, &View::number(out.dtype, 0.0));
    let (x, places) = (f.read("x", &job.inputs[0]), f.read("indices", &job.inputs[1]));
    f.write("y", &out);
    f.each("i", &job.inputs[0].shape, |f, i| {
        code!(f, "int64_t at = {};", places.at(i));
        f.fail_if(&format!("at < 0 || at >= {}", out.len()), "BAD_INDEX");
        code!(f, "y[at] = {};", x.at(i));
    });
    p.call(f);
    Ok(vec![out])
}
