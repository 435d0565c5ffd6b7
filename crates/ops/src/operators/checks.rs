//! Checks on operands that several shape rules make.

use onnxsmith_ambient::limits::TENSOR_BYTES;

use super::prelude::*;

/// Checks that the operands at these positions, where present, have one element each.
pub(crate) fn check_single(inputs: &Operands<&Fact>, positions: Positions<usize>) -> Result<()> {
    for index in positions {
        if let Some(len) =
            inputs.get(index).and_then(|fact| fact.fixed_len()).filter(|&len| len != 1)
        {
            return Err(fault!(Operands, "this operand must be a single number")
                .at_input(index, format!("has {len} elements")));
        }
    }
    Ok(())
}

/// Checks that the operand at `index`, if present, is a list as long as the batch.
pub(crate) fn check_one_per_sample(
    inputs: &Operands<&Fact>,
    index: usize,
    batch: &Dim,
) -> Result<()> {
    match inputs.get(index).and_then(|fact| fact.shape.as_deref()) {
        Some([len]) if !len.differs(batch) => Ok(()),
        None => Ok(()),
        _ => Err(fault!(
            Operands,
            "this operand must be a list of {batch} numbers, one for each sample"
        )
        .at_input(index, "")),
    }
}

/// The elements of the operand at `index`, as the sizes of a shape.
pub(crate) fn as_shape(sizes: Vec<Dim>, index: usize) -> Result<Vec<Dim>> {
    if sizes.iter().any(|size| size.number().is_some_and(|size| size < 0)) {
        return Err(fault!(Operands, "the shape {} has a negative size", show_shape(&sizes))
            .at_input(index, ""));
    }
    Ok(sizes.into_iter().map(Dim::into_size).collect())
}

/// A shape of which only the rank is known.
pub(crate) fn unknown_shape(rank: usize) -> Vec<Dim> {
    (0..rank).map(|_| Dim::unknown()).collect()
}

/// An index into an axis, where a negative one counts from the end.
pub(crate) fn position(index: i64, size: usize) -> Result<usize> {
    let from_front =
        usize::try_from(if index < 0 { index.saturating_add(size as i64) } else { index });
    let valid = from_front.ok().filter(|&position| position < size);
    valid.ok_or_else(|| {
        fault!(Operands, "the index {index} is out of range for an axis of size {size}")
            .at_input(1, "")
    })
}

/// An element of the operand at `index`, as the length of a sequence that has room for `steps`.
pub(crate) fn sequence_length(length: i64, steps: usize, index: usize) -> Result<usize> {
    usize::try_from(length).ok().filter(|&length| length <= steps).ok_or_else(|| {
        fault!(Operands, "a sequence of {steps} steps cannot have the length {length}")
            .at_input(index, "")
    })
}

/// Checks the size of an output before it is allocated.
pub(crate) fn check_output_size(
    shape: &[usize],
    dtype: DType,
    context: &crate::Context,
) -> Result<()> {
    let element_bytes = dtype.byte_len(1).unwrap_or(size_of::<Vec<u8>>());
    let bytes =
        onnxsmith_tensor::element_count(shape).and_then(|len| len.checked_mul(element_bytes));
    let limit = context.most_tensor_bytes;
    ensure!(
        bytes.is_some_and(|bytes| bytes <= limit),
        TooLarge,
        "the output {dtype}{} is too large: it passes {}",
        show_shape(shape),
        TENSOR_BYTES.at(limit)
    );
    Ok(())
}

/// The sizes of the operand at `index`, which must have this rank if it is present.
pub(crate) fn dims_of_rank(
    inputs: &Operands<&Fact>,
    index: usize,
    rank: usize,
) -> Result<Vec<Dim>> {
    let dims = inputs.get(index).and_then(|fact| fact.shape.clone());
    let dims = dims.unwrap_or_else(|| unknown_shape(rank));
    if dims.len() != rank {
        return Err(fault!(Operands, "this operand must have rank {rank}")
            .at_input(index, format!("has rank {}", dims.len())));
    }
    Ok(dims)
}

/// The sizes of an operand that must have `N` axes.
pub(crate) fn axes_of<const N: usize>(inputs: &Operands<&Fact>, index: usize) -> Result<[Dim; N]> {
    Ok(dims_of_rank(inputs, index, N)?.try_into().expect("it has that rank"))
}

/// Checks the shape of an operand, if it is present.
pub(crate) fn expect_shape(inputs: &Operands<&Fact>, index: usize, wanted: &[&Dim]) -> Result<()> {
    let wanted: Vec<Dim> = wanted.iter().copied().cloned().collect();
    match inputs.get(index).and_then(|fact| fact.dims().ok()) {
        Some(dims) if shapes_differ(dims, &wanted) => {
            Err(fault!(Operands, "this operand must have the shape {}", show_shape(&wanted))
                .at_input(index, format!("has {}", show_shape(dims))))
        }
        _ => Ok(()),
    }
}

/// The size of each of `parts` equal parts of an axis of the operand at `index`.
pub(crate) fn equal_part(size: &Dim, parts: i64, index: usize) -> Result<Dim> {
    if size.number().is_some_and(|size| size % parts != 0) {
        return Err(fault!(Operands, "an axis of size {size} does not split into {parts} parts")
            .at_input(index, ""));
    }
    Ok(size.floor_div(&parts.into()))
}

/// Checks one size of the operand at `index`.
pub(crate) fn check_size(index: usize, name: &str, found: &Dim, expected: &Dim) -> Result<()> {
    if found.differs(expected) {
        return Err(fault!(Operands, "{name} must have size {expected}")
            .at_input(index, format!("has size {found}")));
    }
    Ok(())
}
