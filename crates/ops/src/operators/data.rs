//! Steps on the data of a run, mostly for the operators on sequences and those with subgraphs.

use super::prelude::*;
use super::{Concat, Gather};
use crate::{AnyOperator, Context};

pub(crate) fn tensor(datum: &Datum) -> Result<&Tensor> {
    datum.as_tensor().ok_or_else(|| fault!(Type, "it needs a tensor, and has {}", datum.kind()))
}

pub(crate) fn items(datum: &Datum) -> Result<&[Datum]> {
    match datum {
        Datum::Sequence(items) => Ok(items),
        other => Err(fault!(Type, "it needs a sequence, and has {}", other.kind())),
    }
}

/// The element of a condition, a count or a position.
pub(crate) fn single(datum: &Datum, role: &str) -> Result<i64> {
    let tensor = tensor(datum)?;
    ensure!(tensor.len() == 1, Operands, "its {role} has {} elements, not one", tensor.len());
    Ok(tensor.to_vec::<i64>()?[0])
}

/// The first output of another operator.
pub(crate) fn apply(
    operator: impl Operator,
    inputs: impl IntoIterator<Item = Tensor>,
    context: &Context,
) -> Result<Tensor> {
    let outputs = (&operator as &dyn AnyOperator).run(&inputs.into_iter().collect(), context);
    Ok(outputs.map_err(crate::Fault::unlabelled)?.swap_remove(0))
}

/// The part of a tensor at one index of an axis, without that axis.
pub(crate) fn part(whole: &Tensor, axis: usize, index: usize, context: &Context) -> Result<Tensor> {
    apply(Gather { axis: axis as i64 }, [whole.clone(), Tensor::scalar(index as i64)], context)
}

/// Joins at least one tensor, all of one shape, along a new axis.
pub(crate) fn stack(parts: &[Tensor], axis: i64, context: &Context) -> Result<Tensor> {
    let first = &parts[0];
    if let Some(other) = parts.iter().find(|part| part.shape() != first.shape()) {
        let [first, other] = [first, other].map(|part| show_shape(part.shape()));
        return Err(fault!(Operands, "tensors of shapes {first} and {other} cannot be stacked"));
    }
    let shape = with_axis(first.shape(), axis, 1)?;
    let parts = parts.iter().map(|part| part.reshape(&shape)).collect::<Result<Vec<_>, _>>()?;
    apply(Concat { axis }, parts, context)
}

/// A shape with one more axis, whose position counts in the result.
pub(crate) fn with_axis<T: Clone>(shape: &[T], axis: i64, size: T) -> Result<Vec<T>> {
    let mut shape = shape.to_vec();
    shape.insert(normalize_axis(axis, shape.len() + 1)?, size);
    Ok(shape)
}

/// Checks that two values which must be of one type are, as far as that is known.
pub(crate) fn check_same_type(a: &Fact, b: &Fact, what: impl FnOnce() -> String) -> Result<()> {
    match (a.present().type_name(), b.present().type_name()) {
        (Some(a), Some(b)) if a != b => Err(fault!(Type, "{} are {a} and {b}", what())),
        _ => Ok(()),
    }
}
