//! Sequences are lists, which are never changed in place. An empty optional is `None`.

use super::super::script::Kind;
use super::prelude::*;

fn give_list(job: &Job, expression: String) -> Terms {
    Ok(job.script.set_all(Kind::Pure, "items", 1, expression).into_iter().map(Term::Code).collect())
}

pub(super) fn empty(_: &op::SequenceEmpty, job: &Job) -> Terms {
    give_list(job, "[]".to_owned())
}

pub(super) fn construct(_: &op::SequenceConstruct, job: &Job) -> Terms {
    give_list(
        job,
        list(job.inputs.iter().map(|value| job.script.tensor(value)).collect::<Result<Vec<_>>>()?),
    )
}

pub(super) fn length(_: &op::SequenceLength, job: &Job) -> Terms {
    let count = job.script.share("count", format!("len({})", job.tensor(0)?));
    Ok(vec![Term::Sizes { items: vec![count], shape: Vec::new() }])
}

pub(super) fn item(_: &op::SequenceAt, job: &Job) -> Terms {
    job.give(format!("{}[{}]", job.tensor(0)?, job.number(1)?))
}

pub(super) fn insert(_: &op::SequenceInsert, job: &Job) -> Terms {
    let (items, new) = (job.tensor(0)?, job.tensor(1)?);
    give_list(
        job,
        match job.or(2, "", Job::number)?.as_str() {
            "" => format!("[*{items}, {new}]"),
            at => format!("[*{items}[:{at}], {new}, *{items}[{at}:]]"),
        },
    )
}

pub(super) fn erase(_: &op::SequenceErase, job: &Job) -> Terms {
    give_list(job, format!("_without({}, {})", job.tensor(0)?, job.or(1, "-1", Job::number)?))
}

pub(super) fn split(operator: &op::SplitToSequence, job: &Job) -> Terms {
    let (x, axis) = (job.tensor(0)?, operator.axis);
    let sizes = match job.inputs.get(1).map(|sizes| sizes.fact.rank()).transpose()? {
        None if !operator.keeps_axis => return give_list(job, format!("list({x}.unbind({axis}))")),
        None => "1".to_owned(),
        Some(0) => job.number(1)?,
        Some(_) => job.list(1)?,
    };
    give_list(job, format!("_split_to_list({x}, {sizes}, dim={axis})"))
}

pub(super) fn join(operator: &op::ConcatFromSequence, job: &Job) -> Terms {
    let function = if operator.stacks { "stack" } else { "cat" };
    job.give(format!("torch.{function}({}{})", job.tensor(0)?, unless("0", "dim", operator.axis)))
}

pub(super) fn optional(_: &op::Optional, job: &Job) -> Terms {
    job.give(job.or(0, "None", Job::tensor)?)
}

pub(super) fn has_element(_: &op::OptionalHasElement, job: &Job) -> Terms {
    let holds = job
        .inputs
        .get(0)
        .map_or(Ok("False".to_owned()), |_| job.tensor(0).map(|it| it + " is not None"))?;
    job.give(format!("torch.tensor({holds}, device=device)"))
}
