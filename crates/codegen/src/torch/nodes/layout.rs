//! Operators that rearrange a whole tensor.

use onnxsmith_ops::operators::PadMode;

use super::prelude::*;

pub(super) fn identity<O>(_: &O, job: &Job) -> Terms {
    job.pass_on()
}

/// Only for a tensor of unknown rank.
pub(super) fn shape(operator: &op::Shape, job: &Job) -> Terms {
    let range =
        format!("{}:{}", operator.start, operator.end.map_or(String::new(), |end| end.to_string()));
    job.give(format!(
        "torch.tensor({}.shape[{range}], dtype=torch.int64, device=device)",
        job.tensor(0)?
    ))
}

pub(super) fn size(_: &op::Size, job: &Job) -> Terms {
    Ok(vec![Term::Sizes {
        items: vec![job.script.share("size", job.tensor(0)? + ".numel()")],
        shape: Vec::new(),
    }])
}

/// Sizes as the arguments of a method that takes them one by one.
fn spread(items: &[String]) -> String {
    if items.is_empty() { "()".to_owned() } else { joined(items) }
}

pub(super) fn reshape(operator: &op::Reshape, job: &Job) -> Terms {
    let x = job.tensor(0)?;
    let direct =
        job.inputs[1].ready_items().zip(job.fact(1).sizes().ok()).and_then(|(items, sizes)| {
            let size = |(axis, (item, size)): (usize, (String, Dim))| match size.number() {
                Some(0) if !operator.literal_zero => Some(format!("{x}.shape[{axis}]")),
                None if !operator.literal_zero && !op::Reshape::is_nonzero(&size, job.fact(0)) => {
                    None
                }
                _ => Some(item),
            };
            items.into_iter().zip(sizes).enumerate().map(size).collect::<Option<Vec<_>>>()
        });
    job.give(match direct {
        Some(items) => format!("{x}.reshape({})", spread(&items)),
        None if operator.literal_zero => format!("{x}.reshape({})", job.list(1)?),
        None => format!("_reshape({x}, {})", job.list(1)?),
    })
}

pub(super) fn flatten(operator: &op::Flatten, job: &Job) -> Terms {
    let (x, axis) = (job.tensor(0)?, operator.axis);
    job.give(match job.fact(0).rank() {
        Ok(2..) if axis == 1 => format!("{x}.flatten(1)"),
        _ => format!("{x}.reshape(math.prod({x}.shape[:{axis}]), math.prod({x}.shape[{axis}:]))"),
    })
}

pub(super) fn squeeze(_: &op::Squeeze, job: &Job) -> Terms {
    let x = job.tensor(0)?;
    let Some(axes) = job.inputs.get(1) else { return job.give(format!("{x}.squeeze()")) };
    job.require(axes.fact.fixed_len() > Some(0), "whose list of axes may be empty")?;
    job.give(format!(
        "{x}.squeeze({})",
        axes.ready_items().map_or_else(|| job.list(1), |it| Ok(joined(it)))?
    ))
}

pub(super) fn unsqueeze(_: &op::Unsqueeze, job: &Job) -> Terms {
    let (x, axes) = (job.tensor(0)?, job.fact(1).ints());
    let from_front = axes.clone().and_then(|axes| {
        axes.iter().map(|&axis| job.outputs[0].axis(axis)).collect::<Result<Vec<_>>>()
    });
    job.give(match (axes.as_deref(), from_front) {
        (Ok([]), _) => return job.pass_on(),
        (Ok([axis]), _) => format!("{x}.unsqueeze({axis})"),
        (_, Ok(axes)) => {
            let count = axes.iter().max().map_or(0, |last| last + 1);
            x + &list((0..count).map(|axis| if axes.contains(&axis) { "None" } else { ":" }))
        }
        _ => format!("_unsqueeze({x}, {})", job.list(1)?),
    })
}

pub(super) fn transpose(operator: &op::Transpose, job: &Job) -> Terms {
    let x = job.tensor(0)?;
    let Ok(rank) = operator.order.as_ref().map_or(job.fact(0).rank(), |order| Ok(order.len()))
    else {
        return job.give(format!("{x}.permute(list(range({x}.dim()))[::-1])"));
    };
    let order = operator.order_for(rank)?;
    job.give(match (0..rank).filter(|&axis| order[axis] != axis).collect::<Vec<_>>()[..] {
        [] => return job.pass_on(),
        [_, _] if rank == 2 => format!("{x}.T"),
        [a, b] => format!("{x}.transpose({a}, {b})"),
        _ => format!("{x}.permute({})", joined(order)),
    })
}

pub(super) fn expand(_: &op::Expand, job: &Job) -> Terms {
    let is_whole = job
        .fact(1)
        .sizes()
        .is_ok_and(|sizes| job.outputs[0].dims() == Ok(&sizes) && sizes.iter().all(Dim::is_named));
    job.give(match job.inputs[1].ready_items().filter(|_| is_whole) {
        Some(items) => format!("{}.expand({})", job.tensor(0)?, spread(&items)),
        None => format!("_expand({}, {})", job.tensor(0)?, job.list(1)?),
    })
}

pub(super) fn tile(_: &op::Tile, job: &Job) -> Terms {
    job.give(format!("{}.tile({})", job.tensor(0)?, job.list(1)?))
}

pub(super) fn concat(operator: &op::Concat, job: &Job) -> Terms {
    let parts =
        job.inputs.iter().map(|value| job.script.tensor(value)).collect::<Result<Vec<_>>>()?;
    job.give(format!("torch.cat({}{})", list(parts), unless("0", "dim", operator.axis)))
}

pub(super) fn split(operator: &op::Split, job: &Job) -> Terms {
    let (parts, along) = (operator.parts, unless("0", "dim", operator.axis));
    if parts == 1 {
        return job.pass_on();
    }
    let x = job.tensor(0)?;
    job.give_all(
        parts,
        match job.inputs.get(1) {
            Some(_) => format!("{x}.split({}{along})", job.list(1)?),
            None if operator.last_may_be_smaller => {
                format!("_split({x}, {parts}, dim={})", operator.axis)
            }
            None => format!("{x}.tensor_split({parts}{along})"),
        },
    )
}

/// The amounts as `F.pad` takes them: from the last axis, and as far as the first that changes.
pub(super) fn amounts<T: ToString>(pairs: &[(T, T)]) -> String {
    let pairs = pairs.iter().map(|(before, after)| [before.to_string(), after.to_string()]);
    let changing: Vec<_> = pairs.skip_while(|pair| pair == &["0", "0"]).collect();
    list(changing.iter().rev().flatten())
}

pub(super) fn pad(operator: &op::Pad, job: &Job) -> Terms {
    let (x, fact) = (job.tensor(0)?, job.fact(0));
    let mode = match operator.mode {
        PadMode::Constant => "constant",
        PadMode::Reflect => "reflect",
        PadMode::Edge => "replicate",
        PadMode::Wrap => "circular",
    };
    let filler = job.inputs.get(2).filter(|it| it.fact.fixed_len() != Some(0));
    let number = filler.map_or(Some("0".to_owned()), |it| {
        it.literal().filter(|it| it.len() < 16 || fact.dtype.is_some_and(DType::is_float))
    });
    let fixed = op::Pad::fixed_amounts(&job.facts())
        .ok()
        .filter(|pairs| pairs.iter().all(|pair| pair.0.min(pair.1) >= 0));
    match (fixed, number) {
        (Some(pairs), _) if pairs.iter().all(|&pair| pair == (0, 0)) => return job.pass_on(),
        (Some(pairs), Some(number)) if operator.mode == PadMode::Constant => {
            return job.give(format!(
                "F.pad({x}, {}{})",
                amounts(&pairs),
                if number == "0.0" { String::new() } else { unless("0", "value", number) }
            ));
        }
        (Some(pairs), _)
            if operator.mode != PadMode::Constant
                && mirrors_directly(&pairs, fact, operator.mode) =>
        {
            let from_last = pairs[2..].iter().rev().flat_map(|&(before, after)| [before, after]);
            return job.give(format!("F.pad({x}, {}, mode=\"{mode}\")", list(from_last)));
        }
        _ => {}
    }
    let filler = unless("0", "filler", filler.map_or(Ok("0".to_owned()), |_| job.number(2))?);
    job.give(format!(
        "_pad({x}, {}, \"{mode}\"{filler}{})",
        job.list(1)?,
        unless("None", "dims", job.or(3, "None", Job::list)?)
    ))
}

/// `F.pad` repeats only images of floats, and by less than their size.
fn mirrors_directly(pairs: &[(i64, i64)], x: &Fact, mode: PadMode) -> bool {
    let Ok(dims @ ([_, _, _] | [_, _, _, _] | [_, _, _, _, _])) = x.dims() else { return false };
    let is_short = |(size, &(before, after)): (&Dim, &(i64, i64))| {
        mode == PadMode::Edge || (size - before.max(after)).is_positive()
    };
    x.dtype == Some(DType::F32) && pairs[..2] == [(0, 0); 2] && dims.iter().zip(pairs).all(is_short)
}

pub(super) fn triangle(operator: &op::Trilu, job: &Job) -> Terms {
    job.give(format!(
        "{}.{}({})",
        job.tensor(0)?,
        if operator.upper { "triu" } else { "tril" },
        job.or(1, "", Job::number)?
    ))
}
