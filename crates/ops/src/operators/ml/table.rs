//! Finds strings and numbers in a list.

use std::collections::HashMap;
use std::sync::OnceLock;

use onnxsmith_tensor::Text;

use crate::operators::prelude::*;

/// Which position a repeated key has.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Repeated {
    First,
    Last,
}

#[derive(Debug)]
pub(crate) struct Table {
    pub(crate) keys: Tensor,
    repeated: Repeated,
    /// Built on first use, since a node is read more often than it is run.
    index: OnceLock<Result<HashMap<Vec<u8>, usize>>>,
}

impl Table {
    pub(crate) fn new(keys: Tensor, repeated: Repeated) -> Table {
        Table { keys, repeated, index: OnceLock::new() }
    }

    /// The position among the keys of each element of a tensor of their kind.
    pub(crate) fn positions(&self, wanted: &Tensor) -> Result<Vec<Option<usize>>> {
        let index = self.index.get_or_init(|| self.build()).as_ref().map_err(Clone::clone)?;
        let mut positions = Vec::with_capacity(wanted.len());
        for_each_key(wanted, &mut |key| positions.push(index.get(key).copied()))?;
        Ok(positions)
    }

    fn build(&self) -> Result<HashMap<Vec<u8>, usize>> {
        let (mut index, mut position) = (HashMap::with_capacity(self.keys.len()), 0);
        for_each_key(&self.keys, &mut |key| {
            let entry = index.entry(key.to_vec()).or_insert(position);
            if self.repeated == Repeated::Last {
                *entry = position;
            }
            position += 1;
        })?;
        Ok(index)
    }
}

/// Equal elements get equal bytes. So do all NaNs.
fn for_each_key(tensor: &Tensor, visit: &mut dyn FnMut(&[u8])) -> Result<()> {
    if tensor.dtype() == DType::String {
        tensor.as_slice::<Text>()?.iter().for_each(|text| visit(text));
    } else if tensor.dtype().is_float() {
        let canonical = |x: f64| if x.is_nan() { f64::NAN } else { x + 0.0 };
        tensor.to_vec()?.into_iter().for_each(|x| visit(&canonical(x).to_le_bytes()));
    } else {
        tensor.to_vec::<i64>()?.into_iter().for_each(|x| visit(&x.to_le_bytes()));
    }
    Ok(())
}

/// The values at the positions, and the one element of `default` where there is none.
pub(crate) fn pick(
    values: &Tensor,
    positions: &[Option<usize>],
    default: &Tensor,
    shape: &[usize],
) -> Result<Tensor> {
    fn take<T: Clone>(values: &[T], positions: &[Option<usize>], default: &T) -> Vec<T> {
        positions
            .iter()
            .map(|position| position.map_or(default, |at| &values[at]).clone())
            .collect()
    }
    let dtype = values.dtype();
    dispatch!([String Text, F32 f32, F64 f64, I16 i16, I32 i32, I64 i64], dtype, T => {
        Ok(Tensor::new(shape, take::<T>(values.as_slice()?, positions, &default.as_slice()?[0]))?)
    }, else Err(walk::unsupported(dtype)))
}
