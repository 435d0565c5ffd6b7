//! Lets the operators that only move elements take the types for which Rust has none.
//!
//! Such elements travel as stand-ins with the same bits: bytes, 64-bit integers or strings.

use onnxsmith_tensor::{DType, Tensor, Text};

use crate::operator::Job;
use crate::{AnyOperator, Operands, Result};

const COMPLEX128_BYTES: usize = 16;

fn is_opaque(dtype: DType) -> bool {
    dtype.is_narrow() || matches!(dtype, DType::Complex64 | DType::Complex128)
}

/// The same bits in a type that `dispatch!(any, …)` knows.
pub(crate) fn stand_in(tensor: &Tensor) -> Result<Tensor> {
    Ok(match tensor.dtype() {
        DType::Complex64 => tensor.reinterpret(DType::U64, tensor.shape())?,
        DType::Complex128 => {
            let elements = tensor.bytes().unwrap_or_default().chunks_exact(COMPLEX128_BYTES);
            Tensor::new(tensor.shape(), elements.map(Text::from).collect())?
        }
        dtype if dtype.is_narrow() => tensor.to_codes()?,
        _ => tensor.clone(),
    })
}

/// Undoes [`stand_in`]. A stand-in's default value becomes the element whose bits are all 0.
pub(crate) fn restore(stand_in: Tensor, dtype: DType) -> Result<Tensor> {
    Ok(match dtype {
        DType::Complex64 => stand_in.reinterpret(dtype, stand_in.shape())?,
        DType::Complex128 => {
            let mut bytes = vec![0; stand_in.len() * COMPLEX128_BYTES];
            let places = bytes.chunks_exact_mut(COMPLEX128_BYTES);
            for (place, element) in places.zip(stand_in.as_slice::<Text>()?) {
                place[..element.len()].copy_from_slice(element);
            }
            Tensor::from_bytes(dtype, stand_in.shape(), bytes)?
        }
        _ if dtype.is_narrow() => Tensor::from_codes(dtype, &stand_in)?,
        _ => stand_in,
    })
}

/// Computes an operator, on stand-ins if the elements that it moves need them.
pub(crate) fn compute(
    operator: &dyn AnyOperator,
    inputs: &Operands<Tensor>,
    job: &Job,
) -> Result<Vec<Tensor>> {
    let moves = operator.moves();
    let Some(dtype) = inputs.get(moves.start).map(Tensor::dtype) else {
        return operator.compute(inputs, job);
    };
    if moves.is_empty() || !is_opaque(dtype) {
        return operator.compute(inputs, job);
    }
    let mut stand_ins = inputs.clone();
    for tensor in stand_ins.0.iter_mut().flatten().filter(|tensor| tensor.dtype() == dtype) {
        *tensor = stand_in(tensor)?;
    }
    let outputs = operator.run(&stand_ins, job.context)?.into_iter().zip(job.outputs);
    outputs.map(|(tensor, fact)| restore(tensor, fact.known_dtype()?)).collect()
}
