//! Brings a dumped array into the shape that the model has for it.
//!
//! Only shapes and the caller's word decide how an array is read. Trying layouts until one agrees
//! would hide a device that mixes up the axes.

use onnxsmith_ops::operators::Transpose;
use onnxsmith_ops::{AnyOperator, Operands};

use crate::Tensor;

/// The array in the given shape, and how it was read if not as it is. `None` if it does not fit.
pub(super) fn fit(
    array: &Tensor,
    shape: &[usize],
    channels_last: bool,
) -> Option<(Tensor, Option<&'static str>)> {
    let proper = |shape: &[usize]| Vec::from_iter(shape.iter().copied().filter(|&size| size != 1));
    let own = proper(array.shape());
    let is_flat =
        |shape: &[usize]| own.len() <= 1 || array.rank() == 2 && shape.first() == Some(&own[0]);
    if let (true, &[n, c, h, w]) = (channels_last, shape)
        && (own == proper(&[n, h, w, c]) || is_flat(shape))
    {
        return Some((channels_first(&array.reshape(&[n, h, w, c]).ok()?)?, Some("read as NHWC")));
    }
    let reshaped =
        (own == proper(shape) || is_flat(shape)).then(|| array.reshape(shape).ok())??;
    Some((reshaped, (array.shape() != shape).then_some("reshaped")))
}

pub(super) fn channels_first(array: &Tensor) -> Option<Tensor> {
    let transpose: &dyn AnyOperator = &Transpose { order: Some(vec![0, 3, 1, 2]) };
    transpose.fold(&Operands(vec![Some(array.clone())])).ok()?.pop()
}
