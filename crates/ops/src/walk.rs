//! Loops over strided and broadcast tensors, which the operators' evaluations share.

use onnxsmith_tensor::{DType, Element, Number, Tensor, TensorError, Text, dispatch};

use crate::opaque::{restore, stand_in};
use crate::{Fault, Result};

pub(crate) fn unsupported(dtype: DType) -> Fault {
    TensorError::UnsupportedType(dtype).into()
}

/// The step between neighbours on each axis, in elements.
pub(crate) fn strides(shape: &[usize]) -> Vec<isize> {
    let mut strides = vec![1; shape.len()];
    for axis in (1..shape.len()).rev() {
        strides[axis - 1] = strides[axis] * shape[axis] as isize;
    }
    strides
}

/// The strides that stretch `shape` to a broadcast shape of the given rank.
pub(crate) fn broadcast_strides(shape: &[usize], rank: usize) -> Vec<isize> {
    let own = strides(shape)
        .into_iter()
        .zip(shape)
        .map(|(stride, &size)| if size == 1 { 0 } else { stride });
    std::iter::repeat_n(0, rank - shape.len()).chain(own).collect()
}

/// The products of the sizes before an axis, at it and after it.
pub(crate) fn around(shape: &[usize], axis: usize) -> (usize, usize, usize) {
    (shape[..axis].iter().product(), shape[axis], shape[axis + 1..].iter().product())
}

/// Visits `shape` in row-major order as runs that are as long as the strides allow.
///
/// `visit` gets each tensor's offset at the start of the run, the length, and each one's step.
pub(crate) fn for_each_run<const N: usize>(
    shape: &[usize],
    strides: [&[isize]; N],
    visit: &mut dyn FnMut([isize; N], usize, [isize; N]),
) {
    if shape.contains(&0) {
        return;
    }
    let mut axes: Vec<(usize, [isize; N])> = Vec::new();
    for (axis, &size) in shape.iter().enumerate().filter(|(_, size)| **size != 1) {
        let steps = strides.map(|strides| strides[axis]);
        match axes.last_mut() {
            Some(outer) if outer.1 == steps.map(|step| step * size as isize) => {
                *outer = (outer.0 * size, steps)
            }
            _ => axes.push((size, steps)),
        }
    }
    let (len, steps) = axes.pop().unwrap_or((1, [0; N]));
    let (mut position, mut offsets) = (vec![0; axes.len()], [0; N]);
    'runs: loop {
        visit(offsets, len, steps);
        for (index, (size, steps)) in position.iter_mut().zip(&axes).rev() {
            let moved = if *index + 1 < *size { 1 } else { -(*index as isize) };
            *index = index.wrapping_add_signed(moved);
            offsets.iter_mut().zip(steps).for_each(|(offset, step)| *offset += moved * step);
            if moved == 1 {
                continue 'runs;
            }
        }
        return;
    }
}

/// The offset of every element of `shape`, in row-major order.
pub(crate) fn offsets(shape: &[usize], strides: &[isize]) -> Vec<usize> {
    let mut all = Vec::with_capacity(shape.iter().product());
    for_each_run(shape, [strides], &mut |[start], len, [step]| {
        all.extend((0..len as isize).map(|i| (start + i * step) as usize))
    });
    all
}

/// Enough work to be worth handing to another thread.
pub(crate) const ELEMENTS_PER_TASK: usize = 1 << 14;

/// Copies out a strided view: a transpose, a slice or a broadcast.
pub(crate) fn strided_copy(
    source: &Tensor,
    shape: &[usize],
    first: isize,
    strides: &[isize],
) -> Result<Tensor> {
    fn copy<T: Element>(source: &[T], shape: &[usize], first: isize, strides: &[isize]) -> Vec<T> {
        let mut out = Vec::with_capacity(shape.iter().product());
        for_each_run(shape, [strides], &mut |[offset], len, [step]| match (first + offset, step) {
            (start, 1) => out.extend_from_slice(&source[start as usize..][..len]),
            (start, _) => {
                out.extend((0..len as isize).map(|i| source[(start + i * step) as usize].clone()))
            }
        });
        out
    }
    let (dtype, source) = (source.dtype(), stand_in(source)?);
    let copied = dispatch!(any, source.dtype(), T => Tensor::new(shape, copy::<T>(source.as_slice()?, shape, first, strides))?, else return Err(unsupported(dtype)));
    restore(copied, dtype)
}

pub(crate) fn broadcast_to(source: &Tensor, shape: &[usize]) -> Result<Tensor> {
    if source.len() == shape.iter().product::<usize>() {
        return Ok(source.reshape(shape)?);
    }
    strided_copy(source, shape, 0, &broadcast_strides(source.shape(), shape.len()))
}

/// Copies out the blocks of `block` elements that begin at `starts`.
pub(crate) fn take_blocks(
    source: &Tensor,
    shape: &[usize],
    starts: &[usize],
    block: usize,
) -> Result<Tensor> {
    fn take<T: Clone>(source: &[T], starts: &[usize], block: usize) -> Vec<T> {
        let mut out = Vec::with_capacity(starts.len() * block);
        starts.iter().for_each(|&start| out.extend_from_slice(&source[start..][..block]));
        out
    }
    // Going by bytes reads only the wanted rows of a mapped table, however it is aligned.
    if let (Some(bytes), Some(width @ 8..)) = (source.bytes(), source.dtype().bits()) {
        let starts: Vec<_> = starts.iter().map(|start| start * (width / 8)).collect();
        return Ok(Tensor::from_bytes(
            source.dtype(),
            shape,
            take(bytes, &starts, block * (width / 8)),
        )?);
    }
    if source.dtype().is_narrow() {
        return restore(take_blocks(&stand_in(source)?, shape, starts, block)?, source.dtype());
    }
    let strings = source.as_slice::<Text>()?;
    Ok(Tensor::new(shape, take(strings, starts, block))?)
}

/// Applies a function to each pair of elements of two tensors, broadcast to `shape`.
pub(crate) fn zip_map<A: Element + Copy, B: Element + Copy, O: Element>(
    a: &Tensor,
    b: &Tensor,
    shape: &[usize],
    apply: impl Fn(A, B) -> O,
) -> Result<Tensor> {
    let strides = [a, b].map(|tensor| broadcast_strides(tensor.shape(), shape.len()));
    let (a, b) = (a.as_slice::<A>()?, b.as_slice::<B>()?);
    let mut out = Vec::with_capacity(shape.iter().product());
    for_each_run(shape, [&strides[0], &strides[1]], &mut |[i, j], len, steps| {
        let (a, b) = (&a[i as usize..], &b[j as usize..]);
        let (first_a, first_b) = (a[0], b[0]);
        match steps {
            [1, 1] => out.extend(a[..len].iter().zip(&b[..len]).map(|(&a, &b)| apply(a, b))),
            [1, _] => out.extend(a[..len].iter().map(|&a| apply(a, first_b))),
            [_, 1] => out.extend(b[..len].iter().map(|&b| apply(first_a, b))),
            _ => out.resize(out.len() + len, apply(first_a, first_b)),
        }
    });
    Ok(Tensor::new(shape, out)?)
}

/// Applies a function in double precision to each element of a floating-point tensor.
pub(crate) fn map_floats(x: &Tensor, apply: &dyn Fn(f64) -> f64) -> Result<Tensor> {
    dispatch!(floats, x.dtype(), T => {
        let out = x.as_slice::<T>()?.iter().map(|&x| <T as Number>::from_f64(apply(Number::to_f64(x))));
        Ok(Tensor::new(x.shape(), out.collect())?)
    }, else Err(unsupported(x.dtype())))
}

/// The largest finite number of a floating-point type.
pub(crate) fn finite_limit(dtype: DType) -> Option<f64> {
    dispatch!(floats, dtype, T => Some(Number::to_f64(T::MAX)), else None)
}

/// Results that were computed in double precision, in their proper type.
pub(crate) fn narrowed(shape: &[usize], elements: Vec<f64>, dtype: DType) -> Result<Tensor> {
    Ok(Tensor::new(shape, elements)?.cast(dtype)?)
}

/// The elements of an integer or boolean tensor, in a type that holds them all.
pub(crate) fn wide_integers(x: &Tensor) -> Result<Vec<i128>> {
    Ok(match x.dtype() {
        DType::U64 => x.as_slice::<u64>()?.iter().map(|&x| x.into()).collect(),
        _ => x.to_vec::<i64>()?.into_iter().map(i128::from).collect(),
    })
}

/// Results that were computed in wide integers, wrapped to their proper type.
pub(crate) fn wrapped(
    shape: &[usize],
    elements: impl IntoIterator<Item = i128>,
    dtype: DType,
) -> Result<Tensor> {
    Ok(Tensor::new(shape, elements.into_iter().map(|x| x as i64).collect())?.cast(dtype)?)
}

/// For each element, a number that orders it among the others. NaN comes last, and -0 equals 0.
pub(crate) fn sort_keys(x: &Tensor) -> Result<Vec<i128>> {
    if !x.dtype().is_float() {
        return wide_integers(x);
    }
    let key = |x: f64| {
        let magnitude = i128::from(x.abs().to_bits());
        if x.is_nan() {
            NAN_KEY
        } else if x < 0.0 {
            -magnitude
        } else {
            magnitude
        }
    };
    Ok(x.to_vec()?.into_iter().map(key).collect())
}

pub(crate) const NAN_KEY: i128 = i128::MAX;

/// `first`, with elements of `second` put in. Each pair is an offset in the one and in the other.
pub(crate) fn overwritten(
    first: &Tensor,
    second: &Tensor,
    targets: impl IntoIterator<Item = (usize, usize)>,
) -> Result<Tensor> {
    let (shape, dtype) = (first.shape(), first.dtype());
    crate::ensure!(
        second.dtype() == dtype,
        Type,
        "the operands are {dtype} and {}",
        second.dtype()
    );
    if let (Some(old), Some(new), Some(bits @ 8..)) = (first.bytes(), second.bytes(), dtype.bits())
    {
        let (mut out, width) = (old.to_vec(), bits / 8);
        for (to, from) in targets {
            out[to * width..][..width].copy_from_slice(&new[from * width..][..width]);
        }
        return Ok(Tensor::from_bytes(dtype, shape, out)?);
    }
    if dtype.is_narrow() {
        let targets: Vec<_> = targets.into_iter().collect();
        return restore(overwritten(&stand_in(first)?, &stand_in(second)?, targets)?, dtype);
    }
    let mut out = first.as_slice::<Text>()?.to_vec();
    let new = second.as_slice::<Text>()?;
    targets.into_iter().for_each(|(to, from)| out[to].clone_from(&new[from]));
    Ok(Tensor::new(shape, out)?)
}

/// A tensor of zeros, or of empty strings.
pub(crate) fn zeros(shape: &[usize], dtype: DType) -> Result<Tensor> {
    let count = shape.iter().product();
    Ok(match dtype.byte_len(count) {
        Some(len) => Tensor::from_bytes(dtype, shape, vec![0; len])?,
        None => Tensor::new(shape, vec![Text::new(); count])?,
    })
}
