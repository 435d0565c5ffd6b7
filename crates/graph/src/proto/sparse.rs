//! The dense form of a `SparseTensorProto`.

use onnxsmith_ambient::limits;
use onnxsmith_tensor::{DType, Tensor, Text, element_count};

use super::elements;
use super::schema::sparse_tensor::{DIMS, INDICES, VALUES};
use crate::Extra;
use crate::files::external::WeightFiles;

/// The dense form may have so many elements for each stored one, beyond its limit.
const MOST_GROWTH: usize = 1 << 10;
pub(crate) const TOO_SPARSE: &str = "so sparse a tensor is not supported";

pub(crate) fn is_external(fields: &Extra) -> bool {
    let external = |part| Extra::open(fields.list(part)).is_ok_and(|p| elements::is_external(&p));
    external(VALUES) || external(INDICES)
}

pub(crate) fn densify(fields: &Extra, files: &WeightFiles) -> Result<Tensor, String> {
    let part = |number, name: &str| {
        let part = Extra::open(fields.list(number)).map_err(|error| error.to_string());
        let tensor = part.and_then(|part| elements::decode(&part, files));
        tensor.map_err(|cause| format!("its sparse {name}: {cause}"))
    };
    let (values, shape) = (part(VALUES, "values")?, elements::shape(fields, DIMS)?);
    let most =
        values.len().saturating_mul(MOST_GROWTH).saturating_add(limits::SPARSE_ELEMENTS.get());
    let count = element_count(&shape).filter(|&count| count <= most).ok_or_else(|| {
        format!("{TOO_SPARSE}: when dense it passes {}", limits::SPARSE_ELEMENTS.at(most))
    })?;
    let positions = match values.is_empty() {
        true => Vec::new(),
        false => positions(&part(INDICES, "indices")?, values.len(), &shape, count)?,
    };
    let dense = match (values.dtype(), values.dtype().bits()) {
        (_, None) => values
            .as_slice::<Text>()
            .and_then(|texts| Tensor::new(&shape, scatter(texts, 1, &positions, count))),
        (dtype, Some(bits @ 8..)) => {
            let bytes = values.bytes().unwrap_or_default();
            Tensor::from_bytes(dtype, &shape, scatter(bytes, bits / 8, &positions, count))
        }
        (dtype, _) => values.to_codes().and_then(|codes| {
            let dense = scatter(codes.as_slice::<u8>()?, 1, &positions, count);
            Tensor::from_codes(dtype, &Tensor::from_bytes(DType::U8, &shape, dense)?)
        }),
    };
    dense.map_err(|error| error.to_string())
}

/// Where each of so many values stands among the `count` elements of the dense form.
fn positions(
    indices: &Tensor,
    values: usize,
    shape: &[usize],
    count: usize,
) -> Result<Vec<usize>, String> {
    let bounds = match *indices.shape() {
        [n] if n == values => &[count][..],
        [n, rank] if n == values && rank == shape.len() && rank > 0 => shape,
        _ => return Err("its sparse indices do not match its values".into()),
    };
    let position = |index: &[i64]| {
        let position = index.iter().zip(bounds).try_fold(0, |position, (&index, &bound)| {
            Some(position * bound + usize::try_from(index).ok().filter(|&i| i < bound)?)
        });
        position.ok_or_else(|| format!("its sparse index {index:?} is out of range"))
    };
    let indices = indices.as_slice::<i64>().map_err(|e| format!("its sparse indices: {e}"))?;
    indices.chunks_exact(bounds.len()).map(position).collect()
}

/// Puts each run of `width` items at its position among `count` runs of the default.
fn scatter<T: Clone + Default>(
    items: &[T],
    width: usize,
    positions: &[usize],
    count: usize,
) -> Vec<T> {
    let mut dense = vec![T::default(); count * width];
    for (position, value) in positions.iter().zip(items.chunks_exact(width)) {
        dense[position * width..][..width].clone_from_slice(value);
    }
    dense
}
