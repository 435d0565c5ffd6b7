//! Softmax and the normalisations. Their rare forms are left to the expansions.

use onnxsmith_graph::Node;
use onnxsmith_ops::{ensure, fault};

use super::prelude::*;

fn of_rows(method: &str, rows: op::Softmax, job: &Job) -> Terms {
    job.require(!rows.flatten || rows.ends_the_shape(job.fact(0)), "over several axes")?;
    job.give(format!("{}.{method}({})", job.tensor(0)?, rows.axis))
}

pub(super) fn softmax(operator: &op::Softmax, job: &Job) -> Terms {
    of_rows("softmax", *operator, job)
}

pub(super) fn log_softmax(operator: &op::LogSoftmax, job: &Job) -> Terms {
    of_rows("log_softmax", op::Softmax { axis: operator.axis, flatten: operator.flatten }, job)
}

fn have_one_type(inputs: &Operands<&Fact>) -> bool {
    inputs.iter().all(|fact| fact.dtype.is_some() && fact.dtype == inputs[0].dtype)
}

pub(in crate::torch) fn is_plain_batch(
    operator: &op::BatchNormalization,
    inputs: &Operands<&Fact>,
) -> bool {
    operator.training.is_none()
        && !operator.per_activation
        && have_one_type(inputs)
        && inputs[0].rank().is_ok_and(|rank| rank >= 2)
}

/// The arguments that follow the data and its shape.
fn affine(job: &Job, epsilon: f32) -> Result<String> {
    Ok(format!(
        "{}{}{}",
        job.named("weight", 1)?,
        job.named("bias", 2)?,
        unless("1e-5", "eps", real(epsilon))
    ))
}

pub(super) fn batch(operator: &op::BatchNormalization, job: &Job) -> Terms {
    // PyTorch sends no gradient to the statistics, and refuses those that ask for one.
    let is_stored = [3, 4].iter().all(|&operand| job.fact(operand).tensor().is_some());
    job.require(is_stored && is_plain_batch(operator, &job.facts()), "in this form")?;
    job.give(format!(
        "F.batch_norm({}, {}, {}{})",
        job.tensor(0)?,
        job.tensor(3)?,
        job.tensor(4)?,
        affine(job, operator.epsilon)?
    ))
}

pub(super) fn instance(operator: &op::InstanceNormalization, job: &Job) -> Terms {
    let x = job.tensor(0)?;
    // `F.instance_norm` refuses an image of one pixel.
    job.give(format!("torch.group_norm({x}, {x}.shape[1]{})", affine(job, operator.epsilon)?))
}

pub(super) fn group(operator: &op::GroupNormalization, job: &Job) -> Terms {
    job.require(!operator.per_group && have_one_type(&job.facts()), "in this form")?;
    job.give(format!(
        "torch.group_norm({}, {}{})",
        job.tensor(0)?,
        operator.groups,
        affine(job, operator.epsilon)?
    ))
}

/// The shape that is normalised, if the scale and the bias have it and only the first result is wanted.
pub(in crate::torch) fn row_shape(
    axis: i64,
    inputs: &Operands<&Fact>,
    node: &Node,
) -> Result<Vec<usize>> {
    let row = &inputs[0].dims()?[inputs[0].axis(axis)?..];
    let odd = || fault!(Unsupported, "PyTorch has no form for {} with such operands", node.op_type);
    let shape = inputs[1].fixed_shape().filter(|shape| shape.len() == row.len()).ok_or_else(odd)?;
    // A scale of length 1 may stand for any.
    let fits = |(size, &len): (&Dim, &usize)| size.size().map_or(len != 1, |size| size == len);
    let is_alike = inputs.get(2).is_none_or(|bias| bias.shape == inputs[1].shape);
    (row.iter().zip(&shape).all(fits) && is_alike && have_one_type(inputs))
        .then_some(())
        .ok_or_else(odd)?;
    ensure!(
        node.outputs.iter().skip(1).all(Option::is_none),
        Unsupported,
        "PyTorch's {} gives no statistics",
        node.op_type
    );
    Ok(shape)
}

pub(super) fn layer(operator: &op::LayerNormalization, job: &Job) -> Terms {
    let shape = list(row_shape(operator.axis, &job.facts(), job.node)?);
    job.give(format!("F.layer_norm({}, {shape}{})", job.tensor(0)?, affine(job, operator.epsilon)?))
}

pub(super) fn root_mean_square(operator: &op::RmsNormalization, job: &Job) -> Terms {
    let shape = list(row_shape(operator.axis, &job.facts(), job.node)?);
    job.give(format!(
        "F.rms_norm({}, {shape}, {}, {})",
        job.tensor(0)?,
        job.tensor(1)?,
        real(operator.epsilon)
    ))
}
