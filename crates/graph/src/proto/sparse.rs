//! The dense form of a `SparseTensorProto`.

use onnxsmith_tensor::{Tensor, element_count};

use super::elements;
use super::schema::sparse_tensor::{DIMS, INDICES, VALUES};
use crate::Extra;
use crate::files::external::WeightFiles;

/// A few bytes of file can describe any size, so the dense form has a limit.
const MOST_MIB: usize = 16;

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
    let dtype = values.dtype();
    let size = dtype.bits().filter(|bits| bits % 8 == 0).map(|bits| bits / 8);
    let size = size.ok_or_else(|| format!("sparse {dtype} tensors are not supported yet"))?;
    let count = element_count(&shape).filter(|&count| count <= (MOST_MIB << 20) / size);
    let count = count.ok_or_else(|| {
        format!("sparse tensors over the limit of {MOST_MIB} MiB when dense are not supported yet")
    })?;
    let mut dense = vec![0; count * size];
    if !values.is_empty() {
        let indices = part(INDICES, "indices")?;
        let bounds = match *indices.shape() {
            [n] if n == values.len() => &[count][..],
            [n, rank] if n == values.len() && rank == shape.len() && rank > 0 => &shape,
            _ => return Err("its sparse indices do not match its values".into()),
        };
        let indices = indices.as_slice::<i64>().map_err(|e| format!("its sparse indices: {e}"))?;
        let values = values.bytes().unwrap_or_default().chunks_exact(size);
        for (index, value) in indices.chunks_exact(bounds.len()).zip(values) {
            let position = index.iter().zip(bounds).try_fold(0, |position, (&index, &bound)| {
                Some(position * bound + usize::try_from(index).ok().filter(|&i| i < bound)?)
            });
            let position =
                position.ok_or_else(|| format!("its sparse index {index:?} is out of range"))?;
            dense[position * size..][..size].copy_from_slice(value);
        }
    }
    Tensor::from_bytes(dtype, &shape, dense).map_err(|error| error.to_string())
}
